package typing

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

func TestInference(t *testing.T) {
	for _, c := range []struct {
		values string
		want   schema.Type
		read   string // if not as written
	}{
		{"1|-2|0|123456789|1234567890123456|-9223372036854775808|9223372036854775807", "int", ""},
		{"1|| 2 |\u22123", "int", "1|∅|2|-3"},
		{"0084|0005", "text", ""},
		{"1|2|007", "text", ""},
		{"1|+44", "text", ""},
		{"1.5|00.5", "text", ""},
		{"NA|null|None|", "text", "NA|null|None|∅"},
		{"|", "text", "∅|∅"},
		{"||7", "int", "∅|∅|7"},
		{"|| p ", "text", "∅|∅| p "},
		{"1| ", "text", ""},
		{"1|-", "text", ""},
		{"1234567890123456789||18446744073709551617", "decimal(38,0)", "1234567890123456789|∅|18446744073709551617"},
		{"1|9223372036854775808", "decimal(38,0)", ""},
		{"1|" + strings.Repeat("9", 39), "text", ""},
		{"4|4.5", "float", ""},
		{"4|4.0", "float", "4|4"},
		{"0E-8|20190816.0|1.5e3|.5|-1E+2", "float", "0|20190816|1500|0.5|-100"},
		{"0.30000000000000004|1e-300|123456.789012345", "float", ""},
		{"4.5|9007199254740993", "decimal(38,1)", "4.5|9007199254740993.0"},
		{"4.5|100000000000000000000", "decimal(38,1)", "4.5|100000000000000000000.0"},
		{"0.5|0.12345678901234567890", "decimal(38,20)", "0.50000000000000000000|0.12345678901234567890"},
		{"1.5|1e-400", "text", ""},
		{"1.5|1e+400", "text", ""},
		{"1|NaN|-inf", "float", "1|NaN|-Inf"},
		{"NaN|nan", "text", ""},
		{"1E5|12E3456|1234", "text", ""},
		{"1234|1E5", "text", ""},
		{"1E5|2.5", "float", "100000|2.5"},
		{"true|FALSE|True", "bool", "true|false|true"},
		{"no|No|YES", "bool", "false|false|true"},
		{"true|no", "bool", "true|false"},
		{"NO|NO", "text", ""},
		{"yes|no|maybe", "text", ""},
		{"T|F", "text", ""},
		{"Y|N", "text", ""},
		{"0|1", "int", ""},
		{"true|1", "text", ""},
		{"1.234|2.500", "float", "1.234|2.5"},
		{"12|1,234.5|1,234,567", "float", "12|1234.5|1234567"},
		{"12|1,234|12,34,567", "int", "12|1234|1234567"},
		{"1.234|4,5", "float", "1234|4.5"},
		{"1'234.5|12", "float", "1234.5|12"},
		{"1\u00a0234|12", "int", "1234|12"},
		{"1 234|2 345,5", "float", "1234|2345.5"},
		{"555 123 456|555 123 457", "text", ""},
		{"192.168.100.200|10.100.200.254", "text", ""},
		{"4.5|4,5", "text", ""},
		{"1,2,3|4", "text", ""},
		{"1.2.10|1.3.11", "text", ""},
		{"(5)|6", "text", ""},
		{"20240301|20240302", "int", ""},
		{"2024-03-01|2024-02-29", "date", ""},
		{"2024-03-01|2023-02-29", "text", ""},
		{"2024-03-01|20240302", "text", ""},
		{"2024-03-01|2024-03-01T00:00:00", "timestamp", "2024-03-01T00:00:00|2024-03-01T00:00:00"},
		{"2024-03-01 23:59:59.999999|2024-03-01T10:00", "timestamp", "2024-03-01T23:59:59.999999|2024-03-01T10:00:00"},
		{"2024-03-01T10:00:00.123456000", "timestamp", "2024-03-01T10:00:00.123456"},
		{"2024-03-01T10:00:00|2024-03-01T10:00:00.1234567", "text", ""},
		{"2024-03-01T10:00:00Z|2024-03-01T15:30:00+05:30|2024-03-01 05:00:00-0500|2024-03-01 11:00:00+01", "timestamptz", strings.Repeat("2024-03-01T10:00:00Z|", 3) + "2024-03-01T10:00:00Z"},
		{"04/03/2024|25/03/2024", "date", "2024-03-04|2024-03-25"},
		{"4/3/2024|3/25/2024", "date", "2024-04-03|2024-03-25"},
		{"01/01/2024|02/01/2024|13/01/2024", "date", "2024-01-01|2024-01-02|2024-01-13"},
		{"01/01/2024", "date", "2024-01-01"},
		{"25/03/2024|03/25/2024", "text", ""},
		{"04/03/2024|soon", "text", ""},
		{"2024-03-01|25.03.2024|1 Mar 2024", "date", "2024-03-01|2024-03-25|2024-03-01"},
	} {
		t.Run(c.values, func(t *testing.T) {
			of(untyped("v", split(c.values)...)).read(t).has(t, "v", c.want, cmp.Or(c.read, c.values))
		})
	}
}

