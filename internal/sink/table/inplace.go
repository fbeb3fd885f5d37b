package table

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/pipeline"
)

// Query gives a date's rows as a named subquery.
type Query interface {
	Select(*database.Tx, period.Period) (database.SQL, error)
}

// Database returns the address of the sink's database, without its secrets.
func (s *Sink) Database() string { return s.db.Place }

// StageQuery is Stage for rows that lie in the sink's own PostgreSQL database.
// It also returns the digest of the rows as the query gave them.
func (s *Sink) StageQuery(ctx context.Context, date period.Period, to ledger.Handle, from Query) (output ledger.Output, read string, err error) {
	var l *layout
	err = s.write(ctx, func(t *session) error {
		rows, err := from.Select(t.Tx, date)
		if err != nil {
			return err
		}
		given, err := t.typesOf(rows, t.target.Beside(stagingPrefix+string(to)))
		if err != nil {
			return err
		}
		if l, err = t.layOut(date, to, given); err != nil {
			return err
		}
		if err := t.createStaging(date, l.content); err != nil {
			return err
		}
		if err := t.fill(l, given, rows); err != nil {
			return fmt.Errorf("reading the source: %w", err)
		}
		asGiven := make([]database.SQL, len(given))
		for i, column := range given {
			asGiven[i] = database.Build("%s AS %s", l.Written[i].SQL(), column.SQL())
		}
		if read, _, err = t.Digest(database.Build("(SELECT %s FROM %s) AS given", database.Join(asGiven, ", "), t.own(l.Table)), given); err != nil {
			return err
		}
		return t.seal(date, l, false)
	})
	if err != nil {
		return ledger.Output{}, "", err
	}
	sink.Checkpoint(ctx, "sealed the staging")
	return l.Output, read, nil
}

// typesOf learns a query's exact types from an empty table that it makes of it.
func (t *session) typesOf(rows database.SQL, probe database.Table) ([]database.Column, error) {
	if err := t.Exec(database.Build("CREATE UNLOGGED TABLE %s AS SELECT * FROM %s LIMIT 0", probe.SQL(), rows)); err != nil {
		return nil, fmt.Errorf("creating a staging table beside %q: %w", t.target, err)
	}
	columns, err := t.Columns(probe)
	if err != nil {
		return nil, err
	}
	return columns, t.Exec(database.Build("DROP TABLE %s", probe.SQL()))
}

// Passes reports whether the database itself finds that staged rows pass a check.
// False proves nothing: the check may be one that only package check can judge.
func (s *Sink) Passes(ctx context.Context, date period.Period, h ledger.Handle, check pipeline.Check) (passes bool, err error) {
	names := slices.Concat(check.NotNull, check.Unique, slices.Sorted(maps.Keys(check.AcceptedValues)))
	if len(names) == 0 || s.db.Dialect != database.Postgres {
		return false, nil
	}
	err = s.read(ctx, func(t *session) error {
		c, err := t.present(date, h)
		if err != nil {
			return err
		}
		terms := make([]database.SQL, len(names))
		for i, name := range names {
			column, err := t.Dialect.Find(columnsOf(c.Written), name)
			if err != nil {
				return nil
			}
			terms[i] = offence(check, name, column)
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

// offence is the condition that a column may break a check; for unique, its part of the key.
func offence(check pipeline.Check, name string, column database.Column) database.SQL {
	text := database.Build(`%s::text COLLATE "C"`, column.SQL())
	switch family := database.Postgres.Family(column); {
	case len(check.NotNull) > 0:
		return database.Build("num_nulls(%s) > 0", column.SQL())
	case len(check.Unique) == 0 && len(check.AcceptedValues[name]) == 0:
		return database.Raw("true")
	case len(check.Unique) == 0:
		return database.Build("%s NOT IN (%s)", text, database.List(check.AcceptedValues[name], database.Value[string]))
	case family.IsNumber() || family.IsTime():
		return column.SQL()
	}
	return text // not every type has an equality
}
