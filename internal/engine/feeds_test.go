package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	ownparquet "github.com/idemdata/idem/internal/parquet"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

// feed returns a pipeline that reads a path with some settings, and has further keys.
func feed(path, settings string, keys ...string) string {
	return fmt.Sprintf("source: {path: '%s', %s}\nsink: {path: 'out/{run_id}'}\n%s", path, settings, strings.Join(keys, "\n"))
}

func (p *fixture) quietly(date, want string) {
	p.Helper()
	if report := p.publish(date); len(report.Warnings) > 0 {
		p.Fatalf("%s warns: %q", date, report.Warnings)
	}
	p.holds(date, want)
}

func (p *fixture) hasColumns(date, want string) {
	p.Helper()
	r, err := p.job.sink.Scan(p.Context(), p.date(date), ledger.Published, nil)
	p.must(err)
	defer r.Close()
	var columns []string
	for _, field := range r.Schema().Fields() {
		columns = append(columns, fmt.Sprintf("%s %s", field.Name, batch.TypeOf(field.Type)))
	}
	if got := strings.Join(columns, ", "); got != want {
		p.Fatalf("%s has the columns %q, want %q", date, got, want)
	}
}

// offers returns the lines for columns that a message gives between backticks.
func offers(message string) (lines []string) {
	for _, m := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(message, -1) {
		lines = append(lines, m[1])
	}
	return lines
}

func TestAliasesCoverTheOldDatesAndTheNew(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "id,Country/Region | 1,X")
	p.write(d2+".csv", "id,Country_Region | 2,Y")
	p.publish(d1)
	_, err := p.attempt(request(d2))
	p.wantError(err, fault.Data, "aliases")
	p.define(feed("{date}.csv", "columns: {"+strings.Replace(offers(err.Error())[0], "NEW NAME", "country_region", 1)+"}"))
	p.quietly(d2, "2,Y")
	p.hasColumns(d2, "id int, Country/Region text")

	p.define(feed("in.jsonl", "date_column: day, columns: {day: {aliases: [d]}, n: {type: float, aliases: [m, k]}}"))
	p.write("in.jsonl", `{"d":"`+d1+`","m":1} | {"day":"`+d1+`","n":2} | {"day":"`+d1+`","k":3,"n":3} | {"d":"`+d1+`"} | {"d":"`+d2+`"}`)
	p.quietly(d1, d1+",(null) | "+d1+",1 | "+d1+",2 | "+d1+",3")
	p.write("in.jsonl", `{"d":"`+d1+`","m":1,"n":2}`)
	p.fails(d1, fault.Data, "line 1", "different values", "declare both columns optional")
	p.define(feed("in.jsonl", "columns: {m: {optional: true}, n: {optional: true}}", "transform: [{sql: 'SELECT coalesce(n, m) FROM input'}]"))
	p.quietly(d1, "2")
}

func TestAnOptionalColumnIsNullWhereItIsAbsent(t *testing.T) {
	const step = "transform: [{sql: 'SELECT id, fee * 2 AS fee FROM input'}]"
	for name, days := range map[string][2]string{"{date}.jsonl": {`{"id":1}`, `{"id":2,"fee":1.5}`}, "{date}.csv": {"id | 1", "fee,id | 1.5,2"}} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, feed(name, "columns: {fee: float}", step))
			p.write(p.date(d1).Expand(name), days[0])
			p.write(p.date(d2).Expand(name), days[1])
			p.fails(d1, fault.Settings, "optional: true")
			p.define(feed(name, "columns: {fee: {type: float, optional: true}}", step))
			p.quietly(d1, "1,(null)")
			p.quietly(d2, "2,3")
		})
	}
}

func TestADroppedColumnIsOfferedOptional(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "id,n | 1,5")
	p.write(d2+".csv", "id | 2")
	p.publish(d1)
	_, err := p.attempt(request(d2))
	p.wantError(err, fault.Data, "optional")
	p.define(feed("{date}.csv", "columns: {"+offers(err.Error())[1]+"}"))
	p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d2), wire.Guards{}))
	p.quietly(d2, "2,(null)")
	p.hasColumns(d2, "id int, n int")
}

