//go:build linux

package torture

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemdata/idem/internal/testenv/pgtest"
)

// table is the table facts, in either database.
type table struct {
	db *sql.DB
	// address is the one that idem is given, and names the query that lists the tables.
	address, names string
}

func (t table) settings(int64) string {
	return fmt.Sprintf("database: %q, table: facts, date_column: day", t.address)
}

// each reports no rows from a table that is not there yet.
func each(ctx context.Context, db *sql.DB, query string, into []any, visit func()) error {
	rows, err := db.QueryContext(ctx, query)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == "42P01" || err != nil && strings.Contains(err.Error(), "no such table") {
		return nil
	} else if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

func texts(db *sql.DB, query string) (all []string, err error) {
	var text string
	err = each(context.Background(), db, query, []any{&text}, func() { all = append(all, text) })
	return all, err
}

// voidIfLocked excuses a reader of SQLite, which a commit shuts out.
func voidIfLocked(r reading, err error) (reading, error) {
	if engine, ok := errors.AsType[*sqlite.Error](err); ok && engine.Code()&0xff == sqlite3.SQLITE_BUSY {
		return reading{void: "locked out by a commit"}, nil
	}
	return r, err
}

func (t table) read(ctx context.Context, date int) (reading, error) {
	var r reading
	var one row
	err := each(ctx, t.db, "SELECT input_no, definition_no, id, region, amount FROM facts WHERE day = '"+dateName(date)+"'",
		[]any{&one.Input, &one.Definition, &one.ID, &one.Region, &one.Amount}, func() { r.rows = append(r.rows, one) })
	return voidIfLocked(r, err)
}

func (t table) entry(date int) ([]byte, error) {
	entries, err := texts(t.db, "SELECT entry FROM idem_ledger_dates WHERE date = '"+dateName(date)+"'")
	if len(entries) == 0 {
		return nil, err
	}
	return []byte(entries[0]), nil
}

func (t table) leftovers(handles map[string]bool) ([]string, error) {
	names, err := texts(t.db, t.names)
	var left []string
	for _, name := range names {
		var query string
		switch {
		case name == "facts":
			query = fmt.Sprintf("SELECT region FROM facts WHERE day IS NULL OR day NOT BETWEEN '%s' AND '%s'", dateName(0), dateName(dateCount-1))
		case name == "idem_ledger_contents", name == "idem_ledger_rejects":
			query = "SELECT handle FROM " + name
		case strings.HasPrefix(name, "idem_retired_"):
			query = `SELECT DISTINCT "idem.version" FROM ` + name
		case strings.HasPrefix(name, "idem_ledger_"):
			continue
		default:
			left = append(left, name)
			continue
		}
		found, queryErr := texts(t.db, query)
		err = errors.Join(err, queryErr)
		for _, handle := range found {
			if !handles[handle] {
				left = append(left, name+": "+handle)
			}
		}
	}
	return left, err
}

type sqliteTable struct{ table }

func openSQLite(t *testing.T, file string) *sql.DB {
	// It may write, to roll back what a killed writer left.
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(0)")
	must(t, err)
	// Locked out, a connection that remembers an older schema says "no such table" and not "busy".
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func newSQLite(t *testing.T, a *arena) target {
	file := filepath.Join(a.volume.path, "facts.db")
	return sqliteTable{table{openSQLite(t, file), "sqlite:" + file, "SELECT name FROM sqlite_schema WHERE type = 'table'"}}
}

func (sqliteTable) depths() map[moment]int { return map[moment]int{ledger: 17, commit: 21} }

// window is before the transaction that takes the fence. Later, a run has lost its staging to the rival.
func (sqliteTable) window() place { return place{ledger, 1} }

// sqliteWriter makes a step of the instant before each writing transaction, when a process
// holds no lock. Its first lock does not tell a writer from a reader, so the gate
// answers its second as if another writer were there, and SQLite lets go and begins again.
type sqliteWriter struct{ state atomic.Int32 }

const (
	notWriting = iota
	turnedAway
	writing
)

// at reports whether a call may be a step, and if not, what to answer.
func (w *sqliteWriter) at(c call) (isStep bool, errno unix.Errno) {
	switch c.name {
	case "reserve":
		if w.state.CompareAndSwap(notWriting, turnedAway) {
			return false, unix.EAGAIN
		}
	case "begin":
		return w.state.CompareAndSwap(turnedAway, writing), 0
	case "release":
		w.state.Store(notWriting)
	default:
		return c.name != "", 0
	}
	return false, 0
}

// momentOf cannot tell transactions apart. Those that follow the staging record the intent, commit and tidy.
func (sqliteTable) momentOf(p *process, c call) moment {
	switch {
	case !strings.Contains(c.path, "facts.db"):
		return ""
	case p.staged.Load():
		return commit
	}
	return ledger
}

type postgresTable struct{ table }

func newPostgres(t *testing.T, a *arena) target {
	direct := pgtest.New(t)
	db, err := sql.Open("pgx", direct)
	must(t, err)
	u, err := url.Parse(direct)
	must(t, err)
	// The tables lie on the volume, so that filling it stops the server from writing.
	schema, space := u.Query().Get("search_path"), filepath.Join(a.volume.path, "postgres")
	must(t, os.Mkdir(space, 0o700))
	if os.Geteuid() == 0 {
		const nobody = 65534
		must(t, os.Chown(space, nobody, nobody))
	}
	_, err = db.Exec(fmt.Sprintf("CREATE TABLESPACE %s LOCATION '%s'", schema, space))
	must(t, err)
	t.Cleanup(func() {
		_, _ = db.Exec("DROP SCHEMA " + schema + " CASCADE")
		_, _ = db.Exec("DROP TABLESPACE " + schema)
		_ = db.Close()
	})
	u.Host = newRelay(t, u.Host, func() func([]byte) verdict { return watchSession(a) }).address
	u.RawQuery += "&default_tablespace=" + schema
	return postgresTable{table{db, u.String(), "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"}}
}

func (postgresTable) depths() map[moment]int {
	return map[moment]int{staging: 3, ledger: 4, commit: 5, tidying: 2}
}

// window is the statement that records the intent.
func (postgresTable) window() place { return place{ledger, 2} }

var (
	sessionName = regexp.MustCompile("application_name\x00([^\x00]+)")
	change      = regexp.MustCompile(`\b(?:(?:INSERT INTO|DELETE FROM|CREATE (?:UNLOGGED )?TABLE|DROP TABLE IF EXISTS|COPY) [\w."]+|COMMIT\x00)`)
)

// watchSession finds the steps among a connection's statements. A transaction
// that has touched the table is at its commit until it ends.
func watchSession(a *arena) func([]byte) verdict {
	s := step{request: true}
	return func(request []byte) verdict {
		if m := sessionName.FindSubmatch(request); m != nil {
			s.process = a.processNamed(string(m[1]))
		}
		if bytes.Contains(request, []byte("BEGIN ISOLATION")) {
			s.moment, s.date = "", noDate
		}
		if date := dateIn(string(request)); date != noDate {
			s.date = date
		}
		s.what = strings.TrimSuffix(string(change.Find(request)), "\x00")
		switch {
		case s.what == "":
			return pass
		case s.moment == commit, s.what == "COMMIT":
		case strings.HasSuffix(s.what, `"facts"`), strings.HasPrefix(s.what, "INSERT") && strings.Contains(s.what, "idem_retired_"):
			s.moment = commit
		case strings.HasPrefix(s.what, "DROP"), strings.HasPrefix(s.what, "DELETE"):
			s.moment = tidying
		case strings.Contains(s.what, "idem_staging_"):
			s.moment = staging
		case s.moment == "":
			s.moment = ledger
		}
		return a.step(s)
	}
}
