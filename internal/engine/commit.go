package engine

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// Clear shuts out older runs, and records the intent to replace the date with
// what is staged. Readers see no change.
func (j *Job) Clear(ctx context.Context, in wire.Staged) error {
	date, err := j.Date(in.Date, time.Time{})
	if err != nil {
		return err
	}
	if _, err := within(ctx, j, 0, func(ctx context.Context) (any, error) { return nil, j.sink.Clear(ctx, date, in.Plan) }); err != nil {
		return j.failed(ctx, date, in.Ref, in.Plan.Next.Run, err)
	}
	return nil
}

// Write commits the run's intent. After an error, only Abort can tell whether the date was replaced.
func (j *Job) Write(ctx context.Context, in wire.Ref) (wire.Committed, error) {
	date, err := j.Date(in.Date, time.Time{})
	if err != nil {
		return wire.Committed{}, err
	}
	written, err := within(ctx, j, 0, func(ctx context.Context) (sink.Written, error) { return j.sink.Write(ctx, date, in.Fence) })
	if err != nil {
		return wire.Committed{}, j.failed(ctx, date, in, ledger.Run{}, err)
	}
	result := wire.Committed{Published: true}
	if written.CleanUp != nil {
		result.Warnings = []string{leftBehind(written.CleanUp)}
	}
	return result, nil
}

// Abort ends the commit of a run that is about to fail, so that its word stays
// true. If the commit has landed after all, the result says so.
func (j *Job) Abort(ctx context.Context, in wire.Ref) (wire.Committed, error) {
	date, err := j.Date(in.Date, time.Time{})
	if err != nil {
		return wire.Committed{}, err
	}
	entry, err := j.sink.Abort(ctx, date, in.Fence)
	if err != nil || !entry.Done(in.Fence) {
		return wire.Committed{}, err
	}
	err = entry.Published(in.Fence)
	return wire.Committed{Published: err == nil}, err
}

// recovered returns the entry once readers see its current version. It reports
// whether that took completing the commit of another run.
func (j *Job) recovered(ctx context.Context, date period.Period, entry ledger.Entry) (_ ledger.Entry, completed bool, err error) {
	open := entry.Intent
	if open == nil {
		return entry, false, nil
	}
	entry, err = j.sink.Recover(ctx, date)
	return entry, err == nil && entry.Done(open.Fence), err
}

const completedCommit = "an earlier run had not finished its commit, which has now been completed"

func leftBehind(cause error) string {
	return "the date is right, but some old data beside it could not be removed; idem gc tries again: " + fault.Message(cause)
}