func TestAColumnsTimezoneDecidesItsInstantAndDate(t *testing.T) {
	const zone = "timezone: America/New_York"
	p := newProject(t, feed("in.csv", "date_column: at, columns: {at: {timezone: UTC}, seen: {type: timestamptz, timezone: Asia/Tokyo}}", zone))
	p.write("in.csv", "at,seen | "+d2+" 02:00,"+d2+" 09:00 | "+d2+" 05:00,"+d2+" 09:00")
	p.quietly(d1, d2+"T02:00:00Z,"+d2+"T00:00:00Z")
}

func TestFileColumnLetsSQLPickTheLatestFile(t *testing.T) {
	for _, dateColumn := range []string{"", "date_column: day"} {
		t.Run(dateColumn, func(t *testing.T) {
			p := newProject(t, feed("in/x*.csv", "file_column: file, "+dateColumn,
				"transform: [{sql: 'SELECT * EXCLUDE (day) FROM input QUALIFY file = max(file) OVER ()'}]"))
			p.write("in/x.csv", "n,day | 1,"+d1)
			p.write("in/x_v2.csv", "n,day | 2,"+d1)
			p.quietly(d1, "2,in/x_v2.csv")
			p.must(os.Rename(p.path("in/x_v2.csv"), p.path("in/x_v3.csv")))
			p.is(d1, InputChanged)
			p.write("in/x.csv", "n,day,File | 1,"+d1+",a")
			p.fails(d1, fault.Data, "another name")
		})
	}
}

func TestQuotedEmptyIsTextOnlyInTextColumns(t *testing.T) {
	for _, dateColumn := range []string{"", "date_column: day"} {
		t.Run(dateColumn, func(t *testing.T) {
			p := newProject(t, feed("in.csv", "quoted_empty: text, "+dateColumn))
			p.write("in.csv", `day,note,n,blank | `+d1+`,"","","" | `+d1+`,,5,"" | `+d1+`,x,6,`)
			p.quietly(d1, d1+",(null),5, | "+d1+",,(null), | "+d1+",x,6,(null)")
		})
	}
}

func TestQuotedEmptyGivesAColumnNoType(t *testing.T) {
	p := newProject(t, feed("{date}.csv", "quoted_empty: text", "transform: [{sql: 'SELECT max(fee), min(note) FROM input'}]"))
	p.write(d1+".csv", `fee,note | "",""`)
	p.write(d2+".csv", `fee,note | "9.5",a | "10.25",b | "",c`)
	p.publish(d1)
	p.publish(d2)
	p.holds(d2, "10.25,a")
	p.is(d1, DefinitionChanged)
	p.quietly(d1, "(null),")
}

func TestPythonsNaNOutsideNumbersOffersNullValues(t *testing.T) {
	for _, dateColumn := range []string{"", "date_column: day, "} {
		t.Run(dateColumn, func(t *testing.T) {
			const step = "transform: [{sql: 'SELECT * EXCLUDE (day) FROM input'}]"
			p := newProject(t, feed("{date}.jsonl", dateColumn, step))
			p.write(d1+".jsonl", `{"day":"`+d1+`","t":"a","d":"`+d1+`","b":true,"n":1} | {"day":"`+d1+`","t":"b","d":NaN,"b":NaN,"n":2}`)
			p.write(d2+".jsonl", `{"day":"`+d2+`","t":NaN,"n":3}`)
			p.write(d3+".jsonl", `{"day":"`+d3+`","t":"c","n":NaN}`)
			p.warns(p.publish(d1), `"d" holds NaN`, `"b" holds NaN`)
			p.warns(p.publish(d2), `"t" holds NaN`, "`null_values: [NaN]`")
			p.fails(d3, fault.Data, "`null_values: [NaN]`")
			p.define(feed("{date}.jsonl", dateColumn+"null_values: [NaN], columns: {n: int}", step))
			p.quietly(d1, "a,"+d1+",true,1 | b,(null),(null),2")
			p.hasColumns(d1, "t text, d date, b bool, n int")
			p.quietly(d2, "(null),(null),(null),3")
			p.quietly(d3, "c,(null),(null),(null)")
		})
	}
}

