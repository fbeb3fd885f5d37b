package engine

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// Clear shuts out older runs, and records the intent to replace the date with
// what is staged. Readers see no change.
func (j *Job) Clear(ctx context.Context, in wire.Staged) error {
	date, err := j.Date(in.Date, time.Time{})
	if err != nil {
		return err
	}
	if err := j.sink.Clear(ctx, date, in.Plan); err != nil {
		return j.failed(ctx, date, in.Fence, in.Plan.Next.Run, err)
	}
	return nil
}

// Write commits the run's intent.
func (j *Job) Write(ctx context.Context, in wire.Ref) error {
	date, err := j.Date(in.Date, time.Time{})
	if err != nil {
		return err
	}
	if _, err = j.sink.Write(ctx, date, in.Fence); err == nil {
		return nil
	}
	err = j.failed(ctx, date, in.Fence, ledger.Run{}, err)
	// The commit may have landed all the same, and a run that has published must not report failure.
	if entry, entryErr := j.sink.Entry(ctx, date); entryErr == nil && entry.Done(in.Fence) {
		_ = j.sink.Sweep(ctx, date) // what stays is removed by the next run
		return nil
	}
	return err
}
