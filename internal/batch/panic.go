package batch

import (
	"runtime/debug"

	"github.com/idemdata/idem/internal/fault"
)

// CatchPanic runs work, and turns a panic into an error that is not retried.
// It is for goroutines and C callbacks, where a panic would end the whole worker.
// Doing starts the message: "writing Parquet".
func CatchPanic(doing string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Errorf(fault.Data, "%s panicked, which is a bug in idem or in a go step: %v\n%s", doing, cause, debug.Stack())
		}
	}()
	return work()
}
