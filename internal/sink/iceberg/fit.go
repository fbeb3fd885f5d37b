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
	st, err := s.glimpse(ctx, date)
	if err != nil {
		return nil, err
	}
	if st.table == nil {
		return pulled{schema: rows.Schema(), next: rows.Next}, nil
	}
	fitted, _, err := st.fit(rows)
	if fitted == nil {
		return batch.Of(arrow.NewSchema(nil, nil)), err
	}
	return fitted, nil
}

// fit returns the table as it would be with the rows' columns, and the rows as it would hold them.
// Without rows it returns neither: their types are then guesses, which must not shape the table.
func (st *state) fit(rows batch.Reader) (*fitter, *table.Table, error) {
	first, err := firstRows(rows)
	if first == nil {
		return nil, nil, err
	}
	fitted := &fitter{state: st, rows: rows, first: first, side: inside}
	var t *table.Table
	columns, err := st.columnsFor(st.table, rows.Schema())
	if err == nil {
		t, err = st.reshape(st.table.NewTransaction(), columns)
	}
	if err == nil {
		err = fitted.aim(t.Schema())
	}
	if err != nil {
		_ = fitted.Close()
		return nil, nil, err
	}
	return fitted, t, nil
}

// fitter gives a date's rows the table's columns, without changing a value, and digests them.
type fitter struct {
	state *state
	rows  batch.Reader
	first arrow.RecordBatch // taken from rows already
	ended bool
	// side says whose rows these are. Those of other dates come from the table itself, and need no checks.
	side side

	schema *arrow.Schema
	// sources holds the place in rows of each of the table's columns, or -1.
	sources []int
	dates   span
	sum     rowSum
}

var _ batch.Reader = (*fitter)(nil)

// aim sets the table's columns as the target, and finds each one's source among the rows' columns.
func (f *fitter) aim(columns *iceberg.Schema) (err error) {
	if f.dates, err = f.state.span(columns); err != nil {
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

func (f *fitter) Schema() *arrow.Schema { return f.schema }

func (f *fitter) Close() error {
	if f.first != nil {
		f.first.Release()
		f.first = nil
	}
	return nil
}

func (f *fitter) Next() (b arrow.RecordBatch, err error) {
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
		if f.side == outside {
			continue
		}
		if err := f.check(f.schema.Field(i), column); err != nil {
			return nil, err
		}
	}
	fitted := array.NewRecordBatch(f.schema, columns, b.NumRows())
	f.sum.add(fitted)
	return fitted, nil
}

func (f *fitter) column(b arrow.RecordBatch, i int) (arrow.Array, error) {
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
	converted, err := cast(column, field.Type, f.state.calendar.Zone)
	if err != nil {
		return nil, fault.Errorf(fault.Data,
			"the column %q of %s cannot take the run's values: %w: cast them in a sql step, change the table's column, "+
				"or write to a new table",
			field.Name, f.state.place(), err)
	}
	return converted, nil
}

func (f *fitter) check(field arrow.Field, column arrow.Array) error {
	if field.Name != f.dates.field.Name {
		if !field.Nullable && column.NullN() > 0 {
			return fault.Errorf(fault.Data,
				"%s requires a value in the column %q, and a row has none: fill it in a sql step, or make the column optional",
				f.state.place(), field.Name)
		}
		return nil
	}
	for row := range column.Len() {
		if !f.dates.contains(column, row) {
			return fault.Errorf(fault.Data, "a row has %.60q in the column %q, which is outside %s, so no rerun would replace it: "+
				"keep only the date's rows, with source.date_column or a filter, or name a new column as sink.date_column to have it filled",
				column.ValueStr(row), field.Name, f.state.date)
		}
	}
	return nil
}