func TestNullWordsThatFailARunAreOfferedNullValues(t *testing.T) {
	for _, columns := range []string{"", "columns: {v: int}, "} {
		t.Run(columns, func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", columns+"null_values: ['-']"))
			p.write(d1+".csv", "v | 1")
			p.write(d2+".csv", "v | n/a | - | 4")
			p.publish(d1)
			_, err := p.attempt(request(d2))
			p.wantError(err, fault.Data, "null_values")
			p.define(feed("{date}.csv", columns+offers(err.Error())[0]))
			p.quietly(d2, "(null) | (null) | 4")
		})
	}
}

func TestAKeyThatGoesAsAnotherComesWarns(t *testing.T) {
	for i, want := range []string{"2", "(null)"} {
		t.Run(want, func(t *testing.T) {
			const allow, step = "allow_new_columns: true", "transform: [{sql: 'SELECT max(amt) FROM input'}]"
			p := newProject(t, feed("{date}.jsonl", allow, step))
			p.write(d1+".jsonl", `{"id":1,"amt":5}`)
			p.write(d2+".jsonl", `{"amount":2}`)
			p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d2), wire.Guards{}))
			p.quietly(d1, "5")
			lines := offers(strings.Join(p.publish(d2).Warnings, " "))
			if len(lines) != 2 {
				t.Fatalf("it offers %q", lines)
			}
			p.define(feed("{date}.jsonl", allow+", columns: {"+lines[i]+"}", step))
			p.quietly(d2, want)
		})
	}
}

func TestDatesWithAFewWordsWarn(t *testing.T) {
	p := newProject(t, feed("in.csv", ""))
	p.write("in.csv", numbered("due", "2024-03-%02d", 20)+" | soon")
	p.warns(p.publish(d1), `"due" is read as text, because 1 of its first values are no dates`)
}

func TestJSONAsPythonWritesIt(t *testing.T) {
	for _, dateColumn := range []string{"", "date_column: d"} {
		t.Run(dateColumn, func(t *testing.T) {
			p := newProject(t, feed("in.jsonl", dateColumn, "transform: [{sql: 'SELECT * EXCLUDE (d) FROM input'}]"))
			day := `{"d":"` + d1 + `",`
			p.write("in.jsonl", day+`"o":{"a":1},"t":"NaN: \\ud83d \ud83d\ude00","n":NaN} | `+day+`"n":-Infinity}`)
			p.quietly(d1, `(null),(null),-Inf | {"a":1},NaN: \ud83d 😀,NaN`)
			p.hasColumns(d1, "o text, t text, n float")
			p.write("in.jsonl", day+`"o":[NaN,"\ude00"],"t":"cut \ud83d\u0041","n":1.5}`)
			p.warns(p.publish(d1), "in.jsonl: some strings hold half of a surrogate pair", "read as null")
			p.holds(d1, `[null,"\ufffd"],cut `+"\uFFFDA,1.5")
		})
	}
}

func TestTheManualsRecipeUnpacksALargeWrapper(t *testing.T) {
	manual, err := os.ReadFile("../../docs/inputs.md")
	if err != nil {
		t.Fatal(err)
	}
	recipe := regexp.MustCompile("(?s)A wrapper such as.*?`(SELECT [^`]+)`").FindSubmatch(manual)[1]
	p := newProject(t, feed("in.json", "", fmt.Sprintf("transform: [{sql: %q}]", recipe)))
	p.write("in.json", numbered(`{"data":[{"id":0}`, `,{"id":%d,"note":"some words to make it long"}`, 20_000)+"]}")
	if got := p.publish(d1).RowsWritten; got != 20_001 {
		t.Errorf("got %d rows", got)
	}
}

func TestDoubtfulReadingsWarnWithLinesThatWork(t *testing.T) {
	for values, wants := range map[string][]string{
		"24/03/01 | 24/03/15": {"2001-03-24 | 2015-03-24", "2024-03-01 | 2024-03-15", "24/03/01 | 24/03/15"},
		"12.25.10":            {"2010-12-25", "12.25.10"},
		"4711-01-02":          {"4711-01-02", "4711-01-02"},
	} {
		t.Run(strings.ReplaceAll(values, "/", "_"), func(t *testing.T) {
			p := newProject(t, feed("in.csv", ""))
			p.write("in.csv", "v | "+values)
			lines := offers(strings.Join(p.publish(d1).Warnings, " "))
			if p.holds(d1, wants[0]); len(lines) != len(wants) {
				t.Fatalf("it offers %q", lines)
			}
			p.warns(p.publish(d2), lines[0])
			for i, line := range lines {
				p.define(feed("in.csv", "columns: {"+line+"}"))
				p.quietly(fmt.Sprint("2024-03-1", i), wants[i])
			}
		})
	}
}

