package typing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

func TestRestartsOnlyWhenTheSchemaChanges(t *testing.T) {
	for values, want := range map[string]int{
		"1|2|3": 0, "a|1|2.5": 0, "4.5|4|1e3": 0, "||word": 0, "|1|word": 0, "25/03/2024|04/03/2024": 0,
		"04/03/2024|25/03/2024": 0, "1|2|2.5": 1, "||1": 1, "1|word": 1, "2024-03-01|2024-03-01 10:00:00": 1,
	} {
		if out := of(untyped("v", split(values)...)).read(t); out.err != nil || out.restarts != want {
			t.Errorf("%s: %d restarts and %v, want %d", values, out.restarts, out.err, want)
		}
	}
}

// input.read compares a read in one piece, a read in many, and Survey.
func TestNothingDependsOnThePieces(t *testing.T) {
	families := [][]string{
		split("1|-20|0|300||4.5|4.0|1E5|1e-3|NaN|007|9007199254740993|18446744073709551617|0.12345678901234567890"),
		split("1|12||1.234|1,234|4,5|4.5|1.234,5|1,234.5|1 234|1.234.567"),
		split("2024-03-01||2024-03-01 10:00:00|2024-03-01T10:00:00Z|01/01/2024|04/03/2024|25/03/2024|03/25/2024|1 Mar 2024|20240301|2024-03-01T10:00:00.1234567|x"),
		split("true|FALSE||1|x"),
	}
	types := [][]string{split("int|float|decimal(38,2)"), split("int|float|decimal(9,3)"), split("date|timestamp|timestamptz"), {"bool"}}
	for seed := range uint64(2500) {
		random := rand.New(rand.NewPCG(seed, 1))
		in := of()
		in.delimiter, in.rows = []string{",", ";", "\t"}[random.IntN(3)], 1+random.IntN(2)
		in.source = pipeline.Source{Columns: map[string]pipeline.Column{}, BadRows: pipeline.BadRows{Max: "100%"}}
		bound, description := random.IntN(3) == 0, in.delimiter
		for _, name := range []string{"a", "b"} {
			family := random.IntN(len(families))
			pool := slices.Clone(families[family])
			random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
			values := make([]string, 5)
			for i := range values {
				values[i] = pool[random.IntN(3)]
			}
			in.files[0].columns = append(in.files[0].columns, untyped(name, values...))
			switch given := types[family][random.IntN(len(types[family]))]; {
			case bound:
				in.bound = append(in.bound, schema.Column{Name: name, Type: schema.Type(given)})
			case random.IntN(4) == 0:
				in.source.Columns[name] = pipeline.Column{Type: given}
			case random.IntN(4) == 0:
				in.source.DateColumn = name
			}
			description += fmt.Sprintf(" %q", values)
		}
		if !t.Run("", func(t *testing.T) { in.read(t) }) {
			t.Fatalf("seed %d: %s, bound %v, declared %v, date column %q", seed, description, in.bound, in.source.Columns, in.source.DateColumn)
		}
	}
}

func TestALaterDateKeepsTheSchema(t *testing.T) {
	first := of(untyped("id", "1"), untyped("note", ""), untyped("amt", "4.5")).read(t)
	in := of(untyped("AMT ", "4"), untyped("id", "2"), untyped("note", "late"))
	in.bound = first.columns
	out := in.read(t)
	out.has(t, "amt", "float", "4")
	out.has(t, "note", "text", "late")
	if !first.columns[1].Untyped {
		t.Error("a column without values has a type")
	}
	if first.columns[1].Untyped = false; !out.columns.Equal(first.columns) {
		t.Errorf("got %+v, want %+v", out.columns, first.columns)
	}
}