// The recorded format must read the value too, because idem init declares it.
func TestDateSpellings(t *testing.T) {
	for _, c := range []struct{ value, format, want string }{
		{"2024/3/1", "%Y/%m/%d", "2024-03-01"},
		{"2024.03.01 9:05", "%Y.%m.%d %H:%M", "2024-03-01T09:05:00"},
		{"25.03.2024", "%d.%m.%Y", "2024-03-25"},
		{"25-03-2024", "%d-%m-%Y", "2024-03-25"},
		{"25/03/24", "%d/%m/%y", "2024-03-25"},
		{"3/25/69", "%m/%d/%y", "1969-03-25"},
		{"99-03-01", "%y-%m-%d", "1999-03-01"},
		{"1 Mar 2024", "%d %b %Y", "2024-03-01"},
		{"01-MAR-24", "%d-%b-%y", "2024-03-01"},
		{"01MAR2024", "%d%b%Y", "2024-03-01"},
		{"1st September, 2024", "%d %B, %Y", "2024-09-01"},
		{"Sept. 2, 2024", "%b. %d, %Y", "2024-09-02"},
		{"Friday, March 1, 2024", "%A, %B %d, %Y", "2024-03-01"},
		{"2024-Mar-01", "%Y-%b-%d", "2024-03-01"},
		{"03/25/2024 12:00:00 AM", "%m/%d/%Y %I:%M:%S %p", "2024-03-25T00:00:00"},
		{"3/25/2024, 12:30\u202fPM", "%m/%d/%Y, %I:%M %p", "2024-03-25T12:30:00"},
		{"25/03/2024 1:30pm", "%d/%m/%Y %I:%M%p", "2024-03-25T13:30:00"},
		{"2024-03-01 10:00:00,250", "%Y-%m-%d %H:%M:%S,%f", "2024-03-01T10:00:00.25"},
		{"Fri, 01 Mar 2024 10:00:00 GMT", "%a, %d %b %Y %H:%M:%S %z", "2024-03-01T10:00:00Z"},
		{"01/Mar/2024:11:00:00 +0100", "%d/%b/%Y:%H:%M:%S %z", "2024-03-01T10:00:00Z"},
		{"Fri Mar  1 10:00:00 2024", "%a %b %d %H:%M:%S %Y", "2024-03-01T10:00:00"},
		{"Fri Mar 01 10:00:00 +0000 2024", "%a %b %d %H:%M:%S %z %Y", "2024-03-01T10:00:00Z"},
		{"20240301T100000Z", "%Y%m%dT%H%M%S%z", "2024-03-01T10:00:00Z"},
	} {
		t.Run(c.value, func(t *testing.T) {
			want := pick(strings.HasSuffix(c.want, "Z"), schema.TimestampTZ, pick(len(c.want) > 10, schema.Timestamp, schema.Date))
			in := of(untyped("v", c.value))
			out := in.read(t)
			if out.has(t, "v", want, c.want); !slices.Equal(out.columns[0].Formats, []string{c.format}) || out.report.Guesses["columns.v.formats"] != c.format {
				t.Errorf("formats %q and guesses %q, want %q", out.columns[0].Formats, out.report.Guesses, c.format)
			}
			in.source = declaring("v", string(want), c.format)
			in.read(t).has(t, "v", want, c.want)
		})
	}
}

