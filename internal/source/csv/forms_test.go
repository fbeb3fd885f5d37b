package csv

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/pipeline"
)

type settings = pipeline.Source

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		clean = "id,città,amount\n1,Côte,4.5\n2,\"a, \"\"b\"\"\",\n"
		want  = `id/città/amount | 1/Côte/4.5 | 2/a, "b"/`
	)
	header, body, _ := strings.Cut(clean, "\n")
	with := func(delimiter string) string {
		return strings.Replace(strings.ReplaceAll(clean, ",", delimiter), "a"+delimiter+" ", "a, ", 1)
	}
	type guesses = map[string]string
	for name, c := range map[string]struct {
		text    string
		guesses guesses
	}{
		"clean":               {clean, nil},
		"semicolons":          {with(";"), guesses{"delimiter": ";"}},
		"tabs":                {with("\t"), guesses{"delimiter": "\t"}},
		"pipes":               {with("|"), guesses{"delimiter": "|"}},
		"comma and space":     {with(", "), guesses{"delimiter": ", "}},
		"CRLF":                {strings.ReplaceAll(clean, "\n", "\r\n"), nil},
		"CR":                  {strings.ReplaceAll(clean, "\n", "\r"), nil},
		"mixed line ends":     {header + "\r" + strings.Replace(body, "\n", "\r\n", 1), nil},
		"no final newline":    {strings.TrimSpace(clean), nil},
		"Ctrl-Z":              {clean + "\x1a", nil},
		"Ctrl-Z in last line": {strings.TrimSpace(clean) + "\x1a", nil},
		"empty rows":          {strings.ReplaceAll(clean, "\n", "\n\n   \n,,\n"), nil},
		"trailing delimiters": {strings.ReplaceAll(clean, "\n", ",,\n"), nil},
		"trailing in header":  {header + ",\n" + body, nil},
		"trailing in rows":    {header + "\n" + strings.ReplaceAll(body, "\n", ",\n"), nil},
		"spaced header":       {" id ,città , amount\n" + body, nil},
		"all quoted":          {"\"id\",\"città\",\"amount\",\"\"\n\"1\",\"Côte\" ,\"4.5\",\"\"\n\"2\",\"a, \"\"b\"\"\",\"\",\"\"\n", nil},
		"sep line":            {"sep=;\r\n" + with(";"), guesses{"delimiter": ";", "skip_rows": "1"}},
		"odd sep line":        {"sep=^\n" + with("^"), guesses{"delimiter": "^", "skip_rows": "1"}},
		"blank lines first":   {"\n\n" + clean, guesses{"skip_rows": "2"}},
		"title":               {"Sales\n" + clean, guesses{"skip_rows": "1"}},
		"titles and gap":      {"Sales\nMarch\nNorth\nDraft\n\n" + clean, guesses{"skip_rows": "5"}},
		"padded title":        {"Sales report,,\n,,\n" + clean, guesses{"skip_rows": "2"}},
		"title with a comma":  {"Sales, March\n\n" + with(";"), guesses{"delimiter": ";", "skip_rows": "2"}},
		"title, padded rows":  {"Sales report, , \n, , \n" + with(", "), guesses{"delimiter": ", ", "skip_rows": "2"}},
		"comments":            {"# Exported: 2024-03-01\n# Source: 5\" disk, north\n" + clean, guesses{"skip_rows": "2"}},
		"byte-order mark":     {"\ufeff\"id\"" + clean[2:], nil},
		"Windows-1252":        {encode(t, charmap.Windows1252, clean), guesses{"encoding": "windows-1252"}},
		"UTF-16":              {encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean), guesses{"encoding": "utf-16le"}},
		"UTF-16BE":            {encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean), guesses{"encoding": "utf-16be"}},
		"bare UTF-16":         {encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), clean), guesses{"encoding": "utf-16le"}},
		"bare UTF-16BE":       {encode(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), clean), guesses{"encoding": "utf-16be"}},
		"UTF-32":              {encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean), guesses{"encoding": "utf-32le"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readAll("in.csv", iotest.OneByteReader(strings.NewReader(c.text)), settings{}, 0)
			if err != nil || got.String() != want || len(got.rejects) > 0 {
				t.Fatalf("got %s, %v, %v", got, got.rejects, err)
			}
			wantGuesses := guesses{"delimiter": ",", "encoding": "utf-8"}
			if maps.Copy(wantGuesses, c.guesses); !maps.Equal(got.guesses, wantGuesses) {
				t.Errorf("guessed %q, want %q", got.guesses, wantGuesses)
			}

			// Writing the guesses down changes nothing.
			set := settings{Delimiter: got.guesses["delimiter"], Encoding: got.guesses["encoding"], SkipRows: new(0)}
			if skip := got.guesses["skip_rows"]; skip != "" {
				*set.SkipRows = int(skip[0] - '0')
			}
			if got, err = read(c.text, set); err != nil || got.String() != want || len(got.rejects)+len(got.guesses) > 0 {
				t.Errorf("with %+v: got %s, %v, %q, %v", set, got, got.rejects, got.guesses, err)
			}
		})
	}
}

