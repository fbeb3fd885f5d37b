package table

import (
	"context"
	"database/sql/driver"
	"maps"
	"slices"
	"strconv"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/pipeline"
)

// Passes reports whether the database itself finds that staged rows pass a check.
// False proves nothing: the check may be one that only package check can judge.
func (s *Sink) Passes(ctx context.Context, date period.Period, h ledger.Handle, check pipeline.Check) (passes bool, err error) {
	names := slices.Concat(check.NotNull, check.Unique, slices.Sorted(maps.Keys(check.AcceptedValues)))
	if len(names) == 0 {
		return false, nil
	}
	meaning := database.NewFunction(meaningOf)
	defer meaning.Close()
	err = s.read(ctx, func(t *session) error {
		c, err := t.present(date, h)
		if err != nil {
			return err
		}
		terms := make([]database.SQL, len(names))
		for i, name := range names {
			column, err := t.Dialect.Find(columnsOf(c.Written), name)
			switch {
			case err != nil:
				return nil
			case len(check.NotNull) > 0:
				terms[i] = t.isNull(column)
			case len(check.Unique) > 0:
				terms[i] = t.key(column, meaning)
			default:
				terms[i] = t.mayBeOutside(column, check.AcceptedValues[name])
			}
		}
		offenders := database.Build("SELECT 1 FROM %s WHERE %s", t.rows(c), database.Join(terms, " OR "))
		if len(check.Unique) > 0 {
			offenders = database.Build("SELECT 1 FROM %s GROUP BY %s HAVING count(*) > 1", t.rows(c), database.Join(terms, ", "))
		}
		_, err = t.One(database.Build("SELECT NOT EXISTS (%s)", offenders), &passes)
		return err
	})
	return passes, err
}

func (t *session) isNull(column database.Column) database.SQL {
	if t.Dialect == database.SQLite {
		return database.Build("%s IS NULL", column.SQL())
	}
	return database.Build("num_nulls(%s) > 0", column.SQL())
}

// key is equal for any two of a column's values that package check finds equal.
func (t *session) key(column database.Column, meaning *database.Function) database.SQL {
	if t.Dialect == database.SQLite {
		declared := extract.DeclaredType(t.Dialect, column)
		if _, _, decimal := declared.Decimal(); decimal || declared == schema.Timestamp || declared == schema.TimestampTZ {
			return meaning.Of(column.SQL())
		}
		return column.SQL()
	}
	if family := t.Dialect.Family(column); family.IsNumber() || family.IsTime() {
		return column.SQL()
	}
	return database.Build(`%s::text COLLATE "C"`, column.SQL()) // not every type has an equality
}

// meaningOf is the same for all spellings of a timestamp or a decimal, which SQLite keeps as text.
func meaningOf(cell database.Cell) (driver.Value, error) {
	switch cell.Class {
	case database.Int:
		return cell.Int, nil
	case database.Real:
		return cell.Real, nil
	}
	if t, family := database.ParseISO(cell.Data); family != database.Other {
		return t.UnixMicro(), nil
	}
	if number, err := strconv.ParseFloat(string(cell.Data), 64); err == nil {
		return number, nil
	}
	return string(cell.Data), nil
}

// mayBeOutside is the condition that a value is not spelt as any of the accepted ones.
func (t *session) mayBeOutside(column database.Column, accepted []string) database.SQL {
	value, list := column.SQL(), database.List(accepted, database.Value[string])
	switch declared := extract.DeclaredType(t.Dialect, column); {
	case len(accepted) == 0:
		return database.Raw("true")
	case t.Dialect == database.Postgres:
		return database.Build(`%s::text COLLATE "C" NOT IN (%s)`, value, list)
	case declared == schema.Bool:
		return database.Build("(%s NOT IN (0, 1) OR CASE %s WHEN 0 THEN 'false' WHEN 1 THEN 'true' END NOT IN (%s))", value, value, list)
	case declared == schema.Timestamp || declared == schema.TimestampTZ: // DuckDB reads fewer spellings
		return database.Build("%s IS NOT NULL", value)
	}
	// SQLite's text for a float may be that of its neighbour.
	return database.Build("(typeof(%s) IN ('real', 'blob') OR CAST(%s AS TEXT) NOT IN (%s))", value, value, list)
}
