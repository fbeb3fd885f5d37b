package table

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// StageHeld is Stage for rows that lie in the sink's own SQLite file, where hold
// puts them into a new table. It stores just what Stage would. If a value does not
// fit, it leaves nothing and returns extract.ErrNeeded, so that Stage can say why.
func (s *Sink) StageHeld(ctx context.Context, date period.Period, to ledger.Handle, hold func(*database.Tx, database.Table) (extract.Held, error)) (ledger.Output, error) {
	var l *layout
	err := s.write(ctx, func(t *session) error {
		scratch := t.target.Beside(stagingPrefix + string(to) + "_held")
		rows, err := hold(t.Tx, scratch)
		if err != nil {
			return err
		}
		given := make([]database.Column, len(rows.Columns))
		for i, c := range rows.Columns {
			given[i] = columnFor(c.Field, t.Dialect)
		}
		if l, err = t.layOut(date, to, given); err != nil {
			return err
		}
		if err := t.createStaging(date, l.content); err != nil {
			return err
		}
		if err := t.fillHeld(l, rows); err != nil {
			return err
		}
		if err := t.Exec(database.Build("DROP TABLE %s", scratch.SQL())); err != nil {
			return err
		}
		return t.seal(date, l, !t.tellsTypes(given))
	})
	if err != nil {
		return ledger.Output{}, err
	}
	sink.Checkpoint(ctx, "sealed the staging")
	return l.Output, nil
}

// fillHeld loads staging with one statement. SQLite copies the columns that it
// cannot change, and calls on insertBatch's own conversions for the others.
func (t *session) fillHeld(l *layout, rows extract.Held) error {
	var functions []*database.Function
	defer func() {
		for _, f := range functions {
			f.Close()
		}
	}()
	through := func(value database.SQL, apply func(database.Cell) (driver.Value, error)) database.SQL {
		f := database.NewFunction(apply)
		functions = append(functions, f)
		return f.Of(value)
	}
	values := make([]database.SQL, len(l.Written))
	for i, s := range l.Written {
		to := database.SQLite.Family(s.Column)
		if i >= len(rows.Columns) {
			values[i] = through(database.Value(l.constants[i-len(rows.Columns)]), func(constant database.Cell) (driver.Value, error) {
				return storedOrNeeded(string(constant.Data), to)
			})
		} else if c := rows.Columns[i]; !c.Cast && storedAsItIs(c.Type, to) {
			values[i] = c.Value
		} else {
			values[i] = through(c.Value, func(cell database.Cell) (driver.Value, error) { return convertHeld(c, cell, to) })
		}
	}
	err := t.Exec(database.Build("INSERT INTO %s SELECT %s FROM %s", t.own(l.Table), database.Join(values, ", "), rows.From))
	if slices.ContainsFunc(functions, func(f *database.Function) bool { return f.Err() != nil }) {
		return extract.ErrNeeded
	}
	return err
}

// storedAsItIs reports whether getterFor and stored pass every value of a type to a column unchanged.
func storedAsItIs(from arrow.DataType, to database.Family) bool {
	switch from.ID() {
	case arrow.INT64, arrow.BOOL:
		return to != database.Text && to != database.Float
	case arrow.FLOAT64:
		return to == database.Float
	case arrow.STRING:
		return !to.IsNumber()
	}
	return false
}

func convertHeld(c extract.HeldColumn, cell database.Cell, to database.Family) (driver.Value, error) {
	typed, err := c.Read(cell)
	if err != nil {
		return nil, err
	}
	defer typed.Release()
	value, err := getterFor(typed, to)(0)
	if err != nil {
		return nil, err
	}
	return storedOrNeeded(value, to)
}

func storedOrNeeded(value any, to database.Family) (driver.Value, error) {
	if kept, fits := stored(value, to); fits {
		return kept, nil
	}
	return nil, extract.ErrNeeded
}