func TestCodesThatAreNearlyNumbersWarn(t *testing.T) {
	p := newProject(t, feed("in.csv", ""))
	p.write("in.csv", "price,day,zip,at | 1.50,25/03/99,07030,3/25/24 | 2.5,26/03/99,10001,3/1/24 | 1.50,,,")
	if warnings := p.publish(d1).Warnings; len(warnings) > 0 {
		t.Errorf("plain columns warn: %q", warnings)
	}
	p.write("in.csv", "version,n | 1.1,1 | 1.10,2 | 2,3 | 3,<5")
	p.warns(p.publish(d1), `"version" is read as float`, `"n" is read as text, because 1 of its first values`)
	p.define(feed("in.csv", "columns: {version: text, n: text}"))
	p.quietly(d1, "1.1,1 | 1.10,2 | 2,3 | 3,<5")
	p.define(feed("in.csv", ""))
	p.write("in.csv", numbered("n", "%d", 3000)+" | x")
	p.warns(p.publish(d1), `"n" is read as text`)
}

func TestTheAdviceToWidenKeepsEveryDatesValues(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "v | 9007199254740993")
	p.write(d2+".csv", "v | 2.5")
	p.publish(d1)
	_, err := p.attempt(request(d2))
	p.wantError(err, fault.Data, "\n  columns:")
	p.define("sink: {path: 'out/{run_id}'}\ntransform: [{sql: 'SELECT v::VARCHAR FROM input'}]\nsource:\n  path: '{date}.csv'" +
		err.Error()[strings.Index(err.Error(), "\n  columns:"):])
	p.quietly(d1, "9007199254740993.000000000")
	p.quietly(d2, "2.500000000")
}

func TestPartitionColumnsOfIdemsOutputKeepTheirTypes(t *testing.T) {
	up := newProject(t, "source: {path: in.csv, columns: {code: text, flag: text, price: 'decimal(5,2)'}}\n"+
		"transform: [{sql: 'SELECT *, 7::INT AS n FROM input'}]\nsink: {path: 'a/dt={date}', partition_by: [code, flag, price, n]}")
	up.write("in.csv", "code,flag,price,v | 1.10,true,2.25,1 | 1.1,,3,2")
	up.publish(d1)
	for path, settings := range map[string]string{"a/dt={date}/": "", "a/dt={date}/**/*.parquet": "", "a": "date_column: dt"} {
		down := &fixture{T: t, dir: t.TempDir()}
		down.define(feed(up.path(path), settings, "transform: [{sql: 'SELECT code, flag, price, n FROM input'}]"))
		down.quietly(d1, "1.1,(null),3,7 | 1.10,true,2.25,7")
		down.hasColumns(d1, "code text, flag text, price decimal(5,2), n int32")
	}
}

func TestAFolderWithALeadingZeroFollowsOneWithout(t *testing.T) {
	p := newProject(t, feed("in/{date}/", ""))
	p.write("in/"+d1+"/hour=10/a.csv", "id | 1")
	p.write("in/"+d2+"/hour=09/a.csv", "id | 2")
	p.quietly(d1, "1,10")
	p.warns(p.publish(d2), "leading zeros")
	p.holds(d2, "2,9")
	p.define(feed("in/{date}/", "columns: {hour: int}"))
	p.is(d2, OK)
	p.write("in/"+d3+"/hour=08/a.csv", "id | 3")
	p.quietly(d3, "3,8")
	p.define(feed("in/{date}/", "columns: {hour: text}"))
	p.quietly(d2, "2,09")
}

