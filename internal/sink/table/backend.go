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
	var intent *ledger.Intent
	err := s.locked(ctx, date, func(t *dateTx) error {
		intent = t.entry.Intent
		return work(ctx, &t.entry, t)
	})
	if intent != nil && intent.Restores == "" { // no backfill helps a rollback
		return s.explainDuplicate(ctx, err, sink.Staging{Date: date, Plan: intent.Plan})
	}
	return err
}

// locked is session.locked in a transaction of its own.
func (s *Sink) locked(ctx context.Context, date period.Period, work func(*dateTx) error) error {
	if err := s.write(ctx, func(t *session) error { return t.locked(date, work) }); err != nil {
		return err
	}
	return sink.Checkpoint(ctx, "committed the transaction")
}

// locked runs work under the date's lock, and stores what it does to the entry.
func (t *session) locked(date period.Period, work func(*dateTx) error) error {
	if err := t.lock(t.sink.scopeKey, date.String()); err != nil {
		return err
	}
	entry, err := t.entry(date)
	if err != nil {
		return err
	}
	d := &dateTx{session: t, date: date, entry: entry}
	return t.changeEntry(date, &d.entry, func() error { return work(d) })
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
