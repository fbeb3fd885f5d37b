package csv

import (
	stdcsv "encoding/csv"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/array"
	"pgregory.net/rapid"

	"github.com/idemdata/idem/internal/source/charset"
	"github.com/idemdata/idem/pipeline"
)

// exact leaves nothing to guess.
var exact = settings{Delimiter: ",", Encoding: "utf-8", SkipRows: new(0), Header: new(true), Columns: map[string]pipeline.Column{"a": {}, "b": {}}}

func TestClassifiersAgree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 2000 {
		delimiter, quote := byte(1+random.IntN(127)), byte(1+random.IntN(127))
		alphabet := []byte{delimiter, delimiter ^ 1, quote, '\r', '\n', 0, 'x', byte(random.IntN(128 + round%2*128))}
		text := make([]byte, blockBytes*random.IntN(5))
		want := make([]classes, len(text)/blockBytes)
		ascii := true
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
			ascii = ascii && text[i] < utf8.RuneSelf
			c := &want[i/blockBytes]
			for mask, wanted := range map[*uint64]byte{&c.delimiters: delimiter, &c.quotes: quote, &c.returns: '\r', &c.feeds: '\n'} {
				if text[i] == wanted {
					*mask |= 1 << (i % blockBytes)
				}
			}
		}
		for _, f := range []func([]classes, []byte, byte, byte) bool{classify, classifyPortable} {
			got := make([]classes, len(want))
			if f(got, text, delimiter, quote) != ascii || !slices.Equal(got, want) {
				t.Fatalf("%q: got %x, want %x", text, got, want)
			}
		}
	}
}

func TestWrittenRowsReadBack(t *testing.T) {
	value := rapid.OneOf(rapid.StringMatching(`[a",\r\n é]{0,8}`), rapid.StringMatching(`[a-z"]{0,90}`))
	for seed := range 400 {
		var (
			width     = 2 + seed%5
			delimiter = []string{",", ", ", "\t"}[seed%3]
			random    = rand.New(rand.NewPCG(uint64(seed), 0))
			want      = rapid.SliceOfN(rapid.SliceOfN(value, width, width), seed%4*30, 150).Example(seed)
			text      = strings.Join(distinctNames(make([]string, width)), delimiter)
			lines     []int64
			texts     []string
		)
		for _, row := range want {
			text += []string{"\n", "\r\n", "\r", "\n\n"}[random.IntN(4)]
			fields := slices.Clone(row)
			for i, v := range row {
				if strings.ContainsAny(v, ",\r\n") || strings.HasPrefix(v, `"`) || i == 0 && strings.TrimSpace(v) == "" || random.IntN(8) == 0 {
					fields[i] = `"` + strings.ReplaceAll(v, `"`, `""`) + `"`
				}
			}
			lines, texts = append(lines, 1+charset.CountLines([]byte(text))), append(texts, strings.Join(fields, delimiter))
			text += texts[len(texts)-1]
		}
		set := exact
		set.Delimiter = delimiter
		for _, size := range []int{blockBytes, 3 * blockBytes, 0} {
			got, err := readAll("in.csv", strings.NewReader(text), set, size)
			if err != nil || len(got.rejects) > 0 || !slices.EqualFunc(got.rows, want, slices.Equal) || !slices.Equal(got.lines, lines) || !slices.Equal(got.texts, texts) {
				t.Fatalf("seed %d, pieces of %d: %q\ngot %q on lines %d, %v, %v", seed, size, text, got.rows, got.lines, got.rejects, err)
			}
		}
	}
}

// Pieces without quotes take a path of their own, which depends on their longest field.
func TestPlainRowsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	longest := []int{0, 1, 15, 16, 17, 31, 32, 33, 64, 65, 200}
	for _, rows := range []int{1, 63, 64, 65, 128, 5000} {
		want := make([][]string, rows)
		var text strings.Builder
		text.WriteString(strings.Join(distinctNames(make([]string, len(longest)+1)), ","))
		for i := range want {
			want[i] = []string{strconv.Itoa(i)}
			for _, n := range longest {
				want[i] = append(want[i], letters(random, random.IntN(n+1)))
			}
			text.WriteString([]string{"\n", "\r\n"}[random.IntN(2)] + strings.Join(want[i], ","))
		}
		if got, err := read(text.String(), exact); err != nil || !slices.EqualFunc(got.rows, want, slices.Equal) {
			t.Errorf("%d rows are not read back: %v", rows, err)
		}
	}
}

