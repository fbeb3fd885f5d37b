package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source"
	tablesource "github.com/idemdata/idem/internal/source/table"
)

// Watch implements sink.FeedbackGuard.
func (s *Sink) Watch(name string, input source.Source) {
	if table, ok := input.(*tablesource.Source); ok && table.BesideSink() {
		s.watched[name] = table
	}
}

// errFeedback undoes a replacement during which an input changed.
var errFeedback = errors.New("an input changed with the date's rows")

// probe is an input that reads the target, with what it gave at each stage of a replacement.
type probe struct {
	name    string
	rows    database.SQL
	columns []database.Column
	// seen has the result of database.Tx.Facets for each stage.
	seen [][]string
}

// replaceUnlessRead is replace, unless an input gives other rows without the date's
// old rows, or with its new ones. Each run would then feed on the last, and one
// that adds only what the table lacks would delete all that the last one added.
func (t *dateTx) replaceUnlessRead(now live, plan ledger.Plan, replace func(between func() error) error) error {
	unwatched := func() error { return replace(func() error { return nil }) }
	if len(t.sink.watched) == 0 || plan.Restores != "" || plan.Next.Expired { // these read no input
		return unwatched()
	}
	probes, err := t.probes(t.date, now)
	if err != nil {
		return err
	}
	if len(probes) == 0 {
		return unwatched()
	}
	runInputs := func() error {
		for _, p := range probes {
			facets, err := t.Facets(p.rows, p.columns)
			if err != nil {
				return fmt.Errorf("%s, which reads the table %q, fails while the date is replaced: %w", p.name, t.target, err)
			}
			p.seen = append(p.seen, facets)
		}
		return nil
	}
	// Run the inputs before the delete, after it, and after the insert. If any result differs, undo the replacement.
	if err := runInputs(); err != nil {
		return err
	}
	err = t.Try(func() error {
		if err := replace(runInputs); err != nil {
			return err
		}
		if err := runInputs(); err != nil || !slices.ContainsFunc(probes, (*probe).changed) {
			return err
		}
		return errFeedback
	})
	if !errors.Is(err, errFeedback) {
		return err
	}
	// The difference may come from a clock or another session, so run the inputs once more
	// on the old rows. Only a result that has changed back depends on those rows.
	if err := runInputs(); err != nil {
		return err
	}
	if i := slices.IndexFunc(probes, (*probe).changedBack); i >= 0 {
		return fault.Errorf(fault.Settings, "%s depends on the rows that this run would replace (%s), "+
			"so each run would feed on the last, and the old rows stay: "+
			"let its query or view read only earlier dates of %q, as with %s < $run_date, or write to another table",
			probes[i].name, t.sink.Place(t.date), t.target, database.Name(t.sink.dateColumn))
	}
	return unwatched()
}

func (p *probe) changed() bool {
	return slices.ContainsFunc(p.seen, func(facets []string) bool { return !slices.Equal(facets, p.seen[0]) })
}

// changedBack judges each facet alone, so that a column of random values hides nothing in the others.
func (p *probe) changedBack() bool {
	last := p.seen[len(p.seen)-1]
	for i, first := range p.seen[0] {
		if first == last[i] && slices.ContainsFunc(p.seen, func(facets []string) bool { return facets[i] != first }) {
			return true
		}
	}
	return false
}

// FeedsItself implements sink.FeedbackGuard.
func (s *Sink) FeedsItself(ctx context.Context, date period.Period) (feeds bool, err error) {
	if len(s.watched) == 0 {
		return false, nil
	}
	err = s.read(ctx, func(t *session) error {
		now, err := t.live(date)
		if err != nil || !now.exists() {
			return err
		}
		probes, err := t.probes(date, now)
		feeds = len(probes) > 0
		return err
	})
	return feeds, err
}

// probes returns the inputs that read any table that holds the date's rows.
func (t *session) probes(date period.Period, now live) (probes []*probe, err error) {
	targets, err := t.Dialect.Reads(t.Tx, now.rows())
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(t.sink.watched)) {
		p := &probe{name: name}
		var read []database.Table
		err := t.Try(func() (err error) {
			if p.rows, err = t.sink.watched[name].Select(t.Tx, date); err != nil {
				return err
			}
			if p.columns, err = t.Describe(p.rows); err != nil {
				return err
			}
			read, err = t.Dialect.Reads(t.Tx, p.rows)
			return err
		})
		switch kind := fault.KindOf(err); {
		case kind == fault.NotArrived || kind == fault.Settings: // it has gone since it was read
		case err != nil:
			return nil, err
		case slices.ContainsFunc(read, func(table database.Table) bool { return slices.Contains(targets, table) }):
			probes = append(probes, p)
		}
	}
	return probes, nil
}
