package table

import (
	"context"
	"errors"
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// dateTx is a session that holds a date's lock.
type dateTx struct {
	*session
	date  period.Period
	entry ledger.Entry
}

// locked runs work under the date's lock, and stores what it does to the entry.
func (s *Sink) locked(ctx context.Context, date period.Period, work func(*dateTx) error) (ledger.Entry, error) {
	t := &dateTx{date: date}
	err := s.write(ctx, func(session *session) (err error) {
		t.session = session
		if err := t.lock(s.scopeKey, date.String()); err != nil {
			return err
		}
		if t.entry, err = session.entry(date); err != nil {
			return err
		}
		return t.changeEntry(date, &t.entry, func() error { return work(t) })
	})
	return t.entry, err
}

// resolved is locked, once any open intent has been resolved. That takes
// transactions of its own, so that a failure of work does not undo it. The
// intent to publish spared, if that is set, stays open. If the intent of the run
// with the fence own has to be abandoned, the reason is returned.
func (s *Sink) resolved(ctx context.Context, date period.Period, spared ledger.Handle, own ledger.Fence, work func(*dateTx) error) (ledger.Entry, error) {
	for {
		var open *ledger.Intent
		entry, err := s.locked(ctx, date, func(t *dateTx) error {
			if intent := t.entry.Intent; intent == nil || spared != "" && intent.Next.Home == spared {
				return work(t)
			}
			open = t.entry.Intent
			return t.commit(ctx)
		})
		switch {
		case open == nil, err != nil && fault.KindOf(err) == fault.Transient:
			return entry, err
		case err == nil:
			sink.Checkpoint(ctx, "committed")
		default:
			if failure := s.abandon(ctx, date, open); failure != nil {
				return entry, errors.Join(err, failure)
			}
		}
		if failure := s.tidy(ctx, date); failure != nil && err == nil {
			return entry, failure
		}
		if err != nil && open.Fence == own {
			return entry, err
		}
	}
}

// abandon ends an intent whose commit cannot succeed, so that it blocks nobody.
func (s *Sink) abandon(ctx context.Context, date period.Period, intent *ledger.Intent) error {
	if _, err := s.locked(ctx, date, func(t *dateTx) error {
		if t.entry.Intent != nil && t.entry.Intent.Next.Home == intent.Next.Home {
			t.entry.Abandon()
		}
		return nil
	}); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "abandoned the intent")
	_ = s.Discard(ctx, date, intent.Next.Home) // or else the next run does
	return nil
}

// Update implements sink.Sink.
func (s *Sink) Update(ctx context.Context, date period.Period, change func(*ledger.Entry) error) (ledger.Entry, error) {
	entry, err := s.resolved(ctx, date, "", ledger.Fence{}, func(t *dateTx) error {
		return t.KeepAlive(func() error { return change(&t.entry) })
	})
	if err != nil {
		return ledger.Entry{}, err
	}
	sink.Checkpoint(ctx, "updated the entry")
	return entry, nil
}

// Clear implements sink.Sink. What the date holds needs no securing yet: it is
// retired in the transaction that replaces it.
func (s *Sink) Clear(ctx context.Context, date period.Period, plan ledger.Plan) error {
	if _, err := s.resolved(ctx, date, plan.Next.Home, ledger.Fence{}, func(t *dateTx) error {
		if t.entry.Done(plan.Fence) {
			return nil
		}
		if err := t.entry.Admit(plan.Fence); err != nil {
			return err
		}
		if _, err := t.staged(plan.Next); err != nil {
			return err
		}
		var found *ledger.Output
		if t.entry.Current != nil {
			found = &t.entry.Current.Output
		}
		t.entry.Intend(plan, found)
		return nil
	}); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "recorded the intent")
	return s.tidy(ctx, date)
}

// Write implements sink.Sink.
func (s *Sink) Write(ctx context.Context, date period.Period, fence ledger.Fence) (ledger.Entry, error) {
	return s.resolved(ctx, date, "", fence, func(t *dateTx) error {
		if t.entry.Done(fence) {
			// An earlier attempt may have died between its commit and its clean-up.
			return t.sweep()
		}
		if err := t.entry.Admit(fence); err != nil {
			return err
		}
		return fault.Errorf(fault.Moved, "the run's intent to replace %s was abandoned", s.Place(date))
	})
}

// Sweep implements sink.Sink.
func (s *Sink) Sweep(ctx context.Context, date period.Period) error {
	_, err := s.resolved(ctx, date, "", ledger.Fence{}, (*dateTx).sweep)
	if err == nil {
		sink.Checkpoint(ctx, "swept")
	}
	return err
}

// tidy is Sweep that leaves an open intent alone.
func (s *Sink) tidy(ctx context.Context, date period.Period) error {
	_, err := s.locked(ctx, date, (*dateTx).sweep)
	if err == nil {
		sink.Checkpoint(ctx, "swept")
	}
	return err
}

// Discard implements sink.Sink.
func (s *Sink) Discard(ctx context.Context, date period.Period, staging ledger.Handle) error {
	_, err := s.locked(ctx, date, func(t *dateTx) error {
		c, err := t.content(date, staging)
		if c == nil || err != nil || slices.Contains(t.entry.Homes(), staging) {
			return err
		}
		return t.unlessInUse(func() error { return t.remove(c) })
	})
	if err == nil {
		sink.Checkpoint(ctx, "discarded the staging")
	}
	return err
}
