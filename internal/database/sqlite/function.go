package sqlite

import (
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"sync"

	modernc "modernc.org/sqlite"

	"github.com/idemdata/idem/internal/database"
)

// function lends a Go function to the statements of one SQLite transaction.
type function struct {
	key   int64
	apply func(database.Cell) (driver.Value, error)
	// known holds recent results by their arguments, since dates and prices repeat.
	known    map[string]driver.Value
	argument database.Row
	// err is the error with which apply ended a statement. SQLite passes on only its text.
	err error
}

// The bounds of function.known.
const (
	knownValues     = 1 << 14
	knownValueBytes = 64
)

// functions holds each function by its key, since the driver has one set of functions for all connections.
var functions sync.Map

func init() {
	modernc.MustRegisterFunction("idem_apply", &modernc.FunctionImpl{NArgs: 2, VolatileArgs: true, Scalar: applyFunction})
}

// newFunction returns a function that gives null for null, and otherwise what apply gives.
func newFunction(tx *database.Tx, apply func(database.Cell) (driver.Value, error)) *function {
	f := &function{key: rand.Int64(), apply: apply, known: map[string]driver.Value{}}
	functions.Store(f.key, f)
	tx.Defer(func() { functions.Delete(f.key) })
	return f
}

// of calls the function with a value.
func (f *function) of(value database.SQL) database.SQL {
	return database.Build("idem_apply(%s, %s)", database.Value(f.key), value)
}

func applyFunction(_ *modernc.FunctionContext, args []driver.Value) (driver.Value, error) {
	key, _ := args[0].(int64)
	found, _ := functions.Load(key)
	f, ok := found.(*function)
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

func (f *function) call(value driver.Value) (driver.Value, error) {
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
