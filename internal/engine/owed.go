package engine

import (
	"context"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// OwedPeriods is how far back a firing looks for dates whose own firing failed or was missed.
const OwedPeriods = 100

// NoteFiring records the dates of a firing, and returns the range that such firings have covered.
// A firing that is far from the earlier ones begins a new range.
func (j *Job) NoteFiring(ctx context.Context, dates period.Span) (fired period.Span, err error) {
	err = j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
		fired = dates
		first, last, err := j.calendar.ParseRange(h.Fired.First, h.Fired.Last, time.Time{})
		if err == nil && period.Between(last, dates.First) <= OwedPeriods && period.Between(dates.Last, first) <= OwedPeriods {
			fired = fired.Join(period.Span{First: first, Last: last})
		}
		h.Fired = ledger.Range{First: fired.First.String(), Last: fired.Last.String()}
		return nil
	})
	return fired, err
}

// Fired returns the range that NoteFiring has recorded.
func (j *Job) Fired(ctx context.Context) (period.Span, error) {
	head, err := j.sink.Head(ctx)
	first, last, none := j.calendar.ParseRange(head.Fired.First, head.Fired.Last, time.Time{})
	if none != nil {
		return period.Span{}, err
	}
	return period.Span{First: first, Last: last}, err
}

// Owed returns those of some dates that no run has built since they ended, or whose last
// run failed, and that a guarded run would build now. It looks at the input of no others.
func (j *Job) Owed(ctx context.Context, dates period.Span) (owed []period.Period, err error) {
	if dates.Empty() {
		return nil, nil
	}
	entries, err := j.eachDate(ctx, dates.First, dates.Last, func(_ context.Context, date period.Period, entry ledger.Entry) (Status, error) {
		return Status{Date: date, Entry: entry}, nil
	})
	if err != nil {
		return nil, err
	}
	for _, s := range slices.DeleteFunc(entries, func(s Status) bool {
		v := s.Entry.Current
		return v != nil && s.Entry.Failure == nil && s.Entry.Intent == nil && !v.At.Before(s.Date.End)
	}) {
		own, err := j.ownStatus(ctx, s.Date, s.Date, sink.Trust, false)
		if err != nil {
			return nil, err
		}
		s = own[0]
		if s.ended && !s.overwrites && fault.KindOf(s.InputErr) != fault.NotArrived && Decide(s, false, &wire.Guards{}).Outcome == "" {
			owed = append(owed, s.Date)
		}
	}
	return owed, nil
}

// OwedByFollowers returns those of some dates of a pipeline from which on its followers, direct or not, have dates that are owed.
// It passes over a follower that cannot be looked at, whose runs report that.
func (p Project) OwedByFollowers(ctx context.Context, name string, dates period.Span) (from period.Span) {
	root := p.Node(name)
	reached := map[string]period.Span{name: dates}
	for _, n := range p.Nodes {
		if n == root || !n.Follows() {
			continue
		}
		for _, in := range n.Inputs {
			if !in.IsSelf() {
				reached[n.Name] = reached[n.Name].Join(in.Affects(reached[in.Upstream.Name]))
			}
		}
		job, err := p.Job(n.Name)
		span := reached[n.Name]
		if err != nil || span.Empty() {
			continue
		}
		if owed, err := job.Owed(ctx, span.From(span.Last.Add(-OwedPeriods))); err == nil && len(owed) > 0 {
			// A window may look back, so the last of the dates is always among them.
			first := root.Calendar.At(owed[0].Start)
			from = from.Join(dates.From(first)).Join(period.Span{First: dates.Last, Last: dates.Last})
		}
	}
	return from
}