func TestTables(t *testing.T) {
	for _, c := range []struct {
		text, want string
		settings   settings
	}{
		{text: "id,part\n7,12\" pipe\n8,\"x\"\n9,3\"\n", want: `id/part | 7/12" pipe | 8/x | 9/3"`},
		{text: "a,b\n\" p \", q \n", want: "a/b |  p / q "},
		{text: "a, b\n1, x\n2,y\n", want: "a/b | 1/ x | 2/y"},
		{text: "a, b\n1, x\n", want: "a/b | 1/ x", settings: settings{Delimiter: ","}},
		{text: "a,b\n\"\",\"\"\nx\x00,\x1b[0m\n", want: "a/b | / | x\x00/\x1b[0m"},
		{text: "a,b\n\"1\r\n\r\n2\",3\n", want: "a/b | 1\r\n\r\n2/3"},
		{text: "a,a,,A,a_2,\n1,2,3,4,5,6\n", want: "a/a_3/column_3/A_4/a_2/column_6 | 1/2/3/4/5/6"},
		{text: ",a,b\n0,x,y\n1,z,w\n", want: "column_1/a/b | 0/x/y | 1/z/w"},
		{text: "id,,\n1,2,3\n", want: "id/column_2/column_3 | 1/2/3"},
		{text: "id,\nann,x\nbob,y\n", want: "id/column_2 | ann/x | bob/y"},
		{text: "a,b,\n1,2,\n", want: "a/b/column_3 | 1/2/", settings: settings{Columns: map[string]pipeline.Column{"column_3": {}}}},
		{text: "id,note\n1,\n2,\n3,x\n", want: "id/note | 1/ | 2/ | 3/x"},
		{text: "a,b\n", want: "a/b"},
		{text: "a;b", want: "a/b"},
		{text: "name\nAnn Lee\n\n\"\"\na;b\nBob\n", want: "name | Ann Lee |  | a;b | Bob"},
		{text: "#,name\n1,x\n#2,y\n", want: "#/name | 1/x | #2/y"},
		{text: "#id,name\nx,y\n", want: "#id/name | x/y"},
		{text: "#id,name,\nx,y\n", want: "#id/name | x/y"},
		{text: "a, b\n1, x\n2,\" y\"\n", want: "a/b | 1/x | 2/ y"},
		{text: "id,n\n1,2\nTotal,2\n", want: "id/n | 1/2 | Total/2", settings: settings{Columns: map[string]pipeline.Column{"ID": {}}}},
		{text: "brand,n\nShell,2\nTotal,2\n", want: "brand/n | Shell/2 | Total/2"},
		{text: "id,n\n,NA\n1,2\nx,4\n", want: "id/n | /NA | 1/2 | x/4"},
		{text: "Sales report\n\na,b\n", want: "a/b"},
		{text: "colour,name\n#fff,white\n", want: "colour/name | #fff/white"},
		{text: "a;b\n1,5;2,5\n3,5;4,5\n", want: "a/b | 1,5/2,5 | 3,5/4,5"},
		{text: "id,tags\n1,a;b;c\n2,d|e\n", want: "id/tags | 1/a;b;c | 2/d|e"},
		{text: "country,2023,2024\nPeru,1,2\n", want: "country/2023/2024 | Peru/1/2"},
		{text: "place,1/22/20\nPeru,1\n", want: "place/1/22/20 | Peru/1"},
		{text: "0,1,2\n5,3,8\n", want: "0/1/2 | 5/3/8"},
		{text: "id\tsays\n1\t\"Hi\" he said\n", want: `id/says | 1/"Hi" he said`},
		{text: "5,x\n7,y\n", want: "column_1/column_2 | 5/x | 7/y", settings: settings{Header: new(false)}},
		{text: "5,\n7,y\n", want: "column_1/column_2 | 5/ | 7/y", settings: settings{Header: new(false)}},
		{text: "5,x\n7,y\n", want: "5/x | 7/y", settings: settings{Header: new(true)}},
		{text: "\"a\nb\n\na,b\n1,2\n", want: "a/b | 1/2", settings: settings{SkipRows: new(3)}},
		{text: "a,b\n\"1,2\"\n", want: `a/b | "1/2"`, settings: settings{Quote: "none"}},
		{text: "a,b\n'1,''2',\"\n", want: `a/b | 1,'2/"`, settings: settings{Quote: "'"}},
		{text: "a,b\tc,d\n1,2\t3\n", want: "a,b/c,d | 1,2/3", settings: settings{Format: "tsv"}},
		{text: "a\x01b\n1\x012\n", want: "a/b | 1/2", settings: settings{Delimiter: "\x01"}},
		{text: "a,b\nCAF\xc9\x92S,\x80 5\n", want: "a/b | CAFÉ’S/€ 5"},
		{text: "a,b\n\xc3\xa9,\x81\n", want: "a/b | Ã©/\u0081", settings: settings{Encoding: "latin1"}},
		{text: encode(t, japanese.ShiftJIS, "a|b\nポ|東京\n"), want: "a/b | ポ/東京", settings: settings{Encoding: "shift_jis"}},
	} {
		if got, err := read(c.text, c.settings); err != nil || got.String() != c.want || len(got.rejects) > 0 {
			t.Errorf("%q: got %q, %v, %v; want %q", c.text, got, got.rejects, err, c.want)
		}
	}
}

