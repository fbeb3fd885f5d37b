package engine

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

// Workers can hold one definition and still write to different places, as when
// each has a disk of its own. The random IDs of the ledger's entries give that away.

// MarkLedger returns a date's entry ID, by which other workers can tell that they see this ledger.
func (j *Job) MarkLedger(ctx context.Context, date period.Period) (wire.LedgerMark, error) {
	entry, err := j.sink.Entry(ctx, date)
	if err == nil && entry.ID == "" && entry.Lost == "" { // a corrupt entry is left to its run, which warns of it
		entry, err = j.sink.Update(ctx, date, func(e *ledger.Entry) error {
			e.Identify()
			return nil
		})
	}
	return wire.LedgerMark{Date: date.String(), ID: entry.ID}, err
}

// checkMark fails if this worker does not see the ledger that was marked.
func (j *Job) checkMark(ctx context.Context, mark wire.LedgerMark) error {
	if mark.ID == "" || j.seenMark.Load() == mark {
		return nil
	}
	date, err := j.Date(mark.Date, time.Time{})
	if err != nil {
		return err
	}
	entry, err := j.sink.Entry(ctx, date)
	if err != nil {
		return err
	}
	if entry.ID != mark.ID {
		return j.unshared(date)
	}
	j.seenMark.Store(mark)
	return nil
}

// isUnshared reports whether the run took its fence on another worker, from a ledger that this one does not see.
func (j *Job) isUnshared(ctx context.Context, date period.Period, run wire.Ref) bool {
	if run.Worker == j.worker {
		return false
	}
	entry, err := j.sink.Entry(ctx, date)
	return err == nil && entry.ID != run.Fence.Ledger
}

func (j *Job) unshared(date period.Period) error {
	return fault.Errorf(fault.Storage, "the workers do not share the sink: at %s, this one does not find the ledger that another has just used. "+
		"Give every worker on the task queue the same storage, or run only one. If the ledger was removed meanwhile, just run again", j.sink.Place(date))
}

// ref returns the reference to a run of this worker, still without its fence.
func (j *Job) ref(date string) wire.Ref {
	return wire.Ref{Pipeline: j.pipeline.Name, Date: date, Definition: j.definition, Worker: j.worker}
}
