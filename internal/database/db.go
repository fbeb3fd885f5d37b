// Package database holds what table sources and table sinks share: transactions,
// names, types and errors. What differs between databases is behind Dialect.
package database

import (
	"context"
	"errors"
	"time"
)

// ErrNoFile is why a database file that does not exist cannot be read.
var ErrNoFile = errors.New("the file does not exist")

// DB is a database.
type DB struct {
	Dialect Dialect
	*Traits
	// Place is the address without its secrets.
	Place string
	// OneWriter says that the Dialect is no Locker.
	OneWriter bool
	// IdleLimit is how long a server lets a writing transaction stand still
	// before it ends the session, and so frees the locks of a frozen process.
	IdleLimit time.Duration

	// writing queues this process's writers if there can be only one. They would otherwise poll.
	writing chan struct{}
}

// New returns the database that a dialect was opened on.
func New(d Dialect) *DB {
	_, locks := d.(Locker)
	return &DB{Dialect: d, Traits: d.Traits(), Place: d.Place(), OneWriter: !locks, IdleLimit: time.Minute, writing: make(chan struct{}, 1)}
}

// Close ends all sessions.
func (db *DB) Close() error { return db.Dialect.Close() }

// Read runs work in a transaction that sees one state of the database and cannot change it.
func (db *DB) Read(ctx context.Context, work func(*Tx) error) error {
	begin, err := db.Dialect.BeginRead()
	if err != nil {
		return err
	}
	return db.transact(ctx, begin, work)
}

// Write runs work in a transaction, and commits if it succeeds. Each statement
// sees what others committed before it began. A database file is created if need be.
func (db *DB) Write(ctx context.Context, work func(*Tx) error) error {
	if db.OneWriter {
		select {
		case db.writing <- struct{}{}:
			defer func() { <-db.writing }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	begin, err := db.Dialect.BeginWrite(db.IdleLimit)
	if err != nil {
		return err
	}
	return db.transact(ctx, begin, work)
}
