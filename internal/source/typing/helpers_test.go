package typing

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

const null = "∅"

// file is an input of a test: whole columns, which a stream cuts into pieces.
type file struct {
	name    string
	sparse  bool
	columns []raw.Column
	rejects []source.Reject
}

func strs(name string, kind raw.Kind, values ...string) raw.Column {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for _, v := range values {
		if v == null {
			b.AppendNull()
		} else {
			b.Append(v)
		}
	}
	return raw.Column{Name: name, Kind: kind, Values: b.NewArray()}
}

func untyped(name string, values ...string) raw.Column { return strs(name, raw.Untyped, values...) }

func typed(name string, t arrow.DataType, values string) raw.Column {
	a, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(values))
	if err != nil {
		panic(err)
	}
	return raw.Column{Name: name, Kind: raw.Typed, Values: a}
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// input is what a test reads, and how.
type input struct {
	files     []file
	delimiter string
	// rows is the size of a piece. padding is how many pieces without rows
	// follow the first, which puts the others beyond the sample.
	rows, padding int
	source        pipeline.Source
	zone          *time.Location
	bound         schema.Schema
}

func of(columns ...raw.Column) input {
	return input{files: []file{{name: "a.csv", columns: columns}}}
}

type pieces struct {
	left      []raw.Piece
	delimiter string
}

func (s *pieces) Guesses() map[string]string { return map[string]string{"delimiter": s.delimiter} }
func (s *pieces) Close() error               { return nil }

func (s *pieces) Next() (raw.Piece, error) {
	if len(s.left) == 0 {
		return nil, io.EOF
	}
	next := s.left[0]
	s.left = s.left[1:]
	return next, nil
}

func (in input) open() (raw.Stream, error) {
	s := &pieces{delimiter: cmp.Or(in.delimiter, ",")}
	for _, f := range in.files {
		total := f.columns[0].Values.Len()
		size := cmp.Or(in.rows, total, 1)
		for from := 0; from == 0 || from < total; from += size {
			s.left = append(s.left, f.piece(from, min(from+size, total), from == 0))
			for len(s.left) <= in.padding {
				s.left = append(s.left, f.piece(0, 0, false))
			}
		}
	}
	return s, nil
}

func (f file) piece(from, to int, rejects bool) raw.Piece {
	return func() (*raw.Chunk, error) {
		chunk := &raw.Chunk{File: f.name, Rows: to - from, Sparse: f.sparse, Bytes: int64(to-from) * 10, Rejects: pick(rejects, f.rejects, nil),
			Line: func(row int) int64 { return int64(from+row) + 2 }}
		for _, column := range f.columns {
			column.Values = array.NewSlice(column.Values, int64(from), int64(to))
			chunk.Columns = append(chunk.Columns, column)
		}
		return chunk, nil
	}
}

// outcome is everything that a read gave.
type outcome struct {
	columns  schema.Schema
	arrow    *arrow.Schema
	values   map[string][]string
	report   source.Report
	rejects  []source.Reject
	restarts int
	err      error
}

func (in input) options() Options { return Options{Source: in.source, Zone: in.zone} }

func readAll(t testing.TB, open func() (raw.Stream, error), bound schema.Schema, opts Options) outcome {
	t.Helper()
	req := source.Request{Bound: bound}
	for restarts := range 2 {
		out := outcome{values: map[string][]string{}, restarts: restarts}
		req.Reject = func(r source.Reject) error { out.rejects = append(out.rejects, r); return nil }
		r, err := Read(t.Context(), open, req, opts)
		if err != nil {
			return outcome{err: err}
		}
		for b, err := range batch.All(r) {
			if out.err = err; err != nil {
				break
			}
			for i, column := range b.Columns() {
				for row := range column.Len() {
					value := null
					if column.IsValid(row) {
						value = strings.Clone(formatValue(column, row))
					}
					out.values[b.ColumnName(i)] = append(out.values[b.ColumnName(i)], value)
				}
			}
		}
		out.columns, out.arrow, out.report = r.Columns(), r.Schema(), r.Report()
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		restart, again := errors.AsType[*source.Restart](out.err)
		if !again {
			return out
		}
		req.Surveyed = restart.Surveyed
	}
	t.Fatal("restarted twice")
	return outcome{}
}

// read reads the input whole and again a row at a time beyond the sample, and requires the same of both.
func (in input) read(t testing.TB) outcome {
	t.Helper()
	whole := readAll(t, in.open, in.bound, in.options())
	in.rows, in.padding = cmp.Or(in.rows, 1), sampleChunks
	shorten := readAll(t, in.open, in.bound, in.options())
	if whole.err != nil || shorten.err != nil {
		if whole.err == nil || shorten.err == nil || fault.KindOf(whole.err) != fault.KindOf(shorten.err) {
			t.Fatalf("read whole: %v\nread in pieces: %v", whole.err, shorten.err)
		}
		return shorten
	}
	if !whole.columns.Equal(shorten.columns) || fmt.Sprint(whole.values, whole.rejects) != fmt.Sprint(shorten.values, shorten.rejects) {
		t.Fatalf("read whole: %+v %q %v\nread in pieces: %+v %q %v", whole.columns, whole.values, whole.rejects, shorten.columns, shorten.values, shorten.rejects)
	}
	if in.bound == nil {
		stream, _ := in.open()
		if surveyed, err := Survey(t.Context(), stream, in.options()); err != nil || !surveyed.Equal(shorten.columns) {
			t.Fatalf("Survey gives %+v, %v; Read gives %+v", surveyed, err, shorten.columns)
		}
	}
	return shorten
}

// has requires a column's type and its values, which are joined by |.
func (o outcome) has(t testing.TB, name string, want schema.Type, values string) {
	t.Helper()
	if o.err != nil {
		t.Fatal(o.err)
	}
	i, err := schema.Find(o.columns.Names(), name)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(o.values[name], "|"); o.columns[i].Type != want || batch.TypeOf(o.arrow.Field(i).Type) != want || got != values {
		t.Errorf("%s is %s %q, want %s %q", name, o.columns[i].Type, got, want, values)
	}
}

func (o outcome) fails(t testing.TB, kind fault.Kind, parts ...string) {
	t.Helper()
	if o.err == nil || fault.KindOf(o.err) != kind {
		t.Fatalf("got %v with %+v %q, want a %s error", o.err, o.columns, o.values, kind)
	}
	for _, part := range parts {
		if !strings.Contains(o.err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, o.err)
		}
	}
}

func declaring(name, dataType string, formats ...string) pipeline.Source {
	return pipeline.Source{Columns: map[string]pipeline.Column{name: {Type: dataType, Formats: formats}}}
}

func zoneNamed(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func split(values string) []string { return strings.Split(values, "|") }
