package database

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/text"
)

// explain names the database in a driver's error, and gives it a kind.
func (db *DB) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", db.Place, ctx.Err())
	}
	explained := &fault.Error{}
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		// The detail quotes whole rows.
		explained.Kind, explained.Sample = postgresKind(server.Code), text.Shorten(server.Detail, 1000)
		server.Message = text.Shorten(server.Message, 300)
		err = server
	} else if engine, ok := errors.AsType[*sqlite.Error](err); ok {
		explained.Kind = sqliteKind(engine.Code())
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		explained.Kind = fault.Storage
	}
	explained.Err = fmt.Errorf("%s: %w", db.Place, err)
	return explained
}

func postgresKind(state string) fault.Kind {
	switch state {
	case "42501", "53100", "25006": // not permitted, disk full, read-only
		return fault.Storage
	}
	switch state[:min(len(state), 2)] {
	case "21", "22", "23", "27", "44", "54", "P0": // values, constraints, limits, a trigger's objection
		return fault.Data
	case "0A", "2B", "2F", "3F", "42": // the statement, or what it names
		return fault.Settings
	case "28", "3D", "XX": // the login, a missing database, corruption
		return fault.Storage
	}
	if state == "55000" { // such as a view that cannot be written, or a table without a replica identity
		return fault.Settings
	}
	return fault.Transient
}

func sqliteKind(code int) fault.Kind {
	switch code & 0xff {
	case sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG:
		return fault.Data
	case sqlite3.SQLITE_ERROR:
		return fault.Settings
	case sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_FULL,
		sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_IOERR:
		return fault.Storage
	}
	return fault.Transient
}

func isBusy(err error) bool {
	engine, ok := errors.AsType[*sqlite.Error](err)
	return ok && engine.Code()&0xff == sqlite3.SQLITE_BUSY
}

// IsLockTimeout reports whether PostgreSQL gave up waiting for a lock.
func IsLockTimeout(err error) bool {
	server, ok := errors.AsType[*pgconn.PgError](err)
	return ok && server.Code == "55P03"
}

// Cause returns PostgreSQL's own words, for a message that names the database already.
func Cause(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return errors.New(server.Message)
	}
	return err
}
