package engine

import (
	"context"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// markLaterDates takes ok from the dates of a pipeline that reads its own sink, if they come after
// a stale one: their input matches only because that date is still wrong. With lookBack, the stale
// date may lie before those given.
func (j *Job) markLaterDates(ctx context.Context, statuses []Status, lookBack bool) error {
	sound := where(statuses, func(s Status) bool { return s.State == OK })
	if len(sound) == 0 {
		return nil
	}
	last := sound[len(sound)-1].Date
	if feeds, err := j.FeedsItself(ctx, last); !feeds || err != nil {
		return err
	}
	begin, err := j.firstDate(ctx, last)
	if err != nil {
		return err
	}
	var earlier []Status
	if first := statuses[0].Date; lookBack && period.Compare(begin, first) < 0 {
		if earlier, err = j.ownStatus(ctx, begin, first.Prev(), sink.Glance, false); err != nil {
			return err
		}
	}
	for _, s := range slices.Concat(earlier, statuses) {
		// Dates before the pipeline's first are not missed.
		if period.Compare(s.Date, last) >= 0 || s.State == Missing && period.Compare(s.Date, begin) < 0 {
			continue
		}
		if changes, err := j.willChange(ctx, s); err != nil {
			return err
		} else if !changes {
			continue
		}
		for i := range statuses {
			if later := &statuses[i]; later.State == OK && period.Compare(later.Date, s.Date) > 0 {
				later.add(InputChanged, "it reads its sink's earlier dates, and "+s.Date.String()+" is "+string(s.State))
				later.behind = &s.Date
			}
		}
		break
	}
	return nil
}

// firstDate returns the pipeline's start, or else the earliest of a date and those in the ledger.
func (j *Job) firstDate(ctx context.Context, date period.Period) (period.Period, error) {
	if start := j.pipeline.Start; start != "" {
		first, _, err := j.Range(start, start, time.Now())
		return first, err
	}
	known, err := j.knownDates(ctx)
	return slices.MinFunc(append(known, date), period.Compare), err
}

// willChange reports whether a repair may give a date other rows.
func (j *Job) willChange(ctx context.Context, s Status) (bool, error) {
	if !s.repairable() || s.State != Missing {
		return s.repairable(), nil
	}
	pins, err := j.pin(ctx, s.Date, nil)
	if err != nil && fault.KindOf(err) == fault.Transient {
		return false, err
	}
	empty := err == nil && pins[mainInput].Rows == 0 && len(j.pipeline.Transform) == 0
	return !empty && fault.KindOf(err) != fault.NotArrived, nil
}