func TestALaterDateMaySpellItsTypesAnotherWay(t *testing.T) {
	dayFirst := schema.Column{Type: "date", Formats: []string{"%d/%m/%Y"}}
	for _, c := range []struct {
		bound                   schema.Column
		delimiter, values, want string
	}{
		{schema.Column{Type: "date"}, ",", "2024-03-01|04/03/2024|25/03/2024", "2024-03-01|2024-03-04|2024-03-25"},
		{schema.Column{Type: "date"}, ",", "2024-03-01|04/03/2024", ""},
		{dayFirst, ",", "04/03/2024|2024-03-01|1 Mar 2024", "2024-03-04|2024-03-01|2024-03-01"},
		{dayFirst, ",", "04-03-2024|03-25-2024", "2024-04-03|2024-03-25"},
		{dayFirst, ",", "2024-03-01|04.03.2024", ""},
		{dayFirst, ",", "04/03/2024|03/25/2024", ""},
		{schema.Column{Type: "timestamp"}, ",", "2024-03-01", "2024-03-01T00:00:00"},
		{schema.Column{Type: "int"}, ",", "1|12.0|1.2E+01|1,234,567", "1|12|12|1234567"},
		{schema.Column{Type: "int"}, ",", "1|007", ""},
		{schema.Column{Type: "int"}, ",", "1|1E5", ""},
		{schema.Column{Type: "float"}, ";", "1|1.234|4,5", "1|1234|4.5"},
		{schema.Column{Type: "float"}, ";", "1|1.234", "1|1.234"},
		{schema.Column{Type: "float"}, ";", "1|1,234", ""},
		{schema.Column{Type: "float"}, ",", "1|9007199254740993", ""},
		{schema.Column{Type: "float", Decimal: ","}, ";", "1|1.234", "1|1234"},
		{schema.Column{Type: "float", Decimal: ","}, ",", "1|4.5", "1|4.5"},
		{schema.Column{Type: "bool"}, ",", "true|1", ""},
	} {
		t.Run(c.values, func(t *testing.T) {
			c.bound.Name = "v"
			in := of(untyped("v", split(c.values)...))
			in.bound, in.delimiter = schema.Schema{c.bound}, c.delimiter
			out := in.read(t)
			if c.want == "" {
				out.fails(t, fault.Data, "a.csv, line 3")
			} else if out.has(t, "v", c.bound.Type, c.want); !out.columns.Equal(in.bound) {
				t.Errorf("the schema became %+v", out.columns)
			}
		})
	}
}

func TestAMisfitGivesTheLinesThatMendEveryColumn(t *testing.T) {
	in := of(untyped("amt", "4", "4.5", "4"), untyped("fine", "1", "2", "3"), untyped("zip", "1", "2", "0084"), untyped("at", "", "", "2024-03-01 10:00:00"), untyped("big", "", "", "18446744073709551617"))
	in.bound = schema.Schema{{Name: "amt", Type: "int"}, {Name: "fine", Type: "int"}, {Name: "zip", Type: "int"}, {Name: "at", Type: "date"}, {Name: "big", Type: "int"}}
	in.read(t).fails(t, fault.Data, `a.csv, line 3: column "amt": "4.5"`, "  columns:\n    amt: decimal(38,9)  # or float, which rounds whole numbers of over 15 digits\n    zip: text\n    at: timestamp\n    big: decimal(38,0)")

	in.source.BadRows.Max = "2"
	in.read(t).has(t, "amt", "int", "4")
	in.source.BadRows.Max = "1"
	in.read(t).fails(t, fault.Data, "bad_rows allows 1", "amt: decimal(38,9)")
}

func TestColumnsThatAppearOrVanish(t *testing.T) {
	a := file{name: "a.csv", columns: []raw.Column{untyped("id", "1"), untyped("x", "p")}}
	b := file{name: "b.csv", columns: []raw.Column{untyped("y", "5"), untyped(" X", "q"), untyped("ID", "2")}}
	for _, files := range [][]file{{a, b}, {b, a}} {
		input{files: files}.read(t).fails(t, fault.Data, `"y" is in b.csv but not in a.csv`, "allow_new_columns")
	}
	allow := pipeline.Source{AllowNewColumns: true}
	grown := schema.Schema{{Name: "id", Type: "int"}, {Name: "x", Type: "text"}, {Name: "y", Type: "int", Optional: true}}
	for _, bound := range []schema.Schema{nil, grown[:2], grown} {
		out := input{files: []file{a, b, a}, source: allow, bound: bound}.read(t)
		out.has(t, "x", "text", "p|q|p")
		if out.has(t, "y", "int", "∅|5|∅"); !out.columns.Equal(grown) {
			t.Errorf("got %+v", out.columns)
		}
	}
	input{files: []file{a, b}, bound: grown[:2]}.read(t).fails(t, fault.Data, "b.csv", `"y"`, "allow_new_columns")
	short := file{name: "c.csv", columns: a.columns[:1]}
	input{files: []file{a, short}, bound: grown, source: allow}.read(t).fails(t, fault.Data, "c.csv", `"x" is missing`, "x: {optional: true}")

	a.sparse, b.sparse, short.sparse = true, true, true
	out := input{files: []file{a, b, short}}.read(t)
	out.has(t, "x", "text", "p|q|∅")
	out.has(t, "y", "int", "∅|5|∅")
	input{files: []file{short, b}, bound: grown[:2]}.read(t).fails(t, fault.Data, `"y"`, "allow_new_columns")
}

