package table

import (
	"context"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Restage implements sink.Sink. The copy has the target's other columns too.
func (s *Sink) Restage(ctx context.Context, date period.Period, to ledger.Handle, from ledger.Version) (ledger.Output, error) {
	var m *mapping
	err := s.stage(ctx, func(t *session) error {
		old, err := t.intact(date, from)
		if err != nil {
			return err
		}
		if m, err = t.mapColumns(date, to, columnsOf(old.Written)); err != nil {
			return err
		}
		if m.Others, err = t.placeOthers(old.Others); err != nil {
			return err
		}
		if err := t.createStaging(date, m.content); err != nil {
			return err
		}
		if old.Output.Rows > 0 {
			if err := t.fill(m, columnsOf(old.Written), t.rows(old)); err != nil {
				return err
			}
		}
		if err := t.copyRejects(from.Home, to); err != nil {
			return err
		}
		return t.seal(date, m, true)
	})
	if err != nil {
		return ledger.Output{}, err
	}
	return m.Output, sink.Checkpoint(ctx, "sealed the staging")
}

// intact returns a retired version's content, having read it through.
func (t *session) intact(date period.Period, version ledger.Version) (*content, error) {
	c, err := t.content(date, version.Home)
	if err != nil || c.sealed() && version.Output.Rows == 0 {
		return c, err
	}
	var found ledger.Output
	c, err = t.present(date, version.Home)
	if err == nil {
		found, err = t.measure(t.rows(c), columnsOf(c.Written))
	}
	if fault.KindOf(err) == fault.Moved || err == nil && found.Digest != version.Output.Digest {
		return nil, fault.Errorf(fault.Data, "the retired version %s of %s is gone or has been changed, and cannot be restored: "+
			"run the date again from its input",
			version.Home, t.sink.Place(date))
	}
	return c, err
}

// placeOthers returns those of a retired version's other columns that the target still takes.
func (t *session) placeOthers(others []targetColumn) ([]targetColumn, error) {
	columns, err := t.Columns(t.target)
	if len(columns) == 0 || err != nil {
		return others, err
	}
	var placed []targetColumn
	for _, other := range others {
		if target, ok := named(columns, other.Name); ok && !target.Generated {
			placed = append(placed, t.placeColumn(target, other.Column))
		}
	}
	return placed, nil
}

// fill loads staging from rows in the same database.
func (t *session) fill(m *mapping, given []database.Column, rows database.SQL) error {
	var values []database.SQL
	for _, column := range given {
		values = append(values, column.SQL())
	}
	for _, constant := range m.constants {
		values = append(values, database.Value(constant))
	}
	for _, other := range m.Others {
		values = append(values, other.SQL())
	}
	return t.Exec(database.Build("INSERT INTO %s SELECT %s FROM %s", t.own(m.Table), database.Join(values, ", "), rows))
}
