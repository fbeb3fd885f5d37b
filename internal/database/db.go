// Package database holds what table sources and table sinks share: connections,
// transactions, names, types and errors, for PostgreSQL and SQLite.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemdata/idem/internal/fault"
)

// Dialect is a kind of database.
type Dialect int

// The databases that idem speaks to.
const (
	Postgres Dialect = iota
	SQLite
)

const (
	sqlitePrefix   = "sqlite:"
	connectTimeout = 15 * time.Second
)

// ErrNoFile is why a SQLite database that does not exist cannot be read.
var ErrNoFile = errors.New("the file does not exist")

// DB is a database, whose sessions run in one time zone.
type DB struct {
	Dialect Dialect
	// Place is the address without its secrets.
	Place string
	// IdleLimit is how long PostgreSQL lets a writing transaction stand still
	// before it ends the session, and so frees the locks of a frozen process.
	IdleLimit time.Duration

	zone             *time.Location
	readers, writers *sql.DB
	file             string
	// turn queues this process's writers of a SQLite file, which would otherwise poll.
	turn chan struct{}
}

// Open checks an address, and does not connect yet.
func Open(address string, zone *time.Location) (*DB, error) {
	db := &DB{Place: Redact(address), IdleLimit: time.Minute, zone: zone}
	if file, ok := strings.CutPrefix(address, sqlitePrefix); ok {
		return db, db.openSQLite(file)
	}
	return db, db.openPostgres(address)
}

func (db *DB) openPostgres(address string) error {
	if _, ok := parsePostgres(address); !ok {
		return fault.Errorf(fault.Settings, "the database address cannot be read: write sqlite:FILE or postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of / ? # %% in the password percent-encoded")
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// The error itself quotes the address.
		cause := errors.Unwrap(err)
		if cause == nil {
			cause = errors.New("one of its parameters is not valid")
		}
		return fault.Errorf(fault.Settings, "the database address %s cannot be used: %w", db.Place, cause)
	}
	// Unnamed statements work behind PgBouncer, and never outlive a table's shape.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "idem"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db.readers = stdlib.OpenDB(*config)
	db.readers.SetMaxIdleConns(8)
	db.readers.SetConnMaxIdleTime(time.Minute)
	db.writers = db.readers
	return nil
}

func (db *DB) openSQLite(file string) (err error) {
	if file == "" {
		return fault.Errorf(fault.Settings, "the database address names no file: write sqlite:FILE")
	}
	if db.file, err = filepath.Abs(file); err != nil {
		return err
	}
	db.Dialect, db.turn = SQLite, make(chan struct{}, 1)
	// SQLite's own wait is short because nothing can interrupt it; see Tx.insist.
	// Without _dqs=0, the quoted name of a missing column would be read as text.
	uri := "file:" + (&url.URL{Path: db.file}).EscapedPath() + "?_dqs=0&_pragma=busy_timeout(50)"
	// Readers open the file for writing if they may, to roll back what a killed writer left.
	if db.readers, err = sql.Open("sqlite", uri+"&mode=rw&_query_only=1"); err != nil {
		return err
	}
	if db.writers, err = sql.Open("sqlite", uri+"&mode=rwc"); err != nil {
		return err
	}
	// An idle connection would go on using a file that has been replaced.
	db.readers.SetMaxIdleConns(0)
	db.writers.SetMaxIdleConns(0)
	return nil
}

// Is reports whether an address leads to this database: for SQLite to the same
// file by any path, and for PostgreSQL in the same words, secrets aside.
func (db *DB) Is(address string) bool {
	file, isFile := strings.CutPrefix(address, sqlitePrefix)
	if isFile && db.Dialect == SQLite {
		return sameFile(db.file, file)
	}
	return Redact(address) == db.Place
}

// sameFile takes files that do not exist yet by their names and folders.
func sameFile(a, b string) bool {
	aInfo, aErr := os.Stat(a)
	bInfo, bErr := os.Stat(b)
	if aErr == nil || bErr == nil {
		return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
	}
	return a == b || filepath.Base(a) == filepath.Base(b) && sameFile(filepath.Dir(a), filepath.Dir(b))
}

// Close ends all sessions.
func (db *DB) Close() error { return errors.Join(db.readers.Close(), db.writers.Close()) }

// Read runs work in a transaction that sees one state of the database and cannot change it.
func (db *DB) Read(ctx context.Context, work func(*Tx) error) error {
	if db.Dialect == Postgres {
		return db.transact(ctx, db.readers, work, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"+db.settings())
	}
	if _, err := os.Stat(db.file); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", db.Place, ErrNoFile)
	}
	return db.transact(ctx, db.readers, work, "BEGIN", "SELECT 1 FROM sqlite_schema LIMIT 1")
}

// Write runs work in a transaction, and commits if it succeeds. Each statement
// sees what others committed before it began. A SQLite file is created if need be.
func (db *DB) Write(ctx context.Context, work func(*Tx) error) error {
	if db.Dialect == Postgres {
		idle := fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d;", db.IdleLimit.Milliseconds())
		return db.transact(ctx, db.writers, work, "BEGIN ISOLATION LEVEL READ COMMITTED;"+idle+db.settings())
	}
	select {
	case db.turn <- struct{}{}:
		defer func() { <-db.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := os.MkdirAll(filepath.Dir(db.file), 0o777); err != nil {
		return err
	}
	return db.transact(ctx, db.writers, work, "BEGIN IMMEDIATE")
}

// settings fixes how values are spelt, whatever the server or role prefers. They
// are local to the transaction so that they hold behind a connection pooler.
func (db *DB) settings() string {
	return `SET LOCAL TimeZone = '` + strings.ReplaceAll(db.zone.String(), "'", "''") + `';
		SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';
		SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex';
		SET LOCAL standard_conforming_strings = on; SET LOCAL jit = off`
}
