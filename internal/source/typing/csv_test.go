package typing

import (
	"bytes"
	stdcsv "encoding/csv"
	"fmt"
	"math/big"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/csv"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

func openCSV(content []byte) func() (raw.Stream, error) {
	return func() (raw.Stream, error) { return csv.Open("a.csv", bytes.NewReader(content), pipeline.Source{}) }
}

func parkingSample(t testing.TB) []byte {
	content, err := os.ReadFile(testenv.Shared(t, "data", "pv_2018_sample.csv"))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestParkingSample(t *testing.T) {
	content := parkingSample(t)
	rows, err := stdcsv.NewReader(bytes.NewReader(content)).ReadAll()
	out := readAll(t, openCSV(content), nil, Options{})
	if err != nil || out.err != nil {
		t.Fatal(err, out.err)
	}
	for name, want := range map[string]schema.Type{
		"Summons Number": "int", "Issue Date": "timestamp", "Vehicle Expiration Date": "float", "Violation Location": "text",
		"Registration State": "text", "Unregistered Vehicle?": "int", "Hydrant Violation": "text",
	} {
		if i, _ := schema.Find(out.columns.Names(), name); out.columns[i].Type != want {
			t.Errorf("%s is %s, want %s", name, out.columns[i].Type, want)
		}
	}
	for i, column := range out.columns {
		for row, record := range rows[1:] {
			got, want := out.values[column.Name][row], record[i]
			switch {
			case want == "":
				want = null
			case column.Type == schema.Timestamp:
				want = strings.TrimSuffix(want, ".000")
			case column.Type == schema.Float:
				value, _ := new(big.Rat).SetString(want)
				want = value.RatString()
			}
			if got != want {
				t.Fatalf("line %d, %s: got %q, want %q", row+2, column.Name, got, want)
			}
		}
	}
}

func TestAValueFarDownWidensItsColumn(t *testing.T) {
	content := []byte("zone;amount;Mid\n")
	const rows = 300_000
	for i := range rows {
		content = fmt.Appendf(content, "%d;%d;\n", i, i)
	}
	out := readAll(t, openCSV(append(content, "007;4,5;true\n"...)), nil, Options{})
	want := schema.Schema{{Name: "zone", Type: "text"}, {Name: "amount", Type: "float", Decimal: ","}, {Name: "Mid", Type: "bool"}}
	if out.err != nil || out.restarts != 1 || !out.columns.Equal(want) || out.report.Read != rows+1 {
		t.Fatalf("got %+v after %d restarts and %d rows: %v", out.columns, out.restarts, out.report.Read, out.err)
	}
	if got := out.values["amount"][rows-1:]; got[0] != "299999" || got[1] != "4.5" || out.values["zone"][rows] != "007" {
		t.Errorf("the last amounts are %q", got)
	}
}

// BenchmarkParking types 3,000,000 parking rows that are already cut into columns.
func BenchmarkParking(b *testing.B) {
	header, body, _ := bytes.Cut(parkingSample(b), []byte("\n"))
	stream, err := openCSV(fmt.Appendf(nil, "%s\n%s", header, bytes.Repeat(body, 4)))()
	if err != nil {
		b.Fatal(err)
	}
	defer stream.Close()
	first, _ := stream.Next()
	chunk, err := first()
	if err != nil {
		b.Fatal(err)
	}
	piece := file{columns: chunk.Columns}.piece(0, chunk.Rows, false)
	open := func() (raw.Stream, error) {
		s := &pieces{delimiter: ","}
		for range 3_000_000 / chunk.Rows {
			s.left = append(s.left, piece)
		}
		return s, nil
	}
	for name, run := range map[string]func() error{
		"read": func() error {
			r, err := Read(b.Context(), open, source.Request{}, Options{})
			if err != nil {
				return err
			}
			for _, err = range batch.All(r) {
			}
			_ = r.Close()
			return err
		},
		"survey": func() error {
			stream, _ := open()
			_, err := Survey(b.Context(), stream, Options{})
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			start := cpuTime(b)
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
