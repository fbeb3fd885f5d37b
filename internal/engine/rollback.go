package engine

import (
	"context"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

const (
	alreadyRolledBack = "it is already rolled back"
	movedOn           = "a later run has replaced it since"
)

// RollbackTarget fixes which version a rollback of the date restores. With a
// backfill's ID, only a version that this backfill published is undone.
func (j *Job) RollbackTarget(ctx context.Context, date period.Period, backfill string) (wire.Target, error) {
	if _, err := j.sink.Head(ctx); err != nil {
		return wire.Target{}, err
	}
	_, target, err := j.entryAndTarget(ctx, date, backfill)
	if err != nil {
		return wire.Target{}, err
	}
	if backfill == "" && target.Skip != "" && target.Skip != alreadyRolledBack {
		return target, fault.Errorf(fault.Data, "cannot roll back %s: %s; idem history lists its versions", date, target.Skip)
	}
	return target, nil
}

// ChangedBy returns up to limit of the dates that a backfill published, in
// order, starting after the date named after.
func (j *Job) ChangedBy(ctx context.Context, backfill, after string, limit int) ([]wire.Target, error) {
	dates, err := j.knownDates(ctx)
	if err != nil {
		return nil, err
	}
	var targets []wire.Target
	made := func(v ledger.Version) bool { return v.Run.Backfill == backfill }
	for _, date := range dates[slices.IndexFunc(dates, func(d period.Period) bool { return d.String() == after })+1:] {
		entry, target, err := j.entryAndTarget(ctx, date, backfill)
		if err != nil {
			return nil, err
		}
		if entry.Current != nil && made(*entry.Current) || slices.ContainsFunc(entry.Retired, made) {
			if targets = append(targets, target); len(targets) == limit {
				break
			}
		}
	}
	if len(targets) == 0 && after == "" {
		return nil, unknownBackfill(backfill)
	}
	return targets, nil
}

func unknownBackfill(id string) error {
	return fault.Errorf(fault.Data, "no date holds a version from the backfill %q: idem history shows which backfill published a date", id)
}

// entryAndTarget returns a date's entry, once readers see its current version, and what a rollback would restore.
func (j *Job) entryAndTarget(ctx context.Context, date period.Period, backfill string) (ledger.Entry, wire.Target, error) {
	entry, err := j.sink.Entry(ctx, date)
	if err != nil {
		return entry, wire.Target{}, err
	}
	entry, completed, err := j.recovered(ctx, date, entry)
	target := targetOf(date, entry, backfill)
	target.Completed = completed
	return entry, target, err
}

func targetOf(date period.Period, e ledger.Entry, backfill string) wire.Target {
	target := wire.Target{Date: date.String()}
	previous := slices.IndexFunc(e.Retired, func(v ledger.Version) bool { return !v.Damaged })
	switch {
	case e.Current == nil:
		target.Skip = "the ledger knows no published version"
	case e.Held:
		target.Skip = alreadyRolledBack
	case backfill != "" && e.Current.Run.Backfill != backfill:
		target.Skip = movedOn
	case previous < 0:
		target.Skip = "no earlier version is kept"
	default:
		target.From, target.To = e.Current.Fence, e.Retired[previous].Home
	}
	return target
}

// Restage is a rollback's Read and Transform: it takes a fence and stages the
// target's version again. If there is nothing to do, the Report has an Outcome.
func (j *Job) Restage(ctx context.Context, target wire.Target, run ledger.Run) (wire.Staged, error) {
	out := wire.Staged{Ref: j.ref(target.Date)}
	date, err := j.Date(target.Date, time.Time{})
	if err != nil {
		return out, err
	}
	out.Report.Place = j.sink.Place(date)
	if target.Completed {
		out.Report.Warnings = []string{completedCommit}
	}
	skip := target.Skip
	var next ledger.Version
	if skip == "" {
		if _, err = j.sink.Update(ctx, date, func(e *ledger.Entry) error {
			skip, out.Fence = "", e.Issue(run.ID)
			e.Touch(out.Fence, time.Now())
			i := slices.IndexFunc(e.Retired, func(v ledger.Version) bool { return v.Home == target.To })
			switch {
			case e.Held:
				skip = alreadyRolledBack
			case i < 0 || e.Current == nil || e.Current.Fence != target.From:
				skip = movedOn
			default:
				if err := e.Admit(out.Fence); err != nil {
					return err
				}
				// From here on, an older run must not move the date away from the target.
				next, e.Floor = e.Retired[i], out.Fence.N
			}
			return nil
		}); err != nil {
			return out, err
		}
	}
	if skip != "" {
		out.Report.Outcome = wire.Skipped
		if skip == alreadyRolledBack {
			entry, err := j.sink.Entry(ctx, date)
			if err != nil {
				return out, err
			}
			out.Report = unchanged(out.Report, entry.Current)
		}
		out.Report.Reason = skip
		return out, nil
	}
	staging := out.Fence.NewStaging()
	defer markAttempt(staging)()
	if next.Output, err = j.sink.Restage(ctx, date, staging, next); err != nil {
		return out, j.failed(ctx, date, out.Ref, run, err)
	}
	next.Home = staging
	if out.Report = describe(out.Report, &next); next.Output.Rows < 0 {
		out.Report.Warnings = append(out.Report.Warnings, "the restored files are not idem's, so their rows are not counted")
	}
	out.Plan = ledger.Plan{Fence: out.Fence, Next: next, Keep: j.keep(), Restores: target.To}
	return out, nil
}
