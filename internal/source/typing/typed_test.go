package typing

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

var (
	int32s, int64s, uint64s = arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Uint64
	float32s, float64s      = arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64
	utf8s, dates            = arrow.BinaryTypes.String, arrow.FixedWidthTypes.Date32
	nanos, millis           = &arrow.TimestampType{Unit: arrow.Nanosecond}, &arrow.TimestampType{Unit: arrow.Millisecond}
	cents                   = &arrow.Decimal128Type{Precision: 9, Scale: 2}
)

func TestTypedColumnsPassThrough(t *testing.T) {
	id := typed("id", utf8s, `["007", ""]`)
	id.Meaning = batch.MeaningUUID
	in := of(id, typed("n", int32s, `[null, 1]`), typed("list", arrow.ListOf(int32s), `[[1], null]`), typed("digits", utf8s, `["1", "NA"]`),
		typed("none", float32s, `[null, null]`), typed("untyped", arrow.Null, `[null, null]`))
	in.source.NullValues = []string{"NA"}
	out := in.read(t)
	out.has(t, "id", "text", "007|")
	out.has(t, "n", "int32", "∅|1")
	out.has(t, "list", "list<item: int32, nullable>", "[1]|∅")
	out.has(t, "digits", "text", "1|NA")
	out.has(t, "none", "float32", "∅|∅")
	out.has(t, "untyped", "text", "∅|∅")
	if meaning, _ := out.arrow.Field(0).Metadata.GetValue(batch.MeaningKey); meaning != batch.MeaningUUID {
		t.Errorf("the meaning is %q", meaning)
	}
}

func TestTypedColumnsWidenAcrossFiles(t *testing.T) {
	elements := arrow.ListOfField(arrow.Field{Name: "element", Type: int32s})
	for _, c := range []struct {
		a, b   raw.Column
		want   schema.Type
		values string
	}{
		{typed("v", int32s, `[1]`), typed("v", int64s, `[5000000000]`), "int", "1|5000000000"},
		{typed("v", int64s, `[-1]`), typed("v", uint64s, `[18446744073709551615]`), "decimal(20,0)", "-1|18446744073709551615"},
		{typed("v", int64s, `[1]`), typed("v", float32s, `[0.5]`), "float", "1|0.5"},
		{typed("v", int64s, `[9007199254740992]`), typed("v", float64s, `[0.5]`), "float", "9.007199254740992e+15|0.5"},
		{typed("v", int64s, `[9007199254740993]`), typed("v", float64s, `[0.5]`), "text", "9007199254740993|0.5"},
		{typed("v", int32s, `[1]`), typed("v", cents, `["-0.05"]`), "decimal(12,2)", "1.00|-0.05"},
		{typed("v", millis, `[1]`), typed("v", nanos, `[1]`), "timestamp[ns]", "1970-01-01T00:00:00.001|1970-01-01T00:00:00.000000001"},
		{typed("v", dates, `[1]`), typed("v", millis, `[1]`), "timestamp[ms]", "1970-01-02T00:00:00|1970-01-01T00:00:00.001"},
		{typed("v", int32s, `[1]`), typed("v", utf8s, `["a"]`), "text", "1|a"},
		{typed("v", int32s, `[1]`), typed("v", utf8s, `["2"]`), "text", "1|2"},
		{typed("v", utf8s, `[null]`), typed("v", int32s, `[1]`), "int32", "∅|1"},
		{typed("v", int32s, `[1]`), untyped("v", "2.5"), "float", "1|2.5"},
		{typed("v", elements, `[[1]]`), typed("v", arrow.ListOf(int32s), `[[null]]`), "list<item: int32, nullable>", "[1]|[null]"},
	} {
		t.Run(c.values, func(t *testing.T) {
			input{files: []file{{columns: []raw.Column{c.a}}, {columns: []raw.Column{c.b}}}}.read(t).has(t, "v", c.want, c.values)
		})
	}
	clash := input{files: []file{{columns: []raw.Column{typed("v", elements, `[[1]]`)}}, {columns: []raw.Column{typed("v", int32s, `[1]`)}}}}
	clash.read(t).fails(t, fault.Data, `"v"`, "list<element: int32>", "int32")
}

