package check_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/check"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/pipeline"
)

var date = period.Calendar{Unit: period.Day, Zone: time.UTC}.At(time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC))

// tickets gives a scan only the columns that it asks for, and notes them.
func tickets(t *testing.T, scans *[][]string) check.Subject {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: `The "State"`, Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "fine", Type: &arrow.Decimal128Type{Precision: 5, Scale: 1}, Nullable: true},
		{Name: "day", Type: arrow.FixedWidthTypes.Date32, Nullable: true},
	}, nil)
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[
		{"id":1,"The \"State\"":"NY","fine":"50","day":"2024-03-01"},
		{"id":2,"The \"State\"":"東京","day":"2024-03-01"},
		{"id":2,"The \"State\"":"secret\u001b[2J\n","fine":"7.5","day":"2024-03-02"},
		{"id":4,"day":"2024-03-01"}]`))
	if err != nil {
		t.Fatal(err)
	}
	return check.Subject{Date: date, Rows: 4, Published: 10, Scan: func(names []string) (batch.Reader, error) {
		if scans != nil {
			*scans = append(*scans, names)
		}
		var fields []arrow.Field
		var columns []arrow.Array
		for i, f := range schema.Fields() {
			if names == nil || slices.Contains(names, f.Name) {
				fields, columns = append(fields, f), append(columns, b.Column(i))
			}
		}
		narrow := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, b.NumRows())
		return batch.Of(narrow.Schema(), narrow.NewSlice(0, 2), narrow.NewSlice(2, 4)), nil
	}}
}

func accepted(column string, values ...string) pipeline.Check {
	return pipeline.Check{AcceptedValues: map[string][]string{column: values}}
}

func TestEachCheck(t *testing.T) {
	for _, c := range []struct {
		check pipeline.Check
		want  string // empty if it passes
	}{
		{pipeline.Check{MinRows: new(int64(4))}, ""},
		{pipeline.Check{MinRows: new(int64(5))}, "has 4 rows, and needs at least 5"},
		{pipeline.Check{MaxShrink: "6"}, ""},
		{pipeline.Check{MaxShrink: "60%"}, ""},
		{pipeline.Check{MaxShrink: "59.9%"}, "6 fewer than the 10 published"},
		{pipeline.Check{NotNull: []string{"ID", "day"}}, ""},
		{pipeline.Check{NotNull: []string{"id", "fine"}}, `"fine" is null in 2 of 4 rows`},
		{pipeline.Check{Unique: []string{"id", "day"}}, ""},
		{pipeline.Check{Unique: []string{`The "State"`}}, ""},
		{pipeline.Check{Unique: []string{"id", "ID"}}, "2 of 4 rows share 1 value"},
		{pipeline.Check{Unique: []string{"fine"}}, "2 of 4 rows share 1 value"},
		{accepted("id", "1", "02", "4.0", "n/a"), ""},
		{accepted("id", "1", "1.5", "4"), "not accepted in 2 of 4"},
		{accepted("fine", "50", "7.50"), ""},
		{accepted("fine", "50", "7.46"), "not accepted in 1 of 4"},
		{accepted("fine"), "not accepted in 2 of 4"},
		{accepted("day", "2024-03-01", "2024-3-2"), ""},
		{accepted(`The "State"`, "ny", "東京", "it's; $x\x00"), "not accepted in 2 of 4"},
		{pipeline.Check{SQL: "FROM output WHERE id > 9;"}, ""},
		{pipeline.Check{SQL: "FROM input WHERE day <> $run_date -- strays"}, "returned 1 row"},
		{pipeline.Check{SQL: "SELECT *, a.day - $period_start AS gap FROM output a, output b"}, "returned 16 rows"},
		{pipeline.Check{SQL: "PIVOT output ON day"}, "returned 4 rows"},
	} {
		if err := check.Validate(t.Context(), []pipeline.Check{c.check}); err != nil {
			t.Errorf("%+v: %v", c.check, err)
		}
		warnings, err := check.Run(t.Context(), []pipeline.Check{c.check}, tickets(t, nil))
		if len(warnings) > 0 || (err == nil) != (c.want == "") || err != nil && (fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %q, %v, want %q", c.check, warnings, err, c.want)
		}
		c.check.Warn = true
		warnings, err = check.Run(t.Context(), []pipeline.Check{c.check}, tickets(t, nil))
		if err != nil || (len(warnings) == 0) != (c.want == "") || !strings.Contains(strings.Join(warnings, ""), c.want) {
			t.Errorf("%+v: got %q, %v, want %q", c.check, warnings, err, c.want)
		}
	}
}

func TestEveryFailureIsReportedWithRowsApart(t *testing.T) {
	checks := []pipeline.Check{{Unique: []string{"id"}}, {MinRows: new(int64(9)), Warn: true}, accepted(`The "State"`, "NY")}
	warnings, err := check.Run(t.Context(), checks, tickets(t, nil))
	const message = `2 checks failed, so nothing was published: mend the input, or change the check or give it warn: true
  check 1 (unique): 2 of 4 rows share 1 value of ["id"]
  check 3 (accepted_values): "The \"State\"" holds a value that is not accepted in 2 of 4 rows`
	const sample = `check 1 (unique):
  id  (rows)
  2   2

