package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/idemdata/idem/internal/fault"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitNotArrived = 75 // EX_TEMPFAIL
	exitSignal     = 128
)

func usagef(format string, args ...any) error { return fault.Errorf(fault.Settings, format, args...) }

// reported is an error that its command has already shown.
type reported struct{ error }

func (r reported) Unwrap() error { return r.error }

func exitStatus(ctx context.Context, err error) int {
	stop, interrupted := errors.AsType[interruption](context.Cause(ctx))
	switch {
	case err == nil:
		return exitDone
	case interrupted && errors.Is(err, context.Canceled):
		return exitSignal + int(stop.signal)
	case fault.KindOf(err) == fault.Settings:
		return exitUsage
	case fault.KindOf(err) == fault.NotArrived:
		return exitNotArrived
	}
	return exitFailed
}

// report shows an error. With --json, stdout gets its one object even if the command never had a result.
func (a *app) report(err error) {
	if err == nil {
		return
	}
	if _, shown := errors.AsType[reported](err); !shown {
		a.notef("%s: %s", a.program, fault.Message(err))
		a.showSample(fault.SampleOf(err))
	}
	if a.json && !a.printed {
		a.printJSON(struct {
			Error string `json:"error"`
		}{err.Error()})
	}
}

// interruption is the cause of a context that a signal ended.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return "stopped by a signal: " + i.signal.String() }
func (i interruption) Unwrap() error { return context.Canceled }

// untilSignal returns a context that ends at Ctrl-C or SIGTERM. A second signal
// ends the process at once, which is as safe for the data as any kill.
func (a *app) untilSignal(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first, _ := (<-signals).(syscall.Signal)
		if a.live {
			_, _ = io.WriteString(a.stderr, "\r\x1b[K") // the ^C that the terminal echoed would shift a bar
		}
		if !a.idle.Load() {
			a.notef("Stopping cleanly. A second Ctrl-C or signal quits at once.")
		}
		cancel(interruption{first})
		second, _ := (<-signals).(syscall.Signal)
		os.Exit(exitSignal + int(second))
	}()
	return ctx
}
