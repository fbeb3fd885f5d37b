package embedded

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idemdata/idem/internal/fault"
)

// format names the schema of the server's file. Temporal cannot upgrade a
// SQLite schema, so a file of any other format is refused.
const format = "1/" + sqliteschema.Version + "/" + sqliteschema.VisibilityVersion

// How long a closed workflow's history is kept. Tests shorten it.
var (
	retention        = 30 * 24 * time.Hour
	minimalRetention = 2 * time.Minute
)

// database is the server's SQLite database, with its schema and namespace in place.
type database struct {
	config *config.SQL
	// own keeps a database in memory alive while the server replaces its connection.
	own  *sql.DB
	lock *flock.Flock
}

func openDatabase(ctx context.Context, o Options) (*database, error) {
	// The server never closes its connection, so give that a lifetime: it then closes within a minute of Stop.
	db := &database{config: &config.SQL{PluginName: sqliteplugin.PluginName, MaxConnLifetime: time.Minute}}
	err := db.locate(o.File)
	if err == nil {
		err = db.prepare(ctx, o.Minimal)
	}
	if err != nil {
		_ = db.close() // the first error is the one that helps
		if o.File != "" && ctx.Err() == nil {
			err = fault.Errorf(fault.Settings, "cannot keep the server's state in %q: %w", o.File, err)
		}
		return nil, err
	}
	return db, nil
}

// locate sets where the database is, and locks it if that is a file.
func (db *database) locate(file string) error {
	if file == "" {
		// mode=memory would have the server create the whole schema, a statement at a time.
		db.config.DatabaseName = "/idem-" + rand.Text()
		db.config.ConnectAttributes = map[string]string{"vfs": "memdb", "journal_mode": "memory", "synchronous": "off"}
		return nil
	}
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	// The lock is on a file of its own: closing another descriptor of the database would drop SQLite's locks.
	db.lock = flock.New(file + ".lock")
	if locked, err := db.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return errors.New("another server is using it: stop that one, or choose another file")
	}
	db.config.DatabaseName = (&url.URL{Path: file}).EscapedPath()
	db.config.ConnectAttributes = map[string]string{"mode": "rwc", "journal_mode": "wal", "synchronous": "normal", "busy_timeout": "10000"}
	return nil
}

func (db *database) prepare(ctx context.Context, minimal bool) (err error) {
	dsn := "file:" + db.config.DatabaseName
	if db.lock == nil {
		dsn += "?vfs=memdb"
	}
	if db.own, err = sql.Open("sqlite", dsn); err != nil {
		return err
	}
	if err := db.createSchema(ctx, minimal); err != nil {
		return err
	}
	namespace, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, map[string]enumspb.IndexedValueType{
		"IdemPipeline": enumspb.INDEXED_VALUE_TYPE_KEYWORD,
		"IdemDate":     enumspb.INDEXED_VALUE_TYPE_KEYWORD,
	})
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if minimal {
		namespace.Detail.Config.Retention = durationpb.New(minimalRetention)
	}
	return sqliteschema.CreateNamespaces(db.config, namespace)
}

// createSchema fills an empty database in one transaction, so that a kill
// leaves all of the schema or none. In any other it checks the format.
func (db *database) createSchema(ctx context.Context, minimal bool) error {
	tx, err := db.own.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var tables int
	if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema").Scan(&tables); err != nil {
		return fmt.Errorf("%w: choose another file", err)
	}
	if tables > 0 {
		var found string
		if tx.QueryRowContext(ctx, "SELECT format FROM idem_server").Scan(&found) != nil {
			return errors.New("it is another program's database: choose another file")
		}
		if found != format {
			return fmt.Errorf("it has format %q and this idem needs %q: "+
				"use the idem that wrote it, or choose a new file and set the schedules again", found, format)
		}
		return nil
	}
	script := &schemaScript{minimal: minimal}
	if err := sqliteschema.SetupSchemaOnDB(script); err != nil {
		return err
	}
	fmt.Fprintf(&script.text, "CREATE TABLE idem_server (format TEXT NOT NULL); INSERT INTO idem_server VALUES ('%s')", format)
	if _, err := tx.ExecContext(ctx, script.text.String()); err != nil {
		return err
	}
	return tx.Commit()
}

// schemaScript collects the statements that set up Temporal's schema.
type schemaScript struct {
	sqlplugin.AdminDB
	minimal bool
	text    strings.Builder
}

func (s *schemaScript) Exec(statement string, _ ...any) error {
	if !s.minimal || !strings.Contains(statement, "executions_visibility") {
		s.text.WriteString(statement + ";\n")
	}
	return nil
}

func (db *database) close() (err error) {
	if db.own != nil {
		err = db.own.Close()
	}
	if db.lock != nil {
		err = errors.Join(err, db.lock.Unlock())
	}
	return err
}