// writeINT96 writes a file with one timestamp, t, and with pairs of keys and values in its footer.
func (p *fixture) writeINT96(name string, t time.Time, footer ...string) {
	p.Helper()
	root, err := parquetschema.NewGroupNode("schema", parquet.Repetitions.Required,
		parquetschema.FieldList{parquetschema.NewInt96Node("t", parquet.Repetitions.Required, -1)}, -1)
	p.must(err)
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, root)
	for ; len(footer) > 0; footer = footer[2:] {
		p.must(w.AppendKeyValueMetadata(footer[0], footer[1]))
	}
	group, err := w.AppendRowGroupChecked()
	p.must(err)
	column, err := group.NextColumn()
	p.must(err)
	var value parquet.Int96
	midnight := t.Truncate(24 * time.Hour)
	binary.LittleEndian.PutUint64(value[:], uint64(t.Sub(midnight)))
	binary.LittleEndian.PutUint32(value[8:], uint32(midnight.Unix()/86400+2440588))
	_, err = column.(*file.Int96ColumnChunkWriter).WriteBatch([]parquet.Int96{value}, nil, nil)
	p.must(err)
	p.must(w.Close())
	p.must(os.WriteFile(p.path(name), out.Bytes(), 0o644))
}

func TestSparksINT96IsAnInstant(t *testing.T) {
	const zone, version = "timezone: America/New_York", "org.apache.spark.version"
	instant := time.Date(2024, 3, 2, 2, 0, 0, 0, time.UTC)
	p := newProject(t, perDate)
	p.writeINT96("spark.parquet", instant, version, "3.5.1")
	p.writeINT96("other.parquet", instant)
	for _, definition := range []string{
		feed("spark.parquet", "date_column: t", zone), feed("spark.parquet", "", zone),
		feed("spark.parquet", "date_column: t, columns: {t: timestamptz}", zone), feed("other.parquet", "date_column: t, columns: {t: {timezone: UTC}}", zone),
	} {
		p.define(definition)
		p.quietly(d1, d2+"T02:00:00Z")
		p.hasColumns(d1, "t timestamptz")
	}
	p.define(feed("other.parquet", "date_column: t", zone))
	p.warns(p.publish(d2), "timezone: UTC")
	p.define(feed("spark.parquet", "date_column: t"))
	p.warns(p.publish(d2), "was timestamptz")
	p.holds(d2, d2+"T02:00:00")
	p.hasColumns(d2, "t timestamp")
}

func TestOldDatesInSparksLegacyCalendarWarn(t *testing.T) {
	const version = "org.apache.spark.version"
	p := newProject(t, feed("in.parquet", ""))
	for _, c := range []struct {
		year, warnings int
		footer         []string
	}{
		{1500, 1, []string{version, "3.5.1", "org.apache.spark.legacyINT96", ""}},
		{1500, 1, []string{version, "2.4.8"}},
		{1950, 0, []string{version, "2.4.8"}},
		{1500, 0, []string{version, "3.5.1"}},
	} {
		p.writeINT96("in.parquet", time.Date(c.year, 1, 1, 0, 0, 0, 0, time.UTC), c.footer...)
		if warnings := p.publish(d1).Warnings; len(warnings) != c.warnings {
			t.Errorf("%+v: the warnings are %q", c, warnings)
		}
	}
}

// writeParquet writes a file with the column v, whose values are given as a JSON array.
func (p *fixture) writeParquet(name string, t arrow.DataType, values string) {
	p.Helper()
	column, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(values))
	p.must(err)
	rows := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{nullable("v", t)}, nil), []arrow.Array{column}, int64(column.Len()))
	p.write(name, "")
	_, err = ownparquet.Write(p.Context(), batch.Of(rows.Schema(), rows), nil, oneFile(p.path(name)))
	p.must(err)
}

type oneFile string

func (f oneFile) Create(context.Context, string) (io.WriteCloser, error) { return os.Create(string(f)) }