func TestPiecesDecodeSideBySide(t *testing.T) {
	const rows = 20_000
	s, err := open("in.csv", strings.NewReader("a,b\n"+strings.Repeat("1,\"x\r\n\"\"é\"\r\n", rows)), settings{})
	if err != nil {
		t.Fatal(err)
	}
	s.size = 16 * blockBytes
	var group sync.WaitGroup
	seen := make([]bool, rows)
	for piece, err := s.Next(); err == nil; piece, err = s.Next() {
		group.Go(func() {
			chunk, err := piece()
			if err != nil {
				t.Error(err)
				return
			}
			defer chunk.Release()
			for i := range chunk.Rows {
				seen[chunk.Line(i)/2-1] = chunk.Columns[1].Values.(*array.String).Value(i) == "x\r\n\"é"
			}
		})
	}
	group.Wait()
	if i := slices.Index(seen, false); i >= 0 {
		t.Errorf("row %d is missing or wrong", i)
	}
}

// FuzzAgainstStandard compares with encoding/csv where the two mean to agree,
// and checks everywhere that the size of pieces changes nothing.
func FuzzAgainstStandard(f *testing.F) {
	for _, seed := range []string{"1,2\n\"a\"\"\n\",\n3\n", "7,12\" pipe\r\n\"a\"b,\"", strings.Repeat("\"x,\",é\r\n", 20)} {
		f.Add(seed)
	}
	f.Fuzz(compareWithStandard)
}

func TestScrambledText(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	parts := []string{"x", "é", ",", "\n", "\r\n", `"a,b"`, "\"\n\"", `""`, " ", "a longer value", `"`, "\r", "\xe9"}
	for round := range 1500 {
		var body strings.Builder
		for range random.IntN(90) {
			if round%2 == 0 {
				body.WriteString(parts[random.IntN(len(parts))])
			} else { // whole fields, which encoding/csv accepts more often
				body.WriteString(parts[random.IntN(10)] + parts[2+random.IntN(3)])
			}
		}
		compareWithStandard(t, body.String())
	}
}

func compareWithStandard(t *testing.T, body string) {
	text := "a,b\n1,2\n" + body
	got, err := read(text, exact)
	small, smallErr := readAll("in.csv", strings.NewReader(text), exact, blockBytes)
	if (err == nil) != (smallErr == nil) || err != nil && err.Error() != smallErr.Error() {
		t.Fatalf("small pieces give %v, large ones %v", smallErr, err)
	}
	if small.pieces = got.pieces; err == nil && !strings.Contains(body, ctrlZ) && !reflect.DeepEqual(got, small) {
		t.Fatalf("small pieces give %#v, large ones %#v", small, got)
	}

	// encoding/csv knows no lone CR, and drops the CR of a quoted CRLF.
	if !utf8.ValidString(body) || strings.ContainsAny(strings.ReplaceAll(body, "\r\n", ""), "\r"+ctrlZ) {
		return
	}
	standard := stdcsv.NewReader(strings.NewReader(text))
	standard.FieldsPerRecord = -1
	var want [][]string
	var lines, rejected []int64
	for start := int64(0); ; start = standard.InputOffset() {
		row, standardErr := standard.Read()
		if errors.Is(standardErr, io.EOF) {
			break
		} else if standardErr != nil {
			return
		}
		switch line, _ := standard.FieldPos(0); {
		case line == 1 || strings.Trim(text[start:standard.InputOffset()], ", \t\r\n") == "":
		case len(row) == 2:
			want, lines = append(want, row), append(lines, int64(line))
		default:
			rejected = append(rejected, int64(line))
		}
	}
	for _, row := range got.rows {
		row[0], row[1] = strings.ReplaceAll(row[0], "\r\n", "\n"), strings.ReplaceAll(row[1], "\r\n", "\n")
	}
	var gotRejected []int64
	for _, r := range got.rejects {
		gotRejected = append(gotRejected, r.Line)
	}
	if err != nil || !reflect.DeepEqual(got.rows, want) || !slices.Equal(got.lines, lines) || !slices.Equal(gotRejected, rejected) {
		t.Fatalf("got %q on lines %d, %v, %v; want %q on lines %d, rejects on %d", got.rows, got.lines, got.rejects, err, want, lines, rejected)
	}
}

// FuzzGuesses checks that no guess loses a line: each is above the header, blank, a row or a reject.
func FuzzGuesses(f *testing.F) {
	for _, seed := range []string{"sep=;\n# x\nSales report;;\n\na;b;\n1;2;\n", "a, b\n1, 2\n3\n", "\xff\xfea\x00", "a\tb\n\xe9\t\"\"\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := read(text, settings{})
		if err != nil || got.pieces == 0 || got.guesses["encoding"] != "utf-8" || strings.ContainsAny(text, "\"\r") {
			return
		}
		accounted := slices.Clone(got.lines)
		for _, r := range got.rejects {
			accounted = append(accounted, r.Line)
		}
		above, _ := strconv.Atoi(got.guesses["skip_rows"])
		for i, line := range strings.Split(text, "\n") {
			if i > above && strings.Trim(line, got.guesses["delimiter"]+" \t"+ctrlZ) != "" && !slices.Contains(accounted, int64(i+1)) {
				t.Fatalf("line %d is lost: %#v", i+1, got)
			}
		}
	})
}
