package split

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source/raw"
)

var days = period.Calendar{Unit: period.Day, Zone: time.UTC}

// columns has five rows. Its first column is the day since 1970.
func columns(t *testing.T) []raw.Column {
	t.Helper()
	i64, text := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	var out []raw.Column
	for i, c := range []struct {
		of     arrow.DataType
		values string
	}{
		{i64, `[0, 0, 0, 1, 1]`},
		{text, `["", null, "` + strings.Repeat("é", 200) + `", "a", null]`},
		{arrow.FixedWidthTypes.Boolean, `[true, null, false, true, false]`},
		{&arrow.Decimal128Type{Precision: 30, Scale: 2}, `["1.50", null, "-2", "3", "4"]`},
		{arrow.BinaryTypes.Binary, `["AAE=", "", null, "AA==", ""]`},
		{arrow.ListOf(arrow.ListOf(i64)), `[[[1, null], null, []], null, [], [[2]], [[3]]]`},
		{arrow.FixedSizeListOf(2, text), `[["a", "b"], null, [null, "c"], ["d", "e"], null]`},
		{arrow.MapOf(text, i64), `[[{"key": "k", "value": 1}], null, [], [{"key": "j", "value": null}], []]`},
		{arrow.StructOf(arrow.Field{Name: "x", Type: text, Nullable: true}), `[{"x": "a"}, null, {"x": null}, {"x": "b"}, null]`},
		{arrow.Null, `[null, null, null, null, null]`},
	} {
		values, _, err := array.FromJSON(memory.DefaultAllocator, c.of, strings.NewReader(c.values))
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, raw.Column{Name: string(rune('a' + i)), Kind: raw.Typed, Values: values})
	}
	return out
}

// sliced gives the columns in pieces of step rows.
type sliced struct {
	columns  []raw.Column
	at, step int
}

func (*sliced) Guesses() map[string]string { return nil }
func (*sliced) Close() error               { return nil }

func (s *sliced) Next() (raw.Piece, error) {
	from, to := s.at, min(s.at+s.step, s.columns[0].Values.Len())
	if s.at = to; from == to {
		return nil, io.EOF
	}
	chunk := &raw.Chunk{File: "f", Rows: to - from, Line: func(row int) int64 { return int64(from + row + 1) }}
	for _, c := range s.columns {
		c.Values = array.NewSlice(c.Values, int64(from), int64(to))
		chunk.Columns = append(chunk.Columns, c)
	}
	return func() (*raw.Chunk, error) { return chunk, nil }, nil
}

// failing has a piece that fails in place of each of the stream's.
type failing struct {
	sliced
	piece raw.Piece
}

func (f *failing) Next() (raw.Piece, error) {
	_, err := f.sliced.Next()
	return f.piece, err
}

func TestAFailedPieceLeavesNoSplit(t *testing.T) {
	for want, piece := range map[string]raw.Piece{
		"unexpected EOF": func() (*raw.Chunk, error) { return nil, io.EOF },
		"panicked":       func() (*raw.Chunk, error) { panic("boom") },
	} {
		dir := t.TempDir()
		open := func() raw.Stream { return &failing{sliced{columns: columns(t), step: 1}, piece} }
		_, err := Ensure(t.Context(), filepath.Join(dir, "a"+Extension), 1, open, Options{})
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("got %v, and %v is left", err, left)
		}
	}
}

func ensure(t *testing.T, path string, step int) (*Index, *os.File) {
	t.Helper()
	index, err := Ensure(t.Context(), path, 1, func() raw.Stream { return &sliced{columns: columns(t), step: step} }, Options{
		Calendar: days, DateColumn: "a", Files: []string{"f"},
		Instants: func(c raw.Column) (micros []int64, ok []bool, err error) {
			for _, day := range c.Values.(*array.Int64).Int64Values() {
				micros, ok = append(micros, day*(24*time.Hour).Microseconds()), append(ok, true)
			}
			return micros, ok, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = content.Close() })
	return index, content
}

func TestEveryTypeComesBackWhereverThePiecesWereCut(t *testing.T) {
	dir, first := t.TempDir(), days.At(time.Unix(0, 0))
	digests := map[string]bool{}
	for step := 1; step <= 5; step++ {
		index, content := ensure(t, filepath.Join(dir, string(rune('0'+step))), step)
		for date, rows := range map[period.Period][2]int64{first: {0, 3}, first.Next(): {3, 5}} {
			digests[index.RowsOf(date).Digest] = true
			piece, err := index.Stream(content, date).Next()
			if err != nil {
				t.Fatal(err)
			}
			chunk, err := piece()
			if err != nil || chunk.Line(1) != rows[0]+2 {
				t.Fatalf("step %d: %v, or a wrong line", step, err)
			}
			for i, c := range columns(t) {
				if want := array.NewSlice(c.Values, rows[0], rows[1]); !array.Equal(chunk.Columns[i].Values, want) {
					t.Errorf("step %d: got %v, want %v", step, chunk.Columns[i].Values, want)
				}
			}
		}
	}
	if kept, _ := os.ReadDir(dir); len(digests) != 2 || len(kept) != 1 {
		t.Errorf("two dates have %d digests, and the cache keeps %v", len(digests), kept)
	}
}

func TestADamagedSplitIsNoticedAndMadeAgain(t *testing.T) {
	path, first := filepath.Join(t.TempDir(), "split"), days.At(time.Unix(0, 0))
	ensure(t, path, 5)
	stored, err := os.ReadFile(path)
	if stored[10]++; err != nil || os.WriteFile(path, stored, 0o600) != nil {
		t.Fatal("cannot damage the split")
	}
	for _, sound := range []bool{false, true} {
		index, content := ensure(t, path, 5)
		if _, err := index.Stream(content, first).Next(); (err == nil) != sound || errors.Is(err, io.EOF) {
			t.Errorf("sound: %v, error: %v", sound, err)
		}
	}
}
