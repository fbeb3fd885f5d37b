package transform_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/pipeline"
)

var same = transform.Func{Run: func(_ context.Context, _ period.Period, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
	return rows, nil
}}

func goStep(run func(rows arrow.RecordBatch) (arrow.RecordBatch, error)) job {
	f := transform.Func{Run: func(_ context.Context, _ period.Period, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
		return run(rows)
	}}
	return job{steps: []pipeline.Step{{Go: "mine"}}, funcs: map[string]transform.Func{"mine": f}}
}

func returning(b arrow.RecordBatch) job {
	return goStep(func(arrow.RecordBatch) (arrow.RecordBatch, error) { return b, nil })
}

func TestGoStep(t *testing.T) {
	states := goStep(func(rows arrow.RecordBatch) (arrow.RecordBatch, error) {
		return array.NewRecordBatch(arrow.NewSchema(rows.Schema().Fields()[1:2], nil), rows.Columns()[1:2], rows.NumRows()), nil
	})
	states.expect(t, cut(tickets(t), 2), "NY | 99 | (null) | NY | NJ")
	if schema := states.expect(t, batch.Of(tickets(t).Schema()), ""); schema.NumFields() != 1 {
		t.Errorf("without rows the schema is %v", schema)
	}
}

func TestUnknownGoStep(t *testing.T) {
	_, err := transform.Compile([]pipeline.Step{{Go: "mask"}}, map[string]transform.Func{"b": same, "a": same})
	expectError(t, err, fault.Settings, `"mask"`, `["a" "b"]`)
	_, err = transform.Compile([]pipeline.Step{{Go: "a", SQL: "FROM input"}}, nil)
	expectError(t, err, fault.Settings, "exactly one")
}

func TestGoStepFailures(t *testing.T) {
	for want, j := range map[string]job{
		"function_test.go:": goStep(func(rows arrow.RecordBatch) (arrow.RecordBatch, error) {
			return rows.NewSlice(0, 2), nil // the last batch has one row
		}),
		"no good":  goStep(func(arrow.RecordBatch) (arrow.RecordBatch, error) { return nil, errors.New("no good") }),
		"no batch": returning(nil),
		`and then ("id" text)`: goStep(func(rows arrow.RecordBatch) (arrow.RecordBatch, error) {
			if rows.NumRows() == 1 {
				return record(t, `[]`, field("id", text)), nil
			}
			return rows, nil
		}),
		"duration":        returning(record(t, `[]`, field("d", arrow.ListOf(arrow.FixedWidthTypes.Duration_s)))),
		"name of its own": returning(record(t, `[]`, field("a", text), field("a", text))),
	} {
		// The failure passes through DuckDB on its way out.
		j.steps = append(j.steps, pipeline.Step{SQL: "FROM input"})
		_, _, err := j.try(t.Context(), cut(tickets(t), 2))
		expectError(t, err, fault.Data, `step 1 (go "mine")`, want)
	}
	_, _, err := goStep(func(arrow.RecordBatch) (arrow.RecordBatch, error) { return nil, os.ErrDeadlineExceeded }).try(t.Context(), cut(tickets(t), 2))
	expectError(t, err, fault.Transient, "timeout")
}

func TestGoResultsBecomePlain(t *testing.T) {
	dictionary := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}
	for _, c := range []struct {
		given, want arrow.DataType
		value       string
	}{
		{arrow.BinaryTypes.LargeString, text, `"a"`},
		{arrow.BinaryTypes.StringView, text, `"more than twelve bytes"`},
		{arrow.BinaryTypes.LargeBinary, arrow.BinaryTypes.Binary, `"/w=="`},
		{dictionary, text, `"a"`},
		{extensions.NewUUIDType(), text, `"f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f"`},
		{arrow.FixedWidthTypes.Date64, arrow.FixedWidthTypes.Date32, `"1969-12-31"`},
		{&arrow.Decimal64Type{Precision: 5, Scale: 2}, &arrow.Decimal128Type{Precision: 5, Scale: 2}, `"-1.25"`},
		{&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "Asia/Tokyo"}, arrow.FixedWidthTypes.Timestamp_us, `"2024-01-01T00:00:00Z"`},
		{arrow.LargeListOf(arrow.StructOf(field("s", dictionary))), arrow.ListOf(arrow.StructOf(field("s", text))), `[{"s":"a"},null]`},
		{arrow.MapOf(text, arrow.BinaryTypes.LargeString), arrow.MapOf(text, text), `[{"key":"k","value":"v"}]`},
	} {
		rows := `[{"v":` + c.value + `},{},{"v":` + c.value + `}]`
		want := record(t, rows, field("v", c.want)).NewSlice(1, 3)
		_, err := returning(record(t, rows, field("v", c.given)).NewSlice(1, 3)).each(t.Context(), cut(tickets(t), 5), func(got arrow.RecordBatch) {
			if !array.Equal(got.Column(0), want.Column(0)) {
				t.Errorf("%s: got %v, want %v", c.given, got, want)
			}
		})
		if err != nil {
			t.Errorf("%s: %v", c.given, err)
		}
	}
}
