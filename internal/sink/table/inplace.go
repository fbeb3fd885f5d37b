package table

import (
	"context"
	"fmt"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Query gives a date's rows as a named subquery.
type Query interface {
	Select(*database.Tx, period.Period) (database.SQL, error)
}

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
