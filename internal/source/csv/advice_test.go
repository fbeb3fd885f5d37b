package csv

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/idemdata/idem/pipeline"
)

// Each file fails or has a bad row under the first settings, and the setting that its message offers reads it.
func TestTheOfferedSettingReadsTheFile(t *testing.T) {
	escaped, headless := settings{Escape: `\`}, settings{Header: new(false)}
	const setEscape = `set escape: "\\"`
	for _, c := range []struct {
		text, offer, want string
		before, after     settings
	}{
		{text: "day;a;b\n1;1;\r\n2;2\r\n\r\n\"3\"\n\"4\";é", offer: "set pad_rows: true", after: settings{PadRows: true}, want: "day/a/b | 1/1/ | 2/2/ | 3// | 4/é/"},
		{text: "a, b, c\nK\xf6ln, \"x\"\n", offer: "set pad_rows: true", after: settings{PadRows: true}, want: "a/b/c | Köln/x/"},
		{text: "id,n\n1,\"5\\\"\"\n2,x\n3,\"7\\\"\"\n", offer: setEscape, after: escaped, want: `id/n | 1/5" | 2/x | 3/7"`},
		{text: "id,n\n1,\"5\\\"\"\n", offer: setEscape, after: escaped, want: `id/n | 1/5"`},
		{text: "id,n\n1,\"a\\\",b\"\n2,C:\\\n3,\"\\\\\\d\"\"\"\n", offer: setEscape, after: escaped, want: `id/n | 1/a",b | 2/C:\ | 3/\\d"`},
		{text: "\"a\\\"b\";n\n1;2\n", offer: setEscape, after: escaped, want: `a"b/n | 1/2`},
		{text: "id,n\n1,\"a\\\nb\\\"\"\n2,\"c\\\\\nC:\\01\"\n", offer: setEscape, after: escaped, want: "id/n | 1/a\nb\" | 2/c\\\nC:\\01"},
		{text: "2024-03-01,tea,3.50\n", offer: "set header: false", after: headless, want: "column_1/column_2/column_3 | 2024-03-01/tea/3.50"},
		{
			text: "a;b;c\n1,5\n2,5;3\n3,5\n4,5\n", before: settings{PadRows: true}, offer: `set delimiter: ";"`,
			after: settings{PadRows: true, Delimiter: ";"}, want: "a/b/c | 1,5// | 2,5/3/ | 3,5// | 4,5//",
		},
		{text: "place,1/22/20\n", offer: "or header: true", after: settings{Header: new(true)}, want: "place/1/22/20"},
		{
			text: "Sales\n1,x\n2,y\n", before: headless, offer: "set skip_rows: 1",
			after: settings{Header: new(false), SkipRows: new(1)}, want: "column_1/column_2 | 1/x | 2/y",
		},
		{
			text: "1\n2,x\n3,y\n", before: headless, offer: "or pad_rows: true",
			after: settings{Header: new(false), PadRows: true}, want: "column_1/column_2 | 1/ | 2/x | 3/y",
		},
		{
			text: "#v1\n#name,n\nx,1\n", before: headless, offer: "set skip_rows to 2",
			after: settings{Header: new(false), SkipRows: new(2)}, want: "column_1/column_2 | x/1",
		},
		{
			text: "a,b\n--,---\nx,y\n", offer: "declare every column", want: "a/b | --/--- | x/y",
			after: settings{Columns: map[string]pipeline.Column{"a": {}, "b": {}}},
		},
	} {
		if got, err := read(c.text, c.before); !strings.Contains(fmt.Sprint(err, got.rejects), c.offer) {
			t.Errorf("%q: got %v, %v; want the offer %s", c.text, got.rejects, err, c.offer)
		}
		if got, err := read(c.text, c.after); err != nil || got.String() != c.want || len(got.rejects) > 0 {
			t.Errorf("%q: got %q, %v, %v; want %q", c.text, got, got.rejects, err, c.want)
		}
	}
}

