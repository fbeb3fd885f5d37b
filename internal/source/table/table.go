// Package table reads a date's rows from a table or query in a SQL database.
package table

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/dialects"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/pipeline"
)

// Source is a table or a query.
type Source struct {
	db       *database.DB
	settings pipeline.Source
	calendar period.Calendar
	table    database.Table
	// sink is the pipeline's target, if that is a table.
	sink        database.Table
	sinkAddress string
	// place names the source in messages and in the ledger.
	place    string
	extracts extractCache
}

var _ source.Source = (*Source)(nil)

// New returns the source that the settings describe. It touches nothing.
func New(p *pipeline.Pipeline, settings pipeline.Source, calendar period.Calendar) (*Source, error) {
	db, err := dialects.Open(p.Locate(settings.Database), calendar.Zone)
	if err != nil {
		return nil, fmt.Errorf("source.database: %w", err)
	}
	s := &Source{db: db, settings: settings, calendar: calendar, sinkAddress: p.Locate(p.Sink.Database), place: "the query on " + db.Place}
	if settings.Query == "" {
		if s.table, err = db.ParseTable(settings.Table); err != nil {
			return nil, errors.Join(fmt.Errorf("source.table: %w", err), db.Close())
		}
		s.sink, _ = db.ParseTable(p.Sink.Table) // the sink reports a bad name
		if s.sink == s.table && s.BesideSink() {
			return nil, errors.Join(ownInput(s.table), db.Close())
		}
		s.place = fmt.Sprintf("table %q of %s", s.table, db.Place)
	}
	return s, nil
}

// BesideSink reports whether the pipeline's sink is in the source's database.
func (s *Source) BesideSink() bool { return s.db.Dialect.Is(s.sinkAddress) }

func ownInput(table database.Table) error {
	return fault.Errorf(fault.Settings, "the table %q is both input and sink, so a run would replace its own input: "+
		"write to another table", table)
}

// refuseSink finds the sink under another spelling: with its schema, or in other letter case.
func (s *Source) refuseSink(tx *database.Tx, table database.Table) error {
	if !strings.EqualFold(s.sink.Name, table.Name) || !s.BesideSink() {
		return nil
	}
	sink, err := tx.Dialect.Resolve(tx, s.sink)
	if err == nil && (sink == table || tx.FoldsTableNames) {
		return ownInput(table)
	}
	return err
}

// Close removes the extracts that are left, and ends all sessions.
func (s *Source) Close() error {
	s.extracts.clear()
	return s.db.Close()
}

// Stamp implements source.Source. Only reading a table tells whether it has
// changed, so this does no more than find out whether it can be read.
func (s *Source) Stamp(ctx context.Context, date period.Period) (string, error) {
	return "", s.read(ctx, func(tx *database.Tx) error {
		_, err := s.selection(tx, date)
		return err
	})
}

func (s *Source) read(ctx context.Context, work func(*database.Tx) error) error {
	err := s.db.Read(ctx, work)
	if errors.Is(err, database.ErrNoFile) {
		return fault.Errorf(fault.NotArrived, "%w: %w", source.ErrAbsent, err)
	}
	return err
}

// selection is a date's part of the source.
type selection struct {
	columns []database.Column
	// rows is a named subquery. So is undated, which is nil without a date column.
	rows, undated database.SQL
}

func (s *Source) selection(tx *database.Tx, date period.Period) (selection, error) {
	all, err := s.all(tx, date)
	if err != nil {
		return selection{}, err
	}
	columns, err := tx.Describe(all)
	if err != nil {
		return selection{}, fmt.Errorf("reading the source: %w", err)
	}
	if err := s.checkNames(columns); err != nil || s.settings.DateColumn == "" {
		return selection{columns: columns, rows: all}, err
	}
	dated, err := tx.Find(columns, s.settings.DateColumn)
	if err != nil {
		return selection{}, fault.Errorf(fault.Settings, "source.date_column: in %s %w", s.place, err)
	}
	if declared, _ := s.declared(dated.Name); len(declared.Formats) > 0 {
		return selection{}, fault.Errorf(fault.Settings, "source.date_column: the database picks the rows by %q, "+
			"and cannot apply its formats: use source.query, and convert the column there", dated.Name)
	}
	within, err := tx.Dialect.InPeriod(dated, date)
	if err != nil {
		return selection{}, fmt.Errorf("%s: %w", s.place, err)
	}
	const pattern = "(SELECT * FROM %s WHERE %s) AS dated"
	return selection{columns, database.Build(pattern, all, within), database.Build(pattern, all, tx.Dialect.Undated(dated))}, nil
}

// all returns the table, or the query as a named subquery.
func (s *Source) all(tx *database.Tx, date period.Period) (database.SQL, error) {
	if s.settings.Query != "" {
		query, err := s.db.Bind(s.settings.Query, date)
		if err != nil {
			return nil, fmt.Errorf("source.query: %w", err)
		}
		return query, nil
	}
	table, err := tx.Dialect.Resolve(tx, s.table)
	if err == nil {
		err = s.refuseSink(tx, table)
	}
	if err != nil {
		return nil, err
	}
	exists, err := tx.Exists(table)
	if err == nil && !exists {
		err = fault.Errorf(fault.NotArrived, "%w: %s has no table %q, spelt just so", source.ErrAbsent, s.db.Place, table)
	}
	return table.SQL(), err
}

func (s *Source) checkNames(columns []database.Column) error {
	if len(columns) == 0 {
		return fault.Errorf(fault.Settings, "%s has no columns", s.place)
	}
	seen := map[string]bool{}
	for _, c := range columns {
		if seen[schema.Fold(c.Name)] {
			return fault.Errorf(fault.Settings, "%s has two columns named %q, letter case aside: "+
				"use source.query, and name one of them with AS", s.place, c.Name)
		}
		seen[schema.Fold(c.Name)] = true
	}
	return nil
}

// declared returns what source.columns says of a column.
func (s *Source) declared(name string) (pipeline.Column, bool) {
	for key, column := range s.settings.Columns {
		if schema.Fold(key) == schema.Fold(name) {
			return column, true
		}
	}
	return pipeline.Column{}, false
}

// checkReady takes any row for a yes, unless its only value is false, zero or null.
func (s *Source) checkReady(tx *database.Tx, date period.Period) error {
	if s.settings.Ready == "" {
		return nil
	}
	ready := false
	var columns []database.Column
	query, err := s.db.Bind(s.settings.Ready, date)
	if err == nil {
		columns, err = tx.Describe(query)
	}
	if err == nil && len(columns) == 1 {
		err = tx.Stream(database.Build("(SELECT * FROM %s LIMIT 1) AS first", query), columns, func(row database.Row) error {
			cell, _ := row.Next()
			text := string(cell.Data)
			ready = cell.Int != 0 || cell.Real != 0 || strings.Trim(text, "0.") != "" && !strings.EqualFold(text, "false")
			return nil
		})
	} else if err == nil {
		_, err = tx.One(database.Build("SELECT EXISTS (SELECT 1 FROM %s)", query), &ready)
	}
	switch {
	case err != nil:
		return fmt.Errorf("source.ready: %w", err)
	case !ready:
		return fault.Errorf(fault.NotArrived, "%s is not ready for %s: the query in source.ready returns no row, or false", s.place, date)
	}
	return nil
}