func TestFilesWithoutRows(t *testing.T) {
	for text, pieces := range map[string]int{"": 0, "\ufeff": 0, "\r\n \n": 0, "a,b": 1, "a,b\r\n\r\n": 1} {
		if got, err := read(text, settings{}); err != nil || got.pieces != pieces || len(got.rows) > 0 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestBadRows(t *testing.T) {
	far := strings.Repeat("1,x\n", pieceBytes/2)
	for _, c := range []struct{ before, bad, text, reason string }{
		{before: "1,\"x\r\ny\"\n", bad: "2,y,z", reason: "too many fields: 3 where 2"},
		{before: "1,x\n", bad: "2,y,", reason: "too many fields"},
		{before: "", bad: "2,y,z", reason: "too many fields"},
		{before: "", bad: "2", reason: "too few fields: 1 where 2"},
		{before: far, bad: "\"2\n3\"", reason: "too few fields"},
		{before: "1,x\n", bad: `2,"say "hi""`, reason: "closing quote"},
		{before: "1,x\n", bad: `2,"say \"hi\""`, reason: "closing quote"},
		{before: "1,é\n", bad: "2,\xe9", text: `2,\xe9`, reason: "encoding"},
		{before: "1,é\n" + far, bad: "2,\xe9", text: `2,\xe9`, reason: "encoding"},
		{before: "1,\xe9\n" + far, bad: "2,é", reason: "encoding"},
		{before: far, bad: "2,\xcc\xee\xf1\xea", text: `2,\xcc\xee\xf1\xea`, reason: "encoding"},
	} {
		got, err := read("id,name\n"+c.before+c.bad+"\n3,z\n", settings{})
		if err != nil || len(got.rejects) != 1 {
			t.Errorf("%q: got %v, %v", c.bad, got.rejects, err)
			continue
		}
		if c.text == "" {
			c.text = c.bad
		}
		line := int64(2 + strings.Count(c.before, "\n"))
		if r := got.rejects[0]; r.File != "in.csv" || r.Line != line || r.Text != c.text || !strings.Contains(r.Reason, c.reason) {
			t.Errorf("%q on line %d: rejected as %+v", c.bad, line, r)
		}
		if last := got.rows[len(got.rows)-1]; !slices.Equal(last, []string{"3", "z"}) || len(got.rows) != strings.Count(c.before, ",")+1 {
			t.Errorf("%q: %d rows, the last %q", c.bad, len(got.rows), last)
		}
	}
}

func TestUnitsAndTotalsAreBadRows(t *testing.T) {
	got, err := read("id,name,weight\n,,kg\n1,x,2\n2,y,3\n\"Total:\",,5\n", settings{})
	if err != nil || got.String() != "id/name/weight | 1/x/2 | 2/y/3" || len(got.rejects) != 2 {
		t.Fatalf("got %s, %v, %v", got, got.rejects, err)
	}
	if units, totals := got.rejects[0], got.rejects[1]; units.Line != 2 || !strings.Contains(units.Reason, `declare "weight"`) ||
		totals.Line != 5 || !strings.Contains(totals.Reason, `declare "id"`) {
		t.Errorf("rejected as %+v", got.rejects)
	}
}

func TestARepeatedHeaderIsABadRow(t *testing.T) {
	const part = "\"é\",n\r\nx,2\r\n"
	got, err := read(part+part+"\ufeff"+part, settings{})
	if err != nil || got.String() != "é/n | x/2 | x/2 | x/2" || len(got.rejects) != 2 {
		t.Fatalf("got %s, %v, %v", got, got.rejects, err)
	}
	if r := got.rejects[1]; r.Line != 5 || !strings.Contains(r.Reason, "repeats the header") {
		t.Errorf("rejected as %+v", r)
	}
	if got, err = read(part+part, settings{Header: new(true)}); err != nil || len(got.rows) != 3 {
		t.Errorf("with header: true, got %s, %v", got, err)
	}
}

func TestLateValueInUnnamedColumn(t *testing.T) {
	got, err := read("a,b,\n"+strings.Repeat("1,2,\n", sampleRows)+"1,2,3\n", settings{})
	if err != nil || len(got.rejects) != 1 || !strings.Contains(got.rejects[0].Reason, "declare column_3") || got.texts[0] != "1,2," {
		t.Errorf("got %v, %v", got.rejects, err)
	}
}

func TestWindows1252FarDown(t *testing.T) {
	got, err := read("id,name\n"+strings.Repeat("1,x\n", pieceBytes/2)+"2,\"C\xf4te\n\"\n3,\x80", settings{})
	if err != nil || len(got.rejects) > 0 || got.guesses["encoding"] != "windows-1252" {
		t.Fatal(err, got.rejects, got.guesses)
	}
	if n := len(got.rows); got.rows[n-2][1] != "Côte\n" || got.rows[n-1][1] != "€" || got.lines[n-1] != int64(n+2) {
		t.Errorf("got %q on lines %d", got.rows[n-2:], got.lines[n-2:])
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		text, want string
		settings   settings
		kind       fault.Kind
	}{
		{text: "a,b\n1,2\n\"x\ny\",\"open\n4,5\n", want: "line 4: a quote opens here and is never closed"},
		{text: "a,\"b\n1,2\n", want: "line 1: a quote opens here"},
		{text: "\"a\"x,b\n1,2\n", want: "line 1: text follows a closing quote"},
		{text: "a,b;c\n1,2;3\n", want: "set delimiter"},
		{text: "name\nLee, Ann\nDoe, Jo\n", want: "set skip_rows to 0 or to 1"},
		{text: "Account:,12\nDate:,today\n\nid,name,amount\n1,x,2\n2,y,3\n3,y,3\n", want: "set skip_rows to 0 or to 3"},
		{text: "name\nAnn\nBob\n\nLee, Ann\nDoe, Jo\n", want: "set skip_rows to 0 or to 4"},
		{text: "first name,\nAnn,\nCy,x\nDi,5\n", want: "set skip_rows to 0 or to 2"},
		{text: "Details,,Values\nid,name,amount\n1,x,2\n", want: "set skip_rows to 0 or to 1"},
		{text: "# from: a, b\nid,name\n1,x\n", want: "set skip_rows to 0 or to 1"},
		{text: "5,x,2024-03-01\n7,y,2024-03-02\n", want: "set header: false"},
		{text: "a,b\n", want: "skip_rows", settings: settings{SkipRows: new(5)}},
		{text: "\xcc\xee\xf1\xea,b\n", want: "line 1: the file is not UTF-8"},
		{text: "PK\x03\x04\x14\x00", want: "Excel workbook"},
		{text: "\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR\x03\x04\x08\x06", want: "binary data"},
		{text: "<!DOCTYPE html>\n<p>Not found\n", want: "HTML"},
		{text: "a", want: "encoding", settings: settings{Encoding: "klingon"}, kind: fault.Settings},
		{text: "a", want: "delimiter", settings: settings{Delimiter: "||"}, kind: fault.Settings},
		{text: "a", want: "quote", settings: settings{Delimiter: `"`}, kind: fault.Settings},
	} {
		if c.kind == "" {
			c.kind = fault.Data
		}
		if got, err := read(c.text, c.settings); fault.KindOf(err) != c.kind || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %s, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestReadErrorsComeBack(t *testing.T) {
	for _, rows := range []int{0, 10_000, 200_000} {
		r := io.MultiReader(strings.NewReader("a,b\n"+strings.Repeat("1,2\n", rows)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := readAll("in.csv", r, settings{}, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d rows: got %v", rows, err)
		}
	}
}
