package database

import (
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
	// known holds recent results by their arguments, since dates and prices repeat.
	known    map[string]driver.Value
	argument Row
	err      error
}

// The bounds of Function.known.
const (
	knownValues     = 1 << 14
	knownValueBytes = 64
)

// functions holds each Function by its key, since the driver has one set of functions for all connections.
var functions sync.Map

func init() {
	sqlite.MustRegisterFunction("idem_apply", &sqlite.FunctionImpl{NArgs: 2, VolatileArgs: true, Scalar: applyFunction})
}

// NewFunction returns a function that gives null for null, and otherwise what apply gives. The caller closes it.
func NewFunction(apply func(Cell) (driver.Value, error)) *Function {
	f := &Function{key: rand.Int64(), apply: apply, known: map[string]driver.Value{}}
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
	var result driver.Value
	result, f.err = f.call(args[1])
	return result, f.err
}

func (f *Function) call(value driver.Value) (driver.Value, error) {
	f.argument = f.argument[:0]
	if err := f.argument.Scan(value); err != nil {
		return nil, err
	}
	if result, ok := f.known[string(f.argument)]; ok {
		return result, nil
	}
	cell, _ := f.argument.Next()
	result, err := f.apply(cell)
	if err == nil && len(f.argument) <= knownValueBytes {
		if len(f.known) == knownValues {
			clear(f.known)
		}
		f.known[string(f.argument)] = result
	}
	return result, err
}