func TestTypedColumnsConvertExactlyOrNotAtAll(t *testing.T) {
	for _, c := range []struct {
		from raw.Column
		to   schema.Type
		want string // of the first value; the second is refused
	}{
		{typed("v", float64s, `[4, 4.5]`), "int", "4"},
		{typed("v", int64s, `[4, 9007199254740993]`), "float", "4"},
		{typed("v", uint64s, `[4, 18446744073709551615]`), "int", "4"},
		{typed("v", int64s, `[4, 5000000000]`), "int32", "4"},
		{typed("v", int64s, `[4, -1]`), "uint64", "4"},
		{typed("v", float64s, `[0.5, 0.1]`), "float32", "0.5"},
		{typed("v", float64s, `[0.1, 0.001]`), "decimal(9,2)", "0.10"},
		{typed("v", cents, `["4.00", "4.01"]`), "int", "4"},
		{typed("v", nanos, `[1000, 1001]`), "timestamp", "1970-01-01T00:00:00.000001"},
		{typed("v", millis, `[86400000, 1]`), "date", "1970-01-02"},
		{typed("v", millis, `[1, 99999999999999]`), "timestamp[ns]", "1970-01-01T00:00:00.001"},
		{typed("v", int32s, `[20240301, 5]`), "date", "2024-03-01"},
		{typed("v", utf8s, `["5", "x"]`), "int", "5"},
		{typed("v", arrow.BinaryTypes.Binary, `["YQ==", "/w=="]`), "text", "a"},
		{untyped("v", "5", "5000000000"), "int32", "5"},
	} {
		t.Run(c.from.Values.String(), func(t *testing.T) {
			bound, declared := of(c.from), of(c.from)
			bound.bound, declared.source = schema.Schema{{Name: "v", Type: c.to}}, declaring("v", string(c.to))
			for _, in := range []input{bound, declared}[:pick(batch.ArrowType(c.to) == nil, 1, 2)] {
				in.read(t).fails(t, fault.Data, "line 3", `column "v"`)
				in.source.BadRows.Max = "1"
				in.read(t).has(t, "v", c.to, c.want)
			}
		})
	}
	in := of(typed("v", arrow.StructOf(arrow.Field{Name: "a", Type: int32s}), `[{"a": 1}]`))
	in.source = declaring("v", "text")
	in.read(t).has(t, "v", "text", `{"a":1}`)
}

func TestTypeNamesAreReadBack(t *testing.T) {
	sorted := arrow.MapOf(utf8s, arrow.ListOf(cents))
	sorted.KeysSorted = true
	sorted.SetItemNullable(false)
	for _, want := range []arrow.DataType{
		int32s, int64s, nanos, cents, sorted, arrow.FixedWidthTypes.Timestamp_s, arrow.FixedWidthTypes.Time64us, arrow.MapOf(int32s, nanos),
		&arrow.FixedSizeBinaryType{ByteWidth: 16}, &arrow.Decimal256Type{Precision: 50, Scale: 2}, arrow.FixedSizeListOf(3, float32s),
		arrow.StructOf(arrow.Field{Name: "a b", Type: arrow.ListOfNonNullable(dates), Nullable: true}, arrow.Field{Name: "c", Type: arrow.StructOf()}),
	} {
		if got := arrowTypeOf(batch.TypeOf(want)); got == nil || !arrow.TypeEqual(got, want) {
			t.Errorf("%s came back as %v", want, got)
		}
	}
	for _, name := range []schema.Type{"", "list<", "struct<a", "map<,>", "wat"} {
		if got := arrowTypeOf(name); got != nil {
			t.Errorf("%q is read as %s", name, got)
		}
	}
}
