// Package fault sorts errors, where they arise, by what should happen next.
// An error that carries no kind is passing: it is worth another attempt.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Kind says what a failure means for the run. The values appear in Temporal's
// history as error types, so they never change.
type Kind string

const (
	// Passing may succeed on the next attempt: a reset connection, a 503.
	Passing Kind = ""
	// Settings is a wrong command line or pipeline file. Exit status 2.
	Settings Kind = "Settings"
	// Data is input that cannot be read as described, or that failed a check.
	Data Kind = "Data"
	// Storage needs a person: a full disk, denied access, a missing bucket.
	Storage Kind = "Storage"
	// NotArrived is input that does not exist yet. Exit status 75.
	NotArrived Kind = "NotArrived"
	// Moved sends the run back to Read: its staging is gone, or its input
	// changed under the pin.
	Moved Kind = "Moved"
	// Superseded means that a later run has shut this one out.
	Superseded Kind = "Superseded"
)

// Error is an error with a kind.
type Error struct {
	Kind Kind
	Err  error
	// Sample shows offending rows. It is for the person at the terminal and is
	// left out of Error, so that rows never reach Temporal's history.
	Sample string
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf formats an error of the given kind. A good message names the place,
// the cause and the next move.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// KindOf returns the kind of the outermost Error in err's chain. Failures of
// the local disk that no retry mends are Storage without being marked.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	for _, lasting := range []error{
		fs.ErrPermission, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS,
		syscall.EFBIG, syscall.ENOTDIR, syscall.EISDIR, syscall.ENAMETOOLONG,
	} {
		if errors.Is(err, lasting) {
			return Storage
		}
	}
	return Passing
}

// SampleOf returns the offending rows that err carries, if any.
func SampleOf(err error) string {
	for ; err != nil; err = errors.Unwrap(err) {
		if e, ok := err.(*Error); ok && e.Sample != "" { //nolint:errorlint // walks the chain itself
			return e.Sample
		}
	}
	return ""
}
