package engine

import (
	"context"
	"errors"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// stopTime is how long work that has run out of time gets to stop, before it is left behind.
const stopTime = 5 * time.Second

var errTimeout = errors.New("the timeout has passed")

// within does work in what is left of the pipeline's timeout. It returns even if the work,
// such as a Go step that ignores its context, does not. The ledger's fence keeps that harmless.
func within[T any](ctx context.Context, j *Job, spent time.Duration, work func(context.Context) (T, error)) (result T, err error) {
	limit := j.pipeline.Timeout
	if limit == 0 {
		return work(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit-spent, errTimeout)
	defer cancel()
	type ending struct {
		result   T
		err      error
		panicked any
	}
	ended := make(chan ending, 1)
	go func() {
		var e ending
		defer func() {
			e.panicked = recover()
			ended <- e
		}()
		e.result, e.err = work(ctx)
	}()
	select {
	case e := <-ended:
		if e.panicked != nil {
			panic(e.panicked) // in the caller's goroutine, where Temporal catches it
		}
		result, err = e.result, e.err
	case <-time.After(limit - spent + stopTime):
		err = errTimeout
	}
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		err = fault.Errorf(fault.Timeout, "it ran past its timeout of %v: find what is slow, or raise timeout", limit)
	}
	return result, err
}

// recordTimeout is failed for work that ran out of time, and so could not record that itself.
func (j *Job) recordTimeout(ctx context.Context, ref wire.Ref, run ledger.Run, cause error) error {
	if fault.KindOf(cause) != fault.Timeout || ref.Fence.N == 0 {
		return cause
	}
	date, err := j.Date(ref.Date, time.Time{})
	if err != nil {
		return err
	}
	return j.failed(ctx, date, ref, run, cause)
}