func TestAmbiguousDatesAskForTheFormat(t *testing.T) {
	of(untyped("Issue Date", "01/01/2024", "04/03/2024")).read(t).fails(t, fault.Data, "a.csv, line 3", `"04/03/2024"`, "columns:",
		`Issue Date: {type: date, formats: ["%d/%m/%Y"]}`, `Issue Date: {type: date, formats: ["%m/%d/%Y"]}`)
	of(untyped("a: b", "24-03-01 10:00")).read(t).fails(t, fault.Data, `"a: b": {type: timestamp, formats: ["%y-%m-%d %H:%M"]}`, `"%d-%m-%y %H:%M"`)
}

func TestEveryAmbiguousDateColumnIsNamed(t *testing.T) {
	of(untyped("a", "04/03/2024"), untyped("b", "01.02.2024")).read(t).fails(t, fault.Data,
		`a: {type: date, formats: ["%d/%m/%Y"]}`, `b: {type: date, formats: ["%m.%d.%Y"]}`)
}

func TestSemicolonsDoNotShrinkThousands(t *testing.T) {
	in := of(untyped("n", "1,000", "25,000", "12"))
	in.delimiter = ";"
	in.read(t).fails(t, fault.Data, `"1,000"`, `thousands: ","`)

	in.files = of(untyped("n", "1,000")).files
	in.bound = schema.Schema{{Name: "n", Type: schema.Int}}
	in.read(t).fails(t, fault.Data, `thousands: ","`)
	in.bound, in.source = nil, declaring("n", "int")
	in.read(t).fails(t, fault.Data, `thousands: ","`)
}

func TestAStringsCommaDoesNotInflateAJSONNumber(t *testing.T) {
	in := of(strs("n", raw.String, "1.234", "1,5")) // as a piece with numbers and strings arrives
	in.source = declaring("n", "float")
	in.read(t).fails(t, fault.Data, `"1.234"`, `decimal: ","`)
	in.source.Decimal = ","
	in.read(t).has(t, "n", "float", "1234|1.5")
}

func TestNearlyTypedColumnsWarn(t *testing.T) {
	for values, want := range map[string]string{
		"n/a|1.5": `"n/a"`, "2024-03-01|NULL": "null_values", "1|#DIV/0!": "null_values", "1| ": `" "`,
		"12|(7)": "negative", "19.99-|3": "negative", "$1.50|$-2": "currency", "5 %|7 %": "percent", "1.5|2,5": "no type",
		"1|2": "", "007|12": "", "NA|EU": "", "NA|NA": "", "12|12B|NA": "", "|": "",
	} {
		in := of(untyped("v", split(values)...))
		got := strings.Join(readAll(t, in.open, nil, in.options()).report.Warnings, "")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", values, got, want)
		}
		in.source = declaring("v", "text")
		if got := in.read(t).report.Warnings; len(got) > 0 {
			t.Errorf("%s, declared: %q", values, got)
		}
	}
}

