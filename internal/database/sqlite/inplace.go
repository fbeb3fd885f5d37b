package sqlite

import (
	"database/sql/driver"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/schema"
)

// SortKey puts integers before floats, as database.Row does.
func (*dialect) SortKey(column database.SQL, t schema.Type) database.SQL {
	if _, _, isDecimal := t.Decimal(); isDecimal || t == schema.Float {
		return database.Build("typeof(%s) NOT IN ('null', 'integer'), %s", column, column)
	}
	return column
}

// LoadCopy needs one statement. SQLite copies the columns that it cannot
// change, and calls on Load's own conversions for the others.
func (d *dialect) LoadCopy(tx *database.Tx, into database.Load, rows database.Copy) (fits bool, err error) {
	var conversions []*function
	converted := func(value database.SQL, apply func(database.Cell) (driver.Value, error)) database.SQL {
		f := newFunction(tx, apply)
		conversions = append(conversions, f)
		return f.of(value)
	}
	values := make([]database.SQL, len(into.Columns))
	for i, target := range into.Columns {
		to := d.Family(target)
		if i >= len(rows.Columns) {
			constant := into.Constants[i-len(rows.Columns)]
			values[i] = converted(database.Value(constant), func(database.Cell) (driver.Value, error) {
				return storedExactly(constant, to)
			})
		} else if c := rows.Columns[i]; !c.Cast && storedAsItIs(c.Type, to) {
			values[i] = c.Value
		} else {
			values[i] = converted(c.Value, func(cell database.Cell) (driver.Value, error) { return convert(c, cell, to) })
		}
	}
	err = tx.Exec(database.Build("INSERT INTO %s SELECT %s FROM %s", into.Table, database.Join(values, ", "), rows.From))
	if slices.ContainsFunc(conversions, func(f *function) bool { return f.err != nil }) {
		return false, nil
	}
	return err == nil, err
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

func convert(c database.CopyColumn, cell database.Cell, to database.Family) (driver.Value, error) {
	typed, err := c.Read(cell)
	if err != nil {
		return nil, err
	}
	defer typed.Release()
	value, err := getterFor(typed, to)(0)
	if err != nil {
		return nil, err
	}
	return storedExactly(value, to)
}

func storedExactly(value any, to database.Family) (driver.Value, error) {
	if kept, fits := stored(value, to); fits {
		return kept, nil
	}
	return nil, database.CannotHold(show(value))
}
