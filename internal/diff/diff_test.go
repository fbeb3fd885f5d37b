package diff_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/diff"
	"github.com/idemdata/idem/internal/fault"
)

var fields = map[string]arrow.Field{
	"id":      {Name: "id", Type: arrow.PrimitiveTypes.Int64},
	"idFloat": {Name: "id", Type: arrow.PrimitiveTypes.Float64},
	"idExact": {Name: "id", Type: &arrow.Decimal128Type{Precision: 12, Scale: 2}},
	"s":       {Name: "s", Type: arrow.BinaryTypes.String},
	"t":       {Name: "t", Type: arrow.BinaryTypes.String},
	"l":       {Name: "l", Type: arrow.ListOf(arrow.StructOf(arrow.Field{Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true}))},
}

// version streams JSON rows one to a batch, under the named fields.
func version(t *testing.T, names, rows string) batch.Reader {
	var chosen []arrow.Field
	for name := range strings.FieldsSeq(names) {
		f := fields[name]
		f.Nullable = true
		chosen = append(chosen, f)
	}
	schema := arrow.NewSchema(chosen, nil)
	if rows == "" {
		return batch.Of(schema)
	}
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+rows+"]"))
	if err != nil {
		t.Fatal(err)
	}
	var batches []arrow.RecordBatch
	for i := range b.NumRows() {
		batches = append(batches, b.NewSlice(i, i+1))
	}
	return batch.Of(schema, batches...)
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ name, oldColumns, old, newColumns, new, partitionBy, want string }{
		{"another order", "id s", `{"id":1,"s":"a"},{"id":2}`, "id s", `{"id":2},{"id":1,"s":"a"}`, "s", "{0 0 [] [] []}"},
		{"repeats count", "id", `{"id":1},{"id":1},{"id":1},{"id":2}`, "id", `{"id":1},{"id":2},{"id":2}`, "", "{1 2 [] [] []}"},
		{"a partition goes", "id s", `{"id":1,"s":"99"},{"id":2,"s":"99"},{"id":3,"s":"NY"}`, "id s", `{"id":3,"s":"NY"}`, "S", "{0 2 [] [s=99] []}"},
		{"folder names", "", "", "id s", `{"id":1,"s":"a/b"},{"id":1}`, "id s", "{2 0 [id=1/s=__HIVE_DEFAULT_PARTITION__ id=1/s=a%2Fb] [] []}"},
		{"null is not empty, but shares its folder", "s", `{}`, "s", `{"s":""}`, "s", "{1 1 [] [] []}"},
		{"emptied", "id s", `{"id":1,"s":"a"}`, "", "", "s", "{0 1 [] [s=a] []}"},
		{"nothing at all", "", "", "", "", "s", "{0 0 [] [] []}"},
		{"values do not run together", "s t", `{"s":"ab","t":"c"}`, "s t", `{"s":"a","t":"bc"}`, "", "{1 1 [] [] []}"},
		{"nested", "l", `{"l":[]},{"l":[{"b":true}]},{"l":[null]}`, "l", `{},{"l":[{"b":true}]},{"l":[{}]}`, "", "{2 2 [] [] []}"},
		{"columns come and go", "id s", `{"id":1,"s":"a"}`, "id t", `{"id":1,"t":"b"}`, "t", `{0 0 [t=b] [] [column "t" (text) is added column "s" (text) is removed]}`},
		{"none in common", "s", `{"s":"a"}`, "t", `{"t":"a"}`, "", `{1 1 [] [] [column "t" (text) is added column "s" (text) is removed]}`},
		{"int to float", "id", `{"id":30000000},{"id":4}`, "idFloat", `{"id":30000000},{"id":4.5}`, "", `{1 1 [] [] [column "id" changes from int to float]}`},
		{"int to decimal", "id", `{"id":100}`, "idExact", `{"id":"100.00"}`, "", `{0 0 [] [] [column "id" changes from int to decimal(12,2)]}`},
		{"columns move", "id s", `{"id":1,"s":"a"}`, "s id", `{"id":1,"s":"a"}`, "", "{0 0 [] [] [the columns are in another order]}"},
	} {
		report, err := diff.Compare(t.Context(), version(t, c.oldColumns, c.old), version(t, c.newColumns, c.new), strings.Fields(c.partitionBy))
		if got := fmt.Sprint(report); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v, want %s", c.name, got, err, c.want)
		}
	}
}

func TestEmptyListsStayListsInJSON(t *testing.T) {
	report, err := diff.Compare(t.Context(), version(t, "", ""), version(t, "id", `{"id":1}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(report)
	if want := `{"rows_added":1,"rows_removed":0,"partitions_added":[],"partitions_removed":[],"schema_changes":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

type failing struct {
	batch.Reader
	err error
}

func (f failing) Next() (arrow.RecordBatch, error) { return nil, f.err }

func TestErrorsOfEitherSideComeBack(t *testing.T) {
	moved := fault.Errorf(fault.Moved, "gone")
	for _, columns := range []string{"", "id"} {
		bad := failing{version(t, columns, ""), moved}
		for _, sides := range [][2]batch.Reader{{bad, version(t, "id", "")}, {version(t, "id", ""), bad}} {
			if _, err := diff.Compare(t.Context(), sides[0], sides[1], nil); !errors.Is(err, moved) {
				t.Errorf("got %v", err)
			}
		}
	}
}
