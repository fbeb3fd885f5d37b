package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/source/typing"
)

// Holding is a date's rows in a SQLite table, and what reading them would report.
type Holding struct {
	extract.Held
	Schema      schema.Schema
	Digest      string
	Rows, Bytes int64
}

// Hold copies the date's rows into a new table, in a transaction of the sink's,
// and gives them the types that Open would. The query runs once, so what is
// found holds for the copy even if the query never gives the same rows twice.
func (s InPlace) Hold(ctx context.Context, tx *database.Tx, date period.Period, bound schema.Schema, into database.Table) (h Holding, err error) {
	if !s.BesideSink() { // a link leads elsewhere by now
		return h, extract.ErrNeeded
	}
	from, err := s.selection(tx, date)
	if err != nil {
		return h, err
	}
	// Columns without a type convert nothing.
	if err := tx.Exec(
		database.Build("CREATE TABLE %s (%s)", into.SQL(), database.List(from.columns, database.Column.SQL)),
		database.Build("INSERT INTO %s SELECT %s FROM %s", into.SQL(), database.List(from.columns, tx.Dialect.Plain), from.rows),
	); err != nil {
		return h, fmt.Errorf("reading the source: %w", err)
	}
	found, err := s.summarize(tx, into.SQL(), from.columns)
	if err != nil {
		return h, err
	}
	h.Digest, h.Rows, h.Bytes = found.Digest, found.Rows, found.Bytes
	h.From = database.Build("%s ORDER BY %s", into.SQL(), database.List(found.Columns, sortKey))
	var fields []arrow.Field
	if h.Schema, fields, err = s.types(ctx, found, bound); err != nil {
		return h, err
	}
	for i, field := range fields {
		if c := h.Schema[i]; len(c.Formats) > 0 || c.Decimal != "" || c.Thousands != "" {
			return h, extract.ErrNeeded // the schema was settled when the source was a file
		}
		h.Columns = append(h.Columns, s.heldColumn(field, found.Columns))
	}
	return h, nil
}

// Infer returns the schema that Hold would give a date that is free to choose its own, and counts its rows.
func (s InPlace) Infer(ctx context.Context, date period.Period) (schema.Schema, int64, error) {
	var found summary
	if _, err := s.pin(ctx, date, func(tx *database.Tx, from selection, _ *source.Pin) (err error) {
		found, err = s.summarize(tx, from.rows, from.columns)
		return err
	}); err != nil {
		return nil, 0, err
	}
	columns, _, err := s.types(ctx, found, nil)
	return columns, found.Rows, err
}

// sortKey puts integers before floats, as database.Row does.
func sortKey(c extract.Column) database.SQL {
	name := database.Name(c.Name)
	if _, _, decimal := c.Type.Decimal(); decimal || c.Type == schema.Float {
		return database.Build("typeof(%s) NOT IN ('null', 'integer'), %s", name, name)
	}
	return name
}

func (s InPlace) heldColumn(field arrow.Field, columns []extract.Column) extract.HeldColumn {
	i := slices.IndexFunc(columns, func(c extract.Column) bool { return schema.Fold(c.Name) == schema.Fold(field.Name) })
	if i < 0 { // only other dates have it
		return extract.HeldColumn{Field: field, Value: database.Raw("NULL")}
	}
	own := columns[i]
	decode, cast := own.Decoder(), !arrow.TypeEqual(own.Field().Type, field.Type)
	return extract.HeldColumn{Field: field, Value: database.Name(own.Name), Cast: cast, Read: func(cell database.Cell) (arrow.Array, error) {
		value := decode(cell)
		if !cast {
			return value, nil
		}
		defer value.Release()
		return typing.Cast(value, field.Type, s.calendar.Zone)
	}}
}

// summary adds what the values of the date column are, which tells its type if it is text.
type summary struct {
	extract.Summary
	dated int
	// widest is the family that holds them all, and Other if there are none.
	widest database.Family
	// finer says that one has digits beyond microseconds, which only text keeps.
	finer bool
}

func (s InPlace) summarize(tx *database.Tx, rows database.SQL, columns []database.Column) (found summary, err error) {
	found.dated = -1
	if s.settings.DateColumn != "" {
		found.dated, _ = schema.Find(database.Names(columns), s.settings.DateColumn) // selection has found it
	}
	if found.Summary, err = extract.Summarize(tx, rows, columns, func(row database.Row) {
		var cell database.Cell
		for range found.dated + 1 {
			cell, row = row.Next()
		}
		t, family := database.ParseISO(cell.Data)
		found.widest, found.finer = max(found.widest, family), found.finer || t.Nanosecond()%1000 != 0
	}); err != nil {
		return found, fmt.Errorf("reading the source: %w", err)
	}
	return found, nil
}

// types returns the schema and the fields that the rows are read with. Their
// columns alone decide that, so an extract without rows stands in for them.
func (s InPlace) types(ctx context.Context, found summary, bound schema.Schema) (schema.Schema, []arrow.Field, error) {
	columns := slices.Clone(found.Columns)
	if t, ok := extract.TimeType(found.widest); ok && !found.finer && columns[found.dated].Type == schema.Text {
		columns[found.dated].Type = t
	}
	open := func() (raw.Stream, error) { return s.stream(extract.Empty(columns)) }
	none, err := typing.Read(ctx, open, source.Request{Bound: bound}, s.typingOptions())
	if err != nil {
		return nil, nil, err
	}
	return none.Columns(), none.Schema().Fields(), none.Close()
}