func nullable(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func TestFieldsFollowTheRulesForColumns(t *testing.T) {
	const asText = "transform: [{sql: 'SELECT v::VARCHAR FROM input'}]"
	small, large := arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int64
	a, b, c := nullable("a", small), nullable("b", large), nullable("c", large)
	deep := func(fields ...arrow.Field) arrow.DataType {
		return arrow.MapOf(arrow.BinaryTypes.String, arrow.ListOf(arrow.StructOf(fields...)))
	}
	row := func(items string) string { return `[{"key":"k","value":[` + items + `]}]` }
	p := newProject(t, feed("{date}/", "bad_rows: {max: 1}", asText))
	p.writeParquet(d1+"/1.parquet", deep(a, b), "["+row(`{"a":1,"b":2}`)+"]")
	p.writeParquet(d2+"/1.parquet", deep(b, nullable("A", large)), "[null,"+row(`{"A":1},{"A":300}`)+","+row(`null,{"A":3,"b":4}`)+"]")
	p.quietly(d1, "{k=[{'a': 1, 'b': 2}]}")
	p.warns(p.publish(d2), "1 of 3 rows")
	p.holds(d2, "(null) | {k=[NULL, {'a': 3, 'b': 4}]}")

	p.writeParquet(d2+"/1.parquet", deep(c, b), "["+row(`{"b":4,"c":5}`)+"]")
	p.fails(d2, fault.Data, `"v.value.c"`, "set allow_new_columns: true")
	p.define(feed("{date}/", "allow_new_columns: true", asText))
	p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d2), wire.Guards{}))
	p.quietly(d1, "{k=[{'a': 1, 'b': 2, 'c': NULL}]}")
	p.quietly(d2, "{k=[{'a': NULL, 'b': 4, 'c': 5}]}")
	p.is(d1, OK)

	p.define(feed(d1+"/", "", asText))
	p.writeParquet(d1+"/2.parquet", deep(b, nullable("a", large)), "["+row(`{"a":300,"b":4}`)+"]")
	p.quietly(d1, "{k=[{'a': 1, 'b': 2}]} | {k=[{'a': 300, 'b': 4}]}")
}

func TestANewFieldReachesTheOutputOfAStep(t *testing.T) {
	a, b := nullable("a", arrow.PrimitiveTypes.Int64), nullable("b", arrow.PrimitiveTypes.Int64)
	p := newProject(t, feed("{date}.parquet", "allow_new_columns: true", "transform: [{sql: 'SELECT * FROM input'}]"))
	p.writeParquet(d1+".parquet", arrow.StructOf(a), `[{"a":1}]`)
	p.writeParquet(d2+".parquet", arrow.StructOf(b, a), `[{"a":2,"b":3}]`)
	p.publish(d1)
	p.quietly(d2, `{"a":2,"b":3}`)
	p.is(d1, DefinitionChanged)
	p.quietly(d1, `{"a":1,"b":null}`)
	p.is(d2, OK)
}

func TestAWindowSpansANewField(t *testing.T) {
	a, b := nullable("a", arrow.PrimitiveTypes.Int64), nullable("b", arrow.PrimitiveTypes.Int64)
	p := newProject(t, feed("{date}.parquet", "allow_new_columns: true", "start: "+d1))
	r := p.reader("source: {pipeline: test, window: -1..0}\ntransform: [{sql: 'SELECT v.a FROM input'}]")
	p.writeParquet(d1+".parquet", arrow.StructOf(a), `[{"a":1}]`)
	p.writeParquet(d2+".parquet", arrow.StructOf(b, a), `[{"a":2,"b":3}]`)
	p.publish(d1)
	r.quietly(d1, "1")
	p.publish(d2)
	r.quietly(d2, "1 | 2")
	r.is(d1, OK)
	r.is(d2, OK)
}

func TestTheAdviceForFieldsMeetsEveryChangeAtOnce(t *testing.T) {
	const asText = "transform: [{sql: 'SELECT v::VARCHAR FROM input'}]"
	whole := arrow.PrimitiveTypes.Int64
	p := newProject(t, feed("{date}.parquet", "", asText))
	p.writeParquet(d1+".parquet", arrow.StructOf(nullable("a", whole), nullable("b", whole)), `[{"a":9007199254740993,"b":1}]`)
	p.writeParquet(d2+".parquet", arrow.StructOf(nullable("a", whole), nullable("c", whole), nullable("d", whole)), `[{"a":2,"c":3,"d":4}]`)
	p.writeParquet(d3+".parquet", arrow.StructOf(nullable("a", arrow.PrimitiveTypes.Float64), nullable("b", whole)), `[{"a":2.5,"b":1}]`)
	p.publish(d1)
	_, varies := p.attempt(request(d2))
	p.wantError(varies, fault.Data, d2+".parquet")
	_, widens := p.attempt(request(d3))
	p.wantError(widens, fault.Data, "\n  columns:", "over 15 digits")

	p.define(feed("{date}.parquet", "columns: {"+strings.Join(offers(varies.Error()), ", ")+"}", asText))
	p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d2), wire.Guards{}))
	p.quietly(d2, "{'a': 2, 'b': NULL, 'c': 3, 'd': 4}")

	p.define("sink: {path: 'out/{run_id}'}\ntransform: [{sql: 'SELECT v.a FROM input'}]\nsource:\n  path: '{date}.parquet'" +
		widens.Error()[strings.Index(widens.Error(), "\n  columns:"):])
	p.quietly(d1, "9007199254740993")
	p.quietly(d3, "2.5")
}

