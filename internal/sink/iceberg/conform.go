package iceberg

import (
	"cmp"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
)

// firstRows returns the first batch that has rows, or nil.
func firstRows(rows batch.Reader) (arrow.RecordBatch, error) {
	for b, err := range batch.All(rows) {
		if err != nil {
			return nil, err
		}
		if b.NumRows() > 0 {
			b.Retain()
			return b, nil
		}
	}
	return nil, nil
}

var _ sink.Fitter = (*Sink)(nil)

// Fit implements sink.Fitter.
func (s *Sink) Fit(ctx context.Context, date period.Period, rows batch.Reader) (batch.Reader, error) {
	st, err := s.loadWithoutEntry(ctx, date)
	if err != nil {
		return nil, err
	}
	if st.table == nil {
		return funcReader{schema: rows.Schema(), next: rows.Next}, nil
	}
	conformed, _, err := st.conform(rows)
	if conformed == nil {
		return batch.Of(arrow.NewSchema(nil, nil)), err
	}
	return conformed, nil
}

// conform returns the table as it would be with the rows' columns, and the rows as it would hold them.
// Without rows it returns neither: their types are then guesses, which must not shape the table.
func (st *dateState) conform(rows batch.Reader) (*conformer, *table.Table, error) {
	first, err := firstRows(rows)
	if first == nil {
		return nil, nil, err
	}
	conformed := &conformer{dateState: st, rows: rows, first: first, selection: ofDate}
	var t *table.Table
	columns, err := st.missingColumns(st.files, st.table, rows.Schema())
	if err == nil {
		t, err = st.evolve(st.files, st.table.NewTransaction(), columns)
	}
	if err == nil {
		err = conformed.mapColumns(t.Schema())
	}
	if err != nil {
		_ = conformed.Close()
		return nil, nil, err
	}
	return conformed, t, nil
}

// conformer gives a date's rows the table's columns, without changing a value, and digests them.
type conformer struct {
	dateState *dateState
	rows      batch.Reader
	first     arrow.RecordBatch // taken from rows already
	ended     bool
	// selection says whose rows these are. Those of other dates come from the table itself, and need no checks.
	selection selection

	schema *arrow.Schema
	// sources holds the place in rows of each of the table's columns, or -1.
	sources []int
	dates   dateRange
	digest  rowDigest
}

var _ batch.Reader = (*conformer)(nil)

// mapColumns sets the table's columns as the target, and finds each one's source among the rows' columns.
func (f *conformer) mapColumns(columns *iceberg.Schema) (err error) {
	if f.dates, err = f.dateState.dateRange(columns); err != nil {
		return err
	}
	if f.schema, err = table.SchemaToArrowSchema(columns, nil, false, false); err != nil {
		return err
	}
	names := batch.Names(f.rows.Schema())
	for _, field := range f.schema.Fields() {
		at, _ := schema.Find(names, field.Name)
		f.sources = append(f.sources, at)
	}
	return nil
}

func (f *conformer) Schema() *arrow.Schema { return f.schema }

func (f *conformer) Close() error {
	if f.first != nil {
		f.first.Release()
		f.first = nil
	}
	return nil
}

func (f *conformer) Next() (b arrow.RecordBatch, err error) {
	b, f.first = f.first, nil
	if b == nil {
		if !f.ended {
			b, err = firstRows(f.rows)
		}
		if b == nil {
			f.ended = true
			return nil, cmp.Or(err, io.EOF)
		}
	}
	defer b.Release()
	var columns []arrow.Array
	defer func() { batch.Release(columns) }()
	for i := range f.sources {
		column, err := f.column(b, i)
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
		if f.selection == ofOtherDates {
			continue
		}
		if err := f.check(f.schema.Field(i), column); err != nil {
			return nil, err
		}
	}
	conformed := array.NewRecordBatch(f.schema, columns, b.NumRows())
	f.digest.add(conformed)
	return conformed, nil
}

func (f *conformer) column(b arrow.RecordBatch, i int) (arrow.Array, error) {
	field, rows := f.schema.Field(i), int(b.NumRows())
	switch {
	case f.sources[i] >= 0:
	case field.Name == f.dates.field.Name:
		return f.dates.filled(field.Type, rows), nil
	default:
		return batch.Nulls(field.Type, rows), nil
	}
	column := b.Column(f.sources[i])
	if arrow.TypeEqual(column.DataType(), field.Type) && !arrow.IsNested(field.Type.ID()) {
		column.Retain()
		return column, nil
	}
	converted, err := cast(column, field.Type, f.dateState.calendar.Zone)
	if err != nil {
		return nil, fault.Errorf(fault.Data,
			"the column %q of %s cannot take the run's values: %w: cast them in a sql step, change the table's column, "+
				"or write to a new table",
			field.Name, f.dateState.place(), err)
	}
	return converted, nil
}

func (f *conformer) check(field arrow.Field, column arrow.Array) error {
	if field.Name != f.dates.field.Name {
		if !field.Nullable && column.NullN() > 0 {
			return fault.Errorf(fault.Data,
				"%s requires a value in the column %q, and a row has none: fill it in a sql step, or make the column optional",
				f.dateState.place(), field.Name)
		}
		return nil
	}
	for row := range column.Len() {
		if !f.dates.contains(column, row) {
			return fault.Errorf(fault.Data, "a row has %.60q in the column %q, which is outside %s, so no rerun would replace it: "+
				"keep only the date's rows, with source.date_column or a filter, "+
				"or name a new column as sink.date_column to have it filled",
				column.ValueStr(row), field.Name, f.dateState.date)
		}
	}
	return nil
}
