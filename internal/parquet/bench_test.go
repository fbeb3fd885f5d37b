package parquet

import (
	"bytes"
	"context"
	stdcsv "encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/csv"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/source/typing"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

const benchBatchRows = 4096

type nowhere struct{}

func (nowhere) Create(context.Context, string) (io.WriteCloser, error) { return nowhere{}, nil }
func (nowhere) Write(p []byte) (int, error)                            { return len(p), nil }
func (nowhere) Close() error                                           { return nil }

// parking parses a CSV whose columns are each drawn from the public sample, with
// new summons numbers and plates. A last column has 2,000 values.
func parking(b *testing.B, rows int) []arrow.RecordBatch {
	content, err := os.ReadFile(testenv.Shared(b, "data", "pv_2018_sample.csv"))
	must(b, err)
	sample, err := stdcsv.NewReader(bytes.NewReader(content)).ReadAll()
	must(b, err)
	var text bytes.Buffer
	out, rng := stdcsv.NewWriter(&text), rand.New(rand.NewPCG(1, 1))
	must(b, out.Write(append(sample[0], "bucket")))
	for n := range rows {
		row := []string{strconv.Itoa(8_700_000_000 + n), fmt.Sprintf("%07X", rng.Uint32()>>4)}
		for i := len(row); i < len(sample[0]); i++ {
			row = append(row, sample[1+rng.IntN(len(sample)-1)][i])
		}
		must(b, out.Write(append(row, strconv.Itoa(rng.IntN(2000)))))
	}
	out.Flush()
	r, err := typing.Read(b.Context(), func() (raw.Stream, error) {
		return csv.Open("parking.csv", bytes.NewReader(text.Bytes()), pipeline.Source{})
	}, source.Request{}, typing.Options{Zone: time.UTC})
	must(b, err)
	defer r.Close()
	var all []arrow.RecordBatch
	for some, err := range batch.All(r) {
		must(b, err)
		some.Retain()
		all = append(all, some)
	}
	return all
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func benchmarkWrite(b *testing.B, batches []arrow.RecordBatch, keys ...string) {
	b.ReportAllocs()
	start := cpuSeconds()
	for b.Loop() {
		_, err := Write(b.Context(), batch.Of(batches[0].Schema(), batches...), keys, nowhere{})
		must(b, err)
	}
	b.ReportMetric((cpuSeconds()-start)/float64(b.N)*1e3, "cpu-ms/op")
}

func BenchmarkParking(b *testing.B) {
	some := parking(b, 250_000)
	rows := slices.Repeat(some, 12) // 3,000,000 rows
	b.Run("states", func(b *testing.B) { benchmarkWrite(b, rows, "Registration State") })
	b.Run("2000 partitions", func(b *testing.B) { benchmarkWrite(b, rows, "bucket") })
	b.Run("10 rows", func(b *testing.B) { benchmarkWrite(b, []arrow.RecordBatch{rows[0].NewSlice(0, 10)}) })
	b.Run("scan 250,000 rows", func(b *testing.B) {
		to := newMemoryTarget()
		listing, err := Write(b.Context(), batch.Of(some[0].Schema(), some...), []string{"Registration State"}, to)
		must(b, err)
		start := cpuSeconds()
		for b.Loop() {
			r, err := Scan(b.Context(), listing, to.opener, nil)
			must(b, err)
			for _, err := range batch.All(r) {
				must(b, err)
			}
			must(b, r.Close())
		}
		b.ReportMetric((cpuSeconds()-start)/float64(b.N)*1e3, "cpu-ms/op")
	})
}

func BenchmarkNarrowNumbers(b *testing.B) {
	fields := []arrow.Field{field("k", intType), field("id", intType), field("x", arrow.PrimitiveTypes.Float64), field("n", intType)}
	all := randomBatch(1, 64*benchBatchRows, fields, []spread{{8, 0}, {1 << 40, 0}, {1 << 40, 0}, {1000, 0.05}})
	var some []arrow.RecordBatch
	for at := int64(0); at < all.NumRows(); at += benchBatchRows {
		some = append(some, all.NewSlice(at, at+benchBatchRows))
	}
	benchmarkWrite(b, slices.Repeat(some, 38), "k") // 10,000,000 rows
}
