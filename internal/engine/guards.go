package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

// Verdict is what a run does with a date in a given state.
type Verdict struct {
	// Outcome is empty if the date runs.
	Outcome wire.Outcome
	Reason  string
	// Guarded says that a guard, and not the user's choice of dates, skipped it.
	Guarded bool
}

// Decide applies --force, --rerun and the guards. Without guards, only a hold stops a run.
func Decide(s Status, force bool, g *wire.Guards) Verdict {
	kept := func(reason string) Verdict { return Verdict{wire.Skipped, reason, true} }
	if g != nil {
		switch {
		case g.Rerun == wire.RerunMissing && s.Entry.Current != nil:
			return Verdict{Outcome: wire.Skipped, Reason: "it is not missing"}
		case g.Rerun == wire.RerunFailed && s.State != Failed && (s.Entry.Failure == nil || s.State == OK):
			return Verdict{Outcome: wire.Skipped, Reason: "it has not failed"}
		case s.State == Unmanaged && !g.TakeOver:
			return kept("unmanaged: " + s.Reason + "; backfill with --take-over to replace it")
		case s.gone != "" && !g.AllowShrink && !s.Entry.Held:
			return kept("input-gone: " + s.gone + "; backfill with --allow-shrink to replace it all the same")
		}
	}
	switch {
	case s.Entry.Held && (g != nil || !force):
		return kept("held: it was rolled back; run it with --force to replace it")
	case s.State == Failed:
		return Verdict{Reason: "failed: its last run did not finish"}
	case s.State != OK:
		return Verdict{Reason: string(s.State) + ": " + s.Reason}
	case force || g != nil && g.Rerun == wire.RerunAll:
		return Verdict{Reason: "forced"}
	}
	return Verdict{Outcome: wire.Unchanged}
}

// PrepareBackfill does what a backfill must do once, before its dates run side
// by side: it stops at unmanaged dates, and settles the schema.
func (j *Job) PrepareBackfill(ctx context.Context, first, last period.Period, guards wire.Guards) error {
	if err := j.Validate(ctx); err != nil {
		return err
	}
	head, err := j.sink.Head(ctx)
	if err != nil {
		return err
	}
	if !guards.TakeOver {
		if err := j.refuseUnmanaged(ctx, first, last); err != nil {
			return err
		}
	}
	if err := j.settleSchema(ctx, head, first, last); err != nil || !j.pipeline.Source.AllowNewColumns {
		return err
	}
	return j.growSchema(ctx, first, last)
}

func (j *Job) refuseUnmanaged(ctx context.Context, first, last period.Period) error {
	statuses, err := j.eachDate(ctx, first, last, func(ctx context.Context, date period.Period, entry ledger.Entry) (Status, error) {
		if entry.Current != nil || entry.Intent != nil {
			return Status{}, nil
		}
		return j.assessUnfenced(ctx, evidence{date: date, entry: entry})
	})
	if err != nil {
		return err
	}
	var dates []string
	for _, s := range statuses {
		if s.State == Unmanaged {
			dates = append(dates, s.Date.String())
		}
	}
	if len(dates) == 0 {
		return nil
	}
	const shown = 30
	if more := len(dates) - shown; more > 0 {
		dates = append(dates[:shown], fmt.Sprintf("and %d more", more))
	}
	return fault.Errorf(fault.Data, "nothing was run, because these dates are unmanaged (they hold data that the ledger does not know): %s. Add --take-over to replace them; what they hold becomes their retired version",
		strings.Join(dates, ", "))
}
