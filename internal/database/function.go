package database

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"sync"

	"modernc.org/sqlite"
)

// Function lends a Go function to the statements of one SQLite transaction.
type Function struct {
	key   int64
	apply func(Cell) (driver.Value, error)
	// A column often repeats a value, so the last one is kept with its result.
	last, next Row
	result     driver.Value
	err        error
}

// functions holds each Function by its key, since the driver has one set of functions for all connections.
var functions sync.Map

func init() {
	sqlite.MustRegisterFunction("idem_apply", &sqlite.FunctionImpl{NArgs: 2, VolatileArgs: true, Scalar: applyFunction})
}

// NewFunction returns a function that gives null for null, and otherwise what apply gives. The caller closes it.
func NewFunction(apply func(Cell) (driver.Value, error)) *Function {
	f := &Function{key: rand.Int64(), apply: apply}
	functions.Store(f.key, f)
	return f
}

// Of calls the function with a value.
func (f *Function) Of(value SQL) SQL { return Build("idem_apply(%s, %s)", Value(f.key), value) }

// Err returns the error with which the function ended a statement. SQLite passes on only its text.
func (f *Function) Err() error { return f.err }

// Close takes the function back.
func (f *Function) Close() { functions.Delete(f.key) }

func applyFunction(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	key, _ := args[0].(int64)
	found, _ := functions.Load(key)
	f, ok := found.(*Function)
	if !ok {
		return nil, errors.New("idem_apply is for idem's own statements")
	}
	if args[1] == nil {
		return nil, nil
	}
	f.next = f.next[:0]
	if f.err = f.next.Scan(args[1]); f.err == nil && !bytes.Equal(f.next, f.last) {
		f.last, f.next = f.next, f.last
		cell, _ := f.last.Next()
		f.result, f.err = f.apply(cell)
	}
	return f.result, f.err
}
