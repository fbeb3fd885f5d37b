package transform_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
)

// everyType returns rows with an id and a column of each type, drawn from its extreme values and null.
func everyType(t *testing.T, rows int) arrow.RecordBatch {
	numbers, times := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	point := arrow.StructOf(field("x", integer), field("in", arrow.StructOf(field("s", text), field("l", arrow.ListOf(text)))))
	decimal := func(precision, scale int32) arrow.DataType {
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	columns := []struct {
		t      arrow.DataType
		values string
	}{
		{text, `"";"a";"four";"five5";"twelve bytes";"thirteen byte";"東京\u0000 and a good deal more"`},
		{arrow.BinaryTypes.Binary, `"";"/w==";"AAECAwQFBgcICQoLDA0O/w=="`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 16}, `"AAECAwQFBgcICQoLDA0O/w==";"/wECAwQFBgcICQoLDA0OAA=="`},
		{times.Boolean, `true;false`},
		{arrow.Null, `null`},
		{numbers.Int8, `-128;127`}, {numbers.Int16, `-32768;7`}, {numbers.Int32, `-2147483648;7`}, {integer, `-9223372036854775808;9223372036854775807`},
		{numbers.Uint8, `255;0`}, {numbers.Uint16, `65535;1`}, {numbers.Uint32, `4294967295;1`}, {numbers.Uint64, `18446744073709551615;1`},
		{times.Float16, `1.5;-65504;0`}, {numbers.Float32, `0.1;"-Inf"`}, {float, `0.1;5e-324;"NaN";-0.0`},
		{decimal(4, 2), `"-99.99";"0.01"`}, {decimal(9, 0), `"-999999999"`}, {decimal(18, 18), `"-0.999999999999999999"`},
		{decimal(38, 1), `"-9999999999999999999999999999999999999.9";"1.0"`},
		{times.Date32, `"0001-01-01";"9999-12-31"`},
		{times.Time32s, `"23:59:59"`}, {times.Time32ms, `"23:59:59.999"`}, {times.Time64us, `"23:59:59.999999"`}, {times.Time64ns, `"23:59:59.999999999"`},
		{&arrow.TimestampType{Unit: arrow.Millisecond}, `"1969-12-31 23:59:59.999"`},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, `"2024-03-10 02:30:00.000001"`},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, `"1969-12-31 23:59:59.999999999"`},
		{times.Timestamp_s, `"2024-11-03 05:30:00Z"`}, {times.Timestamp_us, `"2024-11-03 06:30:00.000001Z"`}, {times.Timestamp_ns, `"1960-01-01 00:00:00.000001Z"`},
		{arrow.ListOf(arrow.ListOf(text)), `[];[[]];[null,["a value past twelve bytes",null],["b","c","d"]]`},
		{arrow.ListOf(arrow.Null), `[];[null,null]`},
		{arrow.FixedSizeListOf(2, times.Time32ms), `["01:00:00",null]`},
		{point, `{"x":1};{"in":{"s":"a value past twelve bytes","l":["a",null]}};{"in":{}}`},
		{arrow.ListOf(point), `[null,{"x":2,"in":{"l":[]}},{"x":3}];[]`},
		{arrow.MapOf(text, point), `[];[{"key":"k","value":{"x":1}},{"key":"a key past twelve bytes","value":null}]`},
	}
	random := rand.New(rand.NewPCG(1, 2))
	var fields []arrow.Field
	var arrays []arrow.Array
	add := func(f arrow.Field, value func(row int) string) {
		values := make([]string, rows)
		for row := range values {
			values[row] = value(row)
		}
		a, _, err := array.FromJSON(memory.DefaultAllocator, f.Type, strings.NewReader("["+strings.Join(values, ",")+"]"))
		if err != nil {
			t.Fatal(f, err)
		}
		fields, arrays = append(fields, f), append(arrays, a)
	}
	add(field("id", integer), func(row int) string { return fmt.Sprint(row) })
	for i, c := range columns {
		values, f := append(strings.Split(c.values, ";"), "null"), field(fmt.Sprint("c", i), c.t)
		if i == 0 {
			f.Metadata = arrow.MetadataFrom(map[string]string{batch.MeaningKey: batch.MeaningJSON})
		}
		add(f, func(int) string { return values[random.IntN(len(values))] })
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows))
}