func TestLinesThatAreNoRows(t *testing.T) {
	headless := settings{Header: new(false)}
	for _, c := range []struct {
		text, want string
		settings   settings
		rejects    int
	}{
		{"#Version: 1.0\n#Fields: day n\n2024-03-01\t5\n", "column_1/column_2 | 2024-03-01/5", headless, 0},
		{"#fff,white\nred,red\n", "column_1/column_2 | #fff/white | red/red", headless, 0},
		{"#a\nb\n", "column_1 | #a | b", headless, 0},
		{"id,n,day\n--,-,---\n1,2,x\n\n(1 rows affected)\n", "id/n/day | 1/2/x", settings{PadRows: true}, 2},
		{"id | n\n---+--\n1 | 2\n3 | 4\n(2 rows)\n", "id/n | 1 /2 | 3 /4", settings{}, 2},
		{"name\n====\nx\n", "name | x", settings{}, 1},
		{"name\n----\na\n(b)\n\n(2 rows affected)\n", "name | a | (b)", settings{}, 2},
		{"name\n(2 rows)\n", "name | (2 rows)", settings{}, 0},
		{"a,b\n-,-\n1,2\n", "a/b | -/- | 1/2", settings{}, 0},
		{"a,b\n--,--\n1,2\n", "a/b | --/-- | 1/2", settings{NullValues: []string{"--"}}, 0},
		{"a,b\n1,2\n# the end\n", "a/b | 1/2", settings{PadRows: true}, 1},
	} {
		got, err := read(c.text, c.settings)
		if err != nil || got.String() != c.want || len(got.rejects) != c.rejects || strings.Contains(fmt.Sprint(got.rejects), "pad_rows") {
			t.Errorf("%q: got %q, %v, %v", c.text, got, got.rejects, err)
		}
	}
}

func TestQuotedEmpty(t *testing.T) {
	got, err := read("a,b,c\n\"\",,x\n1,\"\"\n", settings{QuotedEmpty: "text", PadRows: true})
	if want := "a/b/c | (empty)//x | 1/(empty)/"; err != nil || got.String() != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestEscapesWithoutQuotes(t *testing.T) {
	bare := settings{Escape: `\`, Quote: "none", Delimiter: "tab"}
	got, err := read("a\tb\nx\\ty\\n\t\\N\n\"\\\t\\\n\\\\\t\\\\\n", bare)
	if want := "a/b | x\ty\n/\\N | \"\t\n\\/\\"; err != nil || got.String() != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if got, err := read("a\tb\n1\t2\n3\t4\\", bare); err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("a file that is cut after an escape gives %q, %v", got, err)
	}
}

func TestRandomEscapedAndShortRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	inQuotes := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	bare := strings.NewReplacer(`\`, `\\`, ",", `\,`, "\n", "\\\n", "\r", `\r`)
	for round := range 300 {
		set := settings{Escape: `\`, PadRows: true, Delimiter: ",", SkipRows: new(0), Header: new(true)}
		if round%2 == 1 {
			set.Quote = "none"
		}
		text, want, lines := "a,b,c\n", [][]string{}, []int64{}
		for range 1 + random.IntN(40) {
			row, fields := []string{"x", "", ""}, []string{"x"}
			for i := range random.IntN(3) {
				for range random.IntN(12) {
					row[i+1] += []string{`"`, `\`, ",", "\n", "é", "n", " "}[random.IntN(7)]
				}
				switch value := row[i+1]; {
				case set.Quote == "none":
					fields = append(fields, bare.Replace(value))
				case strings.ContainsAny(value, "\",\n"):
					fields = append(fields, `"`+inQuotes.Replace(value)+`"`)
				default:
					fields = append(fields, value)
				}
			}
			want, lines = append(want, row), append(lines, int64(1+strings.Count(text, "\n")))
			text += strings.Join(fields, ",") + []string{"\n", "\r\n"}[random.IntN(2)]
		}
		got, err := readAll("in.csv", strings.NewReader(text), set, blockBytes*(1+round%3))
		if err != nil || !slices.EqualFunc(got.rows, want, slices.Equal) || !slices.Equal(got.lines, lines) {
			t.Fatalf("%q: got %q on %d, %v, %v; want %q", text, got.rows, got.lines, got.rejects, err, want)
		}
	}
}
