package engine

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/alert"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Health implements alert.Pipeline.
func (j *Job) Health(ctx context.Context, date period.Period) (alert.Health, error) {
	if health, err := j.Presence(ctx, date); err != nil || health != alert.Right {
		return health, err
	}
	statuses, err := j.ownStatus(ctx, date, date, sink.Trust, false)
	if err != nil {
		return alert.Wrong, err
	}
	switch s := statuses[0]; {
	case s.Stale() || s.State == Damaged:
		return alert.Wrong, nil
	case s.State == OK || s.Entry.Failure == nil && s.Entry.Intent == nil:
		return alert.Right, nil
	case s.State == Frozen: // its last run failed, and none will follow
		return alert.Void, nil
	}
	return alert.Wrong, nil
}

// Presence implements alert.Pipeline.
func (j *Job) Presence(ctx context.Context, date period.Period) (alert.Health, error) {
	entry, err := j.sink.Entry(ctx, date)
	switch {
	case err != nil:
		return 0, err
	case j.whyExpired(date) != "", entry.Live() == nil && (entry.Held || j.whyMissed(date) != "" && j.age(date) > 0):
		return alert.Void, nil
	case entry.Live() == nil:
		return alert.Unpublished, nil
	}
	return alert.Right, nil
}

// Due implements alert.Pipeline.
func (j *Job) Due(date period.Period) time.Time { return j.due(date, nil) }

// FirstDue implements alert.Pipeline. It is the first date that status shows.
func (j *Job) FirstDue(ctx context.Context) (period.Period, error) {
	if start := j.pipeline.Start; start != "" {
		first, _, err := j.Range(start, start, j.Now())
		return first, err
	}
	first, _, _, err := j.KnownRange(ctx, "", "", j.Now())
	return first, err
}