func TestEveryTypeCrossesExactly(t *testing.T) {
	all := everyType(t, 4500)
	rows := lines(all)
	pick := func(keep func(id int) bool) (kept []string) {
		for id, row := range rows {
			if keep(id) {
				kept = append(kept, row)
			}
		}
		return kept
	}
	reversed := slices.Clone(rows)
	slices.Reverse(reversed)
	for _, c := range []struct {
		job
		want []string
	}{
		{sql("FROM input"), rows},
		{sql("FROM input ORDER BY id DESC"), reversed},
		{sql("FROM input WHERE id % 3 = 1"), pick(func(id int) bool { return id%3 == 1 })},
		{filter("id % 331 <> 5"), pick(func(id int) bool { return id%331 != 5 })},
		{filter("id % 7 IN (0, 2, 3)"), pick(func(id int) bool { return id%7 == 0 || id%7 == 2 || id%7 == 3 })},
		{filter("id IN (SELECT id * 2 FROM input)"), pick(func(id int) bool { return id%2 == 0 })},
	} {
		for _, size := range []int64{333, 4500} {
			var got []string
			schema, err := c.each(t.Context(), cut(all, size), func(b arrow.RecordBatch) { got = append(got, lines(b)...) })
			if err != nil || len(got) != len(c.want) {
				t.Fatalf("%v: %d rows, want %d: %v", c.steps, len(got), len(c.want), err)
			}
			for i := range got {
				if got[i] != c.want[i] {
					t.Fatalf("%v, row %d:\n got %s\nwant %s", c.steps, i, got[i], c.want[i])
				}
			}
			if !schema.Equal(all.Schema()) {
				t.Fatalf("%v changed the schema to %v", c.steps, schema)
			}
		}
	}
}

func TestDuckDBSeesTheValues(t *testing.T) {
	b := record(t, `[{"s":"twelve bytes","d":"-1.25","p":{"x":1},"at":"2024-01-01 00:00:00.001"},{"s":"thirteen byte"},{"s":"ab"}]`,
		field("s", text), field("d", &arrow.Decimal128Type{Precision: 5, Scale: 2}), field("p", arrow.StructOf(field("x", integer))),
		field("at", &arrow.TimestampType{Unit: arrow.Millisecond}))
	sql(`SELECT s IN ('twelve bytes', 'thirteen byte', 'ab'), d::VARCHAR, p.x, ("at" + INTERVAL 1 MICROSECOND) AS "at" FROM input`).
		expect(t, cut(b, 2), "true,-1.25,1,2024-01-01T00:00:00.001001 | true,(null),(null),(null) | true,(null),(null),(null)")
}

func TestDuckDBsOwnTypes(t *testing.T) {
	for expression, want := range map[string]string{
		`sum(9223372036854775807) FROM input`:          "decimal(38,0) 46116860184273879035",
		`'f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f'::UUID`: "text uuid f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f",
		`'{"a":1}'::JSON`:                              `text json {"a":1}`,
		`'b'::ENUM ('a', 'b')`:                         "text b",
		`'2024-01-01 01:02:03'::TIMESTAMP_S`:           "timestamp 2024-01-01T01:02:03",
		`[1, 2]::INT[2]`:                               "list<item: int32, nullable> [1,2]",
		`row(1, 'a')`:                                  `struct<v1: int32 nullable, v2: utf8 nullable> {"v1":1,"v2":"a"}`,
		`NULL`:                                         "int32 (null)",
		`[]`:                                           "list<item: int32, nullable> []",
	} {
		value, schema, err := sql("SELECT "+expression).try(t.Context(), cut(tickets(t), 5))
		if err != nil {
			t.Errorf("%s: %v", expression, err)
			continue
		}
		parts := slices.Concat([]string{string(batch.TypeOf(schema.Field(0).Type))}, schema.Field(0).Metadata.Values(), []string{value})
		if got := strings.Join(parts, " "); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestValuesThatDuckDBCannotHold(t *testing.T) {
	nanos := record(t, `[{"id":1,"v":"2024-01-01 00:00:00.000000001Z"}]`, field("id", integer), field("v", arrow.FixedWidthTypes.Timestamp_ns))
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field("id", integer), field("v", text)}, nil))
	builder.Field(0).(*array.Int64Builder).Append(1)
	builder.Field(1).(*array.StringBuilder).Append("caf\xe9")
	for want, b := range map[string]arrow.RecordBatch{"microseconds": nanos, "UTF-8": builder.NewRecordBatch()} {
		_, _, err := sql("FROM input").try(t.Context(), cut(b, 1))
		expectError(t, err, fault.Data, `column "v"`, want)
		// Columns that a query does not name stay out of DuckDB.
		sql("SELECT id FROM input").expect(t, cut(b, 1), "1")
		filter("id = 1").expect(t, cut(b, 1), lines(b)[0])
	}
}

func TestAwkwardColumnNames(t *testing.T) {
	b := record(t, `[{"id":1,"ID":2,"a \"b\"\n<é>":3,"x.y":4,"current_date":5}]`,
		field("id", integer), field("ID", integer), field("a \"b\"\n<é>", integer), field("x.y", integer), field("current_date", integer))
	filter(`ID_1 = 2`).expect(t, cut(b, 1), "1,2,3,4,5")
	sql("SELECT a.ID_1, a.\"a \"\"b\"\"\n<é>\", input.\"x.y\", input.current_date FROM input a, input").expect(t, cut(b, 1), "2,3,4,5")
}