check 3 (accepted_values):
  The "State"        id  fine  day
  東京               2   NULL  2024-03-01
  "secret\x1b[2J\n"  2   7.5   2024-03-02`
	if len(warnings) != 1 || err == nil || err.Error() != message || fault.SampleOf(err) != sample {
		t.Errorf("got %q\n%v\n%s", warnings, err, fault.SampleOf(err))
	}
}

func TestAFailingQueryKeepsValuesOutOfItsError(t *testing.T) {
	for _, query := range []string{`FROM output WHERE id = 2 AND fine > 0 AND "The ""State"""::INT > 0`, `SELECT "The ""State"""::INT FROM output WHERE fine < 10`} {
		_, err := check.Run(t.Context(), []pipeline.Check{{SQL: query}}, tickets(t, nil))
		if fault.KindOf(err) != fault.Data || strings.Contains(err.Error(), "secret") || !strings.Contains(fault.SampleOf(err), "Could not convert") {
			t.Errorf("got %v\n%s", err, fault.SampleOf(err))
		}
	}
}

func TestOnlyTheNeededColumnsAreScanned(t *testing.T) {
	var scans [][]string
	if _, err := check.Run(t.Context(), []pipeline.Check{{MinRows: new(int64(1))}, {MaxShrink: "9"}}, tickets(t, &scans)); err != nil || scans != nil {
		t.Errorf("counts scanned %q: %v", scans, err)
	}
	_, err := check.Run(t.Context(), []pipeline.Check{{NotNull: []string{"day"}}}, tickets(t, &scans))
	if err != nil || len(scans) != 2 || !slices.Equal(scans[1], []string{"day"}) { // the first is for the schema
		t.Errorf("scanned %q: %v", scans, err)
	}
}

func TestOutputWithoutColumns(t *testing.T) {
	subject := check.Subject{Date: date, Published: -1, Scan: func([]string) (batch.Reader, error) { return batch.Of(arrow.NewSchema(nil, nil)), nil }}
	checks := []pipeline.Check{{NotNull: []string{"a"}}, {Unique: []string{"a"}}, accepted("a", "x"), {MaxShrink: "0"}, {SQL: "FROM output WHERE a > 1"}}
	if warnings, err := check.Run(t.Context(), checks, subject); err != nil || warnings != nil {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestWrongChecks(t *testing.T) {
	for want, c := range map[string]pipeline.Check{"exactly one": {}, "now()": {SQL: "SELECT now()"}, `no table "codes"`: {SQL: "FROM codes"}, "line 2": {SQL: "FROM output\nWHERE ) id"}} {
		if err := check.Validate(t.Context(), []pipeline.Check{c}); fault.KindOf(err) != fault.Settings || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, c := range []pipeline.Check{{Unique: []string{"nope"}, Warn: true}, {SQL: "SELECT nope FROM output"}} {
		if _, err := check.Run(t.Context(), []pipeline.Check{c}, tickets(t, nil)); fault.KindOf(err) != fault.Settings || !strings.Contains(err.Error(), `"nope"`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestScanErrorsComeBackIntact(t *testing.T) {
	subject, moved := tickets(t, nil), fault.Errorf(fault.Moved, "staging is gone")
	scan := subject.Scan
	subject.Scan = func(columns []string) (batch.Reader, error) {
		if columns != nil {
			return nil, moved
		}
		return scan(nil)
	}
	if _, err := check.Run(t.Context(), []pipeline.Check{{Unique: []string{"id"}, Warn: true}}, subject); !errors.Is(err, moved) || fault.KindOf(err) != fault.Moved {
		t.Errorf("got %v", err)
	}
}
