package csv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

// table is all that a stream gave. Null is "".
type table struct {
	names   []string
	rows    [][]string
	lines   []int64
	texts   []string
	rejects []source.Reject
	guesses map[string]string
	pieces  int
	bytes   int64
}

// String spells the table as a/b | 1/2.
func (t table) String() string {
	rows := []string{strings.Join(t.names, "/")}
	for _, row := range t.rows {
		rows = append(rows, strings.Join(row, "/"))
	}
	return strings.Join(rows, " | ")
}

// readAll reads r in pieces of the given size, or of the usual one if it is 0.
func readAll(name string, r io.Reader, settings pipeline.Source, size int) (t table, err error) {
	s, err := open(name, r, settings)
	if err != nil {
		return t, err
	}
	defer s.Close()
	if size > 0 {
		s.size = size
	}
	for {
		piece, err := s.Next()
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
			t.guesses = s.Guesses()
			return t, nil
		}
		if err != nil {
			return t, err
		}
		chunk, err := piece()
		if err != nil {
			return t, err
		}
		t.pieces++
		t.bytes += chunk.Bytes
		t.rejects = append(t.rejects, chunk.Rejects...)
		t.names = nil
		rows := make([][]string, chunk.Rows)
		for _, column := range chunk.Columns {
			t.names = append(t.names, column.Name)
			values := column.Values.(*array.String)
			if err := values.ValidateFull(); err != nil {
				return t, err
			}
			nulls := 0
			for i := range rows {
				rows[i] = append(rows[i], strings.Clone(values.Value(i)))
				if settings.QuotedEmpty == "text" && values.IsValid(i) && values.Value(i) == "" {
					rows[i][len(rows[i])-1] = "(empty)"
				} else if values.IsNull(i) != (values.Value(i) == "") {
					return t, fmt.Errorf("value %q has the wrong validity", values.Value(i))
				}
				if values.IsNull(i) {
					nulls++
				}
			}
			if nulls != values.NullN() {
				return t, fmt.Errorf("%d nulls are counted as %d", nulls, values.NullN())
			}
		}
		for i := range rows {
			t.lines, t.texts = append(t.lines, chunk.Line(i)), append(t.texts, chunk.Text(i))
		}
		t.rows = append(t.rows, rows...)
		chunk.Release()
	}
}

func read(text string, settings pipeline.Source) (table, error) {
	return readAll("in.csv", strings.NewReader(text), settings, 0)
}

func contents(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSpectrum(t *testing.T) {
	dir := testenv.Shared(t, "data", "csv-spectrum")
	files, err := filepath.Glob(filepath.Join(dir, "csvs", "*.csv"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".csv")
		t.Run(name, func(t *testing.T) {
			var want, got []map[string]string
			if err := json.Unmarshal([]byte(contents(t, filepath.Join(dir, "json", name+".json"))), &want); err != nil {
				t.Fatal(err)
			}
			table, err := read(contents(t, file), pipeline.Source{})
			if err != nil || len(table.rejects) > 0 {
				t.Fatal(err, table.rejects)
			}
			for _, row := range table.rows {
				object := map[string]string{}
				for i, value := range row {
					object[table.names[i]] = value
				}
				got = append(got, object)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestParkingSample(t *testing.T) {
	text := contents(t, testenv.Shared(t, "data", "pv_2018_sample.csv"))
	got, err := read(text, pipeline.Source{})
	if err != nil || len(got.rejects) > 0 {
		t.Fatal(err, got.rejects)
	}
	if len(got.rows) != 1000 || len(got.names) != 43 || got.names[30] != "Days Parking In Effect" || got.bytes != int64(len(text)) {
		t.Errorf("%d rows in %d bytes, columns %q", len(got.rows), got.bytes, got.names)
	}
}