func TestATimeAfterDatesIsOfferedTimestamp(t *testing.T) {
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "v | 25/03/2024")
	p.write(d2+".csv", "v | 02/04/2024 10:00")
	p.publish(d1)
	p.fails(d2, fault.Data, "v: timestamp")
	p.define(feed("{date}.csv", "columns: {v: timestamp}"))
	p.quietly(d2, "2024-04-02T10:00:00")
}

func TestDurationsAndNanosecondsInSQL(t *testing.T) {
	step := func(sql string) string { return feed("in.parquet", "", fmt.Sprintf("transform: [{sql: %q}]", sql)) }
	p := newProject(t, step("SELECT epoch(v), v FROM input WHERE v > INTERVAL 1 MINUTE OR v IS NULL"))
	p.writeParquet("in.parquet", arrow.FixedWidthTypes.Duration_s, `[90, 5, null]`)
	p.quietly(d1, "(null),(null) | 90,90s")

	p.writeParquet("in.parquet", arrow.FixedWidthTypes.Timestamp_ns, `["2024-03-01T10:00:00.123456789Z", "1969-12-31T23:59:59.999999999Z"]`)
	p.define("source: {path: in.parquet}\nsink: {catalog: 'sqlite:c.db', warehouse: w, table: t, date_column: day}")
	p.fails(d1, fault.Data, "sql step")
	p.define("source: {path: in.parquet}\nsink: {catalog: 'sqlite:c.db', warehouse: w, table: t, date_column: day}\n" +
		"transform: [{sql: 'SELECT v::TIMESTAMPTZ AS v FROM input'}]")
	p.warns(p.publish(d1), "beyond microseconds", "declare it as text")
	if rows := p.rows(d1); !strings.Contains(rows, "59.999999Z") || !strings.Contains(rows, "00.123456Z") {
		t.Errorf("the table holds %s", rows)
	}
	p.define(feed("in.parquet", "columns: {v: text}", "transform: [{sql: 'SELECT * FROM input'}]"))
	p.quietly(d1, "1969-12-31T23:59:59.999999999Z | 2024-03-01T10:00:00.123456789Z")
}

// backfillBoth backfills the two dates, which must end as given.
func (p *fixture) backfillBoth(first, second wire.Outcome) {
	p.Helper()
	p.must(p.job.PrepareBackfill(p.Context(), p.date(d1), p.date(d2), wire.Guards{}))
	p.expect(guarded(d1, wire.Guards{}), first)
	p.expect(guarded(d2, wire.Guards{}), second)
	p.is(d1, OK)
	p.is(d2, OK)
}

func TestAnEditForDriftMakesStaleOnlyTheDatesThatItChanges(t *testing.T) {
	for _, dateColumn := range []string{"", "date_column: day, "} {
		t.Run(dateColumn, func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", dateColumn))
			edit := func(columns string) { p.define(feed("{date}.csv", dateColumn+"columns: {"+columns+"}")) }
			p.write(d1+".csv", "day,a,b | "+d1+",1,2")
			p.write(d2+".csv", "day,x,y | "+d2+",3,4")
			p.publish(d1)
			edit("a: {aliases: [x]}, b: {aliases: [y]}")
			p.is(d1, OK)
			p.backfillBoth(wire.Unchanged, wire.Published)
			edit("a: {aliases: [y]}, b: {aliases: [x]}")
			p.is(d2, InputChanged, "the same files, but other aliases")
			p.backfillBoth(wire.Unchanged, wire.Published)
			p.holds(d2, d2+",4,3")
			edit("x: {aliases: [a]}, y: {aliases: [b]}")
			p.is(d1, InputChanged)
			p.backfillBoth(wire.Published, wire.Published)

			p.write(d2+".csv", "day,x | "+d2+",3")
			edit("x: {aliases: [a]}, y: {aliases: [b], optional: true}")
			p.backfillBoth(wire.Unchanged, wire.Published)
			edit("x: {aliases: [a]}, y: {aliases: [b], optional: true}, z: {optional: true}")
			p.is(d1, InputChanged)
			p.backfillBoth(wire.Published, wire.Published)
			edit("x: {aliases: [a]}, y: {aliases: [b], optional: true}")
			p.is(d1, InputChanged)
		})
	}
}