func TestEmptyInput(t *testing.T) {
	bound := schema.Schema{{Name: "n", Type: "int"}, {Name: "tags", Type: "list<element: utf8, nullable>"}}
	for _, want := range []schema.Schema{nil, bound} {
		out := input{bound: want, source: declaring("n", "int")}.read(t)
		if out.err != nil || len(out.values) != 0 || !out.columns.Equal(want) || out.arrow.NumFields() != len(want) {
			t.Errorf("got %+v", out)
		}
	}
	of(untyped("n")).read(t).has(t, "n", "text", "")
}

func TestQuarantine(t *testing.T) {
	in := of(untyped("n", "1", "oops", "3", "4", "x"), untyped("m", "a", "b", "c", "d", "e"))
	in.files[0].rejects = []source.Reject{{File: "a.csv", Line: 1, Text: "1,2,3", Reason: "3 fields"}}
	in.source = declaring("n", "int")
	in.read(t).fails(t, fault.Data, "a.csv, line 1: 3 fields", "bad_rows")
	for _, limit := range []pipeline.Limit{"3", "50%"} {
		in.source.BadRows.Max = limit
		out := in.read(t)
		out.has(t, "n", "int", "1|3|4")
		out.has(t, "m", "text", "a|c|d")
		if len(out.rejects) != 3 || out.rejects[0].Line != 1 || out.rejects[2].Line != 6 || out.report.Read != 6 || out.report.Rejected != 3 ||
			out.rejects[1] != (source.Reject{File: "a.csv", Line: 3, Text: `{"n":"oops","m":"b"}`, Reason: `column "n": "oops" does not fit the type int`}) {
			t.Errorf("rejects %+v, report %+v", out.rejects, out.report)
		}
	}
	in.source.BadRows.Max = "49%"
	in.read(t).fails(t, fault.Data, "3 of 6 rows are bad", "allows 49%")
	in.source.BadRows.Max = "1"
	out := in.read(t)
	if out.fails(t, fault.Data, "at least 2 rows"); out.report.Read != 3 || fault.SampleOf(out.err) != "1,2,3" {
		t.Errorf("read %d rows, with the sample %q", out.report.Read, fault.SampleOf(out.err))
	}
}

// endless gives the same piece for ever, and counts the chunks that are held.
type endless struct {
	pieces
	piece      raw.Piece
	held, most atomic.Int64
}

func (s *endless) Next() (raw.Piece, error) {
	return func() (*raw.Chunk, error) {
		chunk, err := s.piece()
		if err == nil {
			s.most.Store(max(s.most.Load(), s.held.Add(1)))
			chunk.Done = func() { s.held.Add(-1) }
		}
		return chunk, err
	}, nil
}

func TestLookAheadIsBoundedAndStopsWithTheContext(t *testing.T) {
	stream := &endless{piece: file{columns: []raw.Column{untyped("n", "1", "2")}}.piece(0, 2, false)}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var bytes, rows, got int64
	r, err := Read(ctx, func() (raw.Stream, error) { return stream, nil }, source.Request{Progress: func(b, n int64) { bytes, rows = bytes+b, rows+n }}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for b, failure := range batch.All(r) {
		if err = failure; err == nil {
			if got += b.NumRows(); got == 10_000 {
				cancel()
			}
		}
	}
	if !errors.Is(err, context.Canceled) || r.Close() != nil || r.Close() != nil {
		t.Errorf("ended with %v", err)
	}
	if rows != 10_000 || bytes != 100_000 || stream.held.Load() != 0 || stream.most.Load() > 1000 {
		t.Errorf("told of %d rows and %d bytes; %d chunks are held, and %d were", rows, bytes, stream.held.Load(), stream.most.Load())
	}
}

func TestAFailedPieceFailsTheRead(t *testing.T) {
	for want, piece := range map[string]raw.Piece{
		"unexpected EOF": func() (*raw.Chunk, error) { return nil, io.EOF },
		"moved":          func() (*raw.Chunk, error) { return nil, fault.Errorf(fault.Moved, "moved") },
		"panicked":       func() (*raw.Chunk, error) { panic("boom") },
	} {
		out := readAll(t, func() (raw.Stream, error) { return &endless{piece: piece}, nil }, nil, Options{})
		out.fails(t, map[string]fault.Kind{"moved": fault.Moved, "panicked": fault.Data}[want], want)
	}
}