func TestDecimalMarks(t *testing.T) {
	for _, c := range []struct {
		name, delimiter, values, neighbour string
		source                             pipeline.Source
		want                               schema.Column
		read                               string
	}{
		{"decimal comma", ";", "4|4,5", "", pipeline.Source{}, schema.Column{Type: "float", Decimal: ","}, "4|4.5"},
		{"both marks", ";", "4|1.234,5", "", pipeline.Source{}, schema.Column{Type: "float", Decimal: ",", Thousands: "."}, "4|1234.5"},
		{"semicolons speak for the comma", ";", "1,799|1,234", "", pipeline.Source{}, schema.Column{Type: "float", Decimal: ","}, "1.799|1.234"},
		{"a neighbour's comma", ";", "1.234|1", "1|0,5", pipeline.Source{}, schema.Column{Type: "int", Decimal: ",", Thousands: "."}, "1234|1"},
		{"a neighbour's point", ";", "1.234|1", "1|0.5", pipeline.Source{}, schema.Column{Type: "float"}, "1.234|1"},
		{"a neighbour outweighs semicolons", ";", "1,234|1", "1|0.5", pipeline.Source{}, schema.Column{Type: "int", Thousands: ","}, "1234|1"},
		{"tabs", "\t", "1.234|1", "", pipeline.Source{}, schema.Column{Type: "float"}, "1.234|1"},
		{"thousands is set", ",", "1|1,234", "", pipeline.Source{Thousands: ","}, schema.Column{Type: "int", Thousands: ","}, "1|1234"},
		{"no thousands", ",", "1|1,234", "", pipeline.Source{Thousands: "none"}, schema.Column{Type: "float", Decimal: ","}, "1|1.234"},
		{"no thousands at all", ",", "1|1,234.5", "", pipeline.Source{Thousands: "none"}, schema.Column{Type: "text"}, "1|1,234.5"},
		{"decimal is set", ",", "1|1.234", "", pipeline.Source{Decimal: ","}, schema.Column{Type: "int", Decimal: ",", Thousands: "."}, "1|1234"},
		{"the other mark", ",", "1|4.5", "", pipeline.Source{Decimal: ","}, schema.Column{Type: "text"}, "1|4.5"},
		{"spaces are set", ",", "1|1 234", "", pipeline.Source{Thousands: " "}, schema.Column{Type: "int", Thousands: " "}, "1|1234"},
		{"declared int", ",", "1|1,000", "", declaring("v", "int"), schema.Column{Type: "int", Thousands: ","}, "1|1000"},
		{"declared int between semicolons", ";", "1|1.000", "", declaring("v", "int"), schema.Column{Type: "int", Decimal: ",", Thousands: "."}, "1|1000"},
		{"declared decimal", ";", "1|2,5", "", declaring("v", "decimal(5,2)"), schema.Column{Type: "decimal(5,2)", Decimal: ","}, "1.00|2.50"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := of(untyped("v", split(c.values)...), untyped("w", split(cmp.Or(c.neighbour, "x|y"))...))
			in.delimiter, in.source, c.want.Name = c.delimiter, c.source, "v"
			out := in.read(t)
			if out.has(t, "v", c.want.Type, c.read); !out.columns[:1].Equal(schema.Schema{c.want}) {
				t.Errorf("got %+v, want %+v", out.columns[0], c.want)
			}
			if c.source.Decimal == "" && out.report.Guesses["decimal"] != c.want.Decimal || out.report.Guesses["delimiter"] != c.delimiter {
				t.Errorf("guesses: %q", out.report.Guesses)
			}
		})
	}
	of(untyped("n", "1", "1,234")).read(t).fails(t, fault.Data, "a.csv, line 3", `"n"`, `"1,234"`, `decimal: ","`, `thousands: ","`)
	in := of(untyped("n", "1", "1.234"))
	in.delimiter = ";"
	in.read(t).fails(t, fault.Data, `decimal: "."`, `thousands: "."`)
	in.source = declaring("n", "float")
	in.read(t).fails(t, fault.Data, `decimal: "."`)
}

func TestJSONValuesKeepTheirKinds(t *testing.T) {
	in := of(strs("zero", raw.Literal, "0", null), strs("no", raw.Literal, "false", null), strs("empty", raw.String, "", null),
		strs("digits", raw.String, "1", "2"), strs("word", raw.String, "true", "false"), strs("day", raw.String, "2024-03-01", null),
		strs("power", raw.Literal, "1", "1e5"), strs("three", raw.Literal, "1.234", "1"), strs("object", raw.JSON, "{}", "[1]"))
	in.source.Decimal = ","
	out := in.read(t)
	out.has(t, "zero", "int", "0|∅")
	out.has(t, "no", "bool", "false|∅")
	out.has(t, "empty", "text", "|∅")
	out.has(t, "digits", "text", "1|2")
	out.has(t, "word", "text", "true|false")
	out.has(t, "day", "date", "2024-03-01|∅")
	out.has(t, "power", "float", "1|100000")
	out.has(t, "three", "float", "1.234|1")
	out.has(t, "object", "text", "{}|[1]")
	mixed := input{files: []file{{columns: []raw.Column{strs("v", raw.Literal, "1")}}, {columns: []raw.Column{strs("v", raw.String, "2")}}}}
	mixed.read(t).has(t, "v", "text", "1|2")
}

func TestNullWords(t *testing.T) {
	in := of(untyped("n", "1", "NA", ""), untyped("s", "NA", "na", "x"))
	in.source.NullValues = []string{"NA"}
	out := in.read(t)
	out.has(t, "n", "int", "1|∅|∅")
	out.has(t, "s", "text", "∅|na|x")
}