func TestAllowingNewColumnsMakesNoDateStaleAndGrowsIdemsTable(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		const allowing = "{path: '{date}.csv', allow_new_columns: true}"
		p := newProject(t, between("{path: '{date}.csv'}", tableAt(db.Address, "final")))
		p.write(d1+".csv", "id | 1")
		p.write(d2+".csv", "id,fee | 2,1.5")
		p.publish(d1)
		p.fails(d2, fault.Data, "allow_new_columns: true")
		p.define(between(allowing, tableAt(db.Address, "final")))
		p.is(d1, OK)
		p.backfillBoth(wire.Unchanged, wire.Published)
		db.Want("SELECT id FROM final WHERE fee = 1.5", "2")
		db.Want("SELECT id FROM final WHERE fee IS NULL", "1")
		p.define(between("{path: '{date}.csv'}", tableAt(db.Address, "final")))
		p.is(d2, DefinitionChanged)

		db.Do("CREATE TABLE theirs (id bigint, day date)")
		p.define(between(allowing, tableAt(db.Address, "theirs")))
		p.fails(d2, fault.Data, "ALTER TABLE")
	})
}

func TestALongColumnNameIntoPostgreSQLWarns(t *testing.T) {
	db, long := sqltest.Postgres(t), strings.Repeat("é", 32)
	p := newProject(t, between("{path: in.csv}", tableAt(db.Address, "cut")))
	p.write("in.csv", long+" | 1")
	p.warns(p.publish(d1), "63 bytes", "in a sql step")
	p.define(between("{path: in.csv}", tableAt(db.Address, "short")) + "\ntransform: [{sql: 'SELECT " + long + " AS n FROM input'}]")
	p.quietly(d1, "1,"+d1)
}

func TestColumnsThatNoStepUsesComeAndGo(t *testing.T) {
	const step = "transform: [{sql: 'SELECT id FROM input'}]"
	for _, settings := range []string{"", "date_column: day", "date_column: day, late: 1"} {
		for _, order := range [][2]string{{d1, d2}, {d2, d1}} {
			t.Run(settings+order[0], func(t *testing.T) {
				p := newProject(t, feed("{date}.csv", settings, step))
				p.write(d1+".csv", "old,id,day | x,1,"+d1)
				p.write(d2+".csv", "id,new,day | 2,25/03/24,"+d2)
				p.publish(order[0])
				if report := p.publish(order[1]); !strings.Contains(settings, "late") {
					p.warns(report, "no step uses it")
				}
				p.holds(d1, "1")
				p.holds(d2, "2")
				p.is(order[0], OK)
				p.write(d2+".csv", "key,day | 2,"+d2)
				p.fails(d2, fault.Data, `"id" is missing`)
			})
		}
	}
}

func TestANewColumnThatRenumbersOthersFails(t *testing.T) {
	p := newProject(t, feed("{date}.csv", "header: false", "transform: [{sql: 'SELECT column_1 FROM input'}]"))
	p.write(d1+".csv", "1,2")
	p.write(d2+".csv", "0,1,2")
	p.publish(d1)
	p.fails(d2, fault.Data, "column_3")
}

func TestATablesNewColumnThatNoStepUses(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE a (id bigint, day date); INSERT INTO a VALUES (1, '2024-03-01'), (2, '2024-03-02')")
		p := newProject(t, between(tableAt(db.Address, "a"), "{path: 'out/{run_id}'}")+"\ntransform: [{sql: 'SELECT id FROM input'}]")
		p.publish(d1)
		db.Do("ALTER TABLE a ADD COLUMN extra text")
		p.publish(d2)
		p.holds(d2, "2")
	})
}
