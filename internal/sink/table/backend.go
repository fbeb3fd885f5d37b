package table

import (
	"context"
	"slices"

	"github.com/idemdata/idem/internal/commit"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// dateTx is a session that holds a date's lock. Rows and entry change in its one transaction.
type dateTx struct {
	*session
	commit.Atomic
	date  period.Period
	entry ledger.Entry
}

// Transact implements commit.Backend.
func (s *Sink) Transact(ctx context.Context, date period.Period, work commit.Work) error {
	return s.locked(ctx, date, func(t *dateTx) error { return work(ctx, &t.entry, t) })
}

// locked runs work under the date's lock, and stores what it does to the entry.
func (s *Sink) locked(ctx context.Context, date period.Period, work func(*dateTx) error) error {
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
	if err != nil {
		return err
	}
	return sink.Checkpoint(ctx, "committed the transaction")
}

// Prepare implements commit.Tx. What the date holds needs no securing yet: it is
// retired in the transaction that replaces it.
func (t *dateTx) Prepare(_ context.Context, plan ledger.Plan) error {
	if _, err := t.staged(plan.Next); err != nil {
		return err
	}
	var found *ledger.Output
	if t.entry.Current != nil {
		found = &t.entry.Current.Output
	}
	t.entry.Intend(plan, found)
	return nil
}

// List implements commit.Tx.
func (t *dateTx) List(context.Context) ([]commit.Item, error) {
	all, err := t.contents(t.date)
	var items []commit.Item
	for _, c := range all {
		item, remove := commit.Item{Handle: c.Handle}, t.remove
		// The published version's rows have been copied into the target. Only its description is still needed.
		if current := t.entry.Current; current != nil && current.Home == c.Handle && c.Table != "" {
			item.Unused, remove = true, t.dropStaging
		}
		item.Delete = func() error { return t.unlessInUse(func() error { return remove(c) }) }
		items = append(items, item)
	}
	return items, err
}

func (t *dateTx) dropStaging(c *content) error {
	if err := t.dropRows(c); err != nil {
		return err
	}
	c.Table = ""
	return t.saveContent(t.date, c)
}

// Discard implements sink.Sink.
func (s *Sink) Discard(ctx context.Context, date period.Period, staging ledger.Handle) error {
	return s.locked(ctx, date, func(t *dateTx) error {
		c, err := t.content(date, staging)
		if c == nil || err != nil || slices.Contains(t.entry.Homes(), staging) {
			return err
		}
		return t.unlessInUse(func() error { return t.remove(c) })
	})
}