func TestDeclaredTypes(t *testing.T) {
	for _, c := range []struct{ dataType, format, values, want string }{
		{"text", "", "1|2", "1|2"},
		{"int", "", "007|+5|(3)|4-|12.0|1e3", "7|5|-3|-4|12|1000"},
		{"float", "", "1|0.12345678901234567890|NaN", "1|0.12345678901234568|NaN"},
		{"decimal(5,2)", "", "1|-999.99|1.500|0E-8", "1.00|-999.99|1.50|0.00"},
		{"bool", "", "Y|n|T|f|1|0|YES|no|On|off", strings.Repeat("true|false|", 4) + "true|false"},
		{"date", "", "2019-07-27T00:00:00.000|20240301|04/03/2024|25/03/2024", "2019-07-27|2024-03-01|2024-03-04|2024-03-25"},
		{"date", "%m/%d/%Y", "04/03/2024|4/5/2024", "2024-04-03|2024-04-05"},
		{"date", "%Y-%j", "2024-366", "2024-12-31"},
		{"date", "%b %Y", "Mar 2024", "2024-03-01"},
		{"timestamp", "%F %T", "2024-03-01 10:00:00", "2024-03-01T10:00:00"},
		{"timestamptz", "%s", "1709287200", "2024-03-01T10:00:00Z"},
		{"timestamptz", "%s%f", "1709287200123", "2024-03-01T10:00:00.123Z"},
		{"timestamptz", "", "2024-03-01 05:00:00|2024-07-01 06:00:00|2024-03-01T10:00:00Z", "2024-03-01T10:00:00Z|2024-07-01T10:00:00Z|2024-03-01T10:00:00Z"},
	} {
		t.Run(c.dataType+" "+c.values, func(t *testing.T) {
			in := of(untyped("Amount ", split(c.values)...))
			in.source, in.zone = declaring("amount", c.dataType, pick(c.format == "", nil, []string{c.format})...), zoneNamed(t, "America/New_York")
			in.read(t).has(t, "Amount ", schema.Type(c.dataType), c.want)
		})
	}
	for _, c := range [][2]string{
		{"int", "oops"}, {"int", "4.5"}, {"int", "9223372036854775808"}, {"float", "1e999"}, {"float", "1e-999"}, {"float", "0x10"},
		{"decimal(5,2)", "1.005e0"}, {"decimal(5,2)", "1000"}, {"bool", "maybe"}, {"date", "2024-03-01 10:00:00"}, {"date", "2024-02-30"},
		{"timestamp", "2024-03-01T10:00:00Z"}, {"timestamp", "2024-03-01T10:00:00.0000001"}, {"timestamp", "2024-03-01T24:00:00"},
	} {
		in := of(untyped("n", "", c[1]))
		in.source = declaring("n", c[0])
		in.read(t).fails(t, fault.Data, "a.csv, line 3", `column "n"`, `"`+c[1]+`"`, c[0], "bad_rows")
	}
}

func TestWrongDeclarations(t *testing.T) {
	in := of(untyped("id", "1"), untyped("day", "2024-03-01"))
	for want, settings := range map[string]pipeline.Source{
		`no column "dy"; the columns are ["id" "day"]`: declaring("dy", "date"),
		"unknown type":      declaring("day", "moment"),
		"unknown directive": declaring("day", "date", "%Y-%Q"),
		"no year":           declaring("day", "date", "yyyy-MM-dd"),
		"no month":          declaring("day", "date", "%Y-%M-%d"),
		"12-hour":           declaring("day", "timestamp", "%F %I:%M"),
	} {
		in.source = settings
		in.read(t).fails(t, fault.Settings, want)
	}
}

func TestTheDateColumnIsWhatMostValuesFit(t *testing.T) {
	for _, c := range []struct {
		values string
		want   schema.Type
		read   string
	}{
		{"soon|2024-03-01|later", "date", "2024-03-01"},
		{"03/25/2024|04/03/2024|26/03/2024|27/03/2024", "date", "2024-03-04|2024-03-26|2024-03-27"},
		{"20240301|0|20240302", "date", "2024-03-01|2024-03-02"},
		{"2024-03-01T10:00:00Z|2024-03-01T10:00:00.123456789Z", "text", "2024-03-01T10:00:00Z|2024-03-01T10:00:00.123456789Z"},
	} {
		in := of(untyped("Day", split(c.values)...))
		in.source = pipeline.Source{DateColumn: "day", BadRows: pipeline.BadRows{Max: "100%"}}
		in.read(t).has(t, "Day", c.want, c.read)
	}
}
