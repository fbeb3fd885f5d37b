package parquet

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/testenv"
)

const benchBatchRows = 4096

type nowhere struct{}

func (nowhere) Create(context.Context, string) (io.WriteCloser, error) { return nowhere{}, nil }
func (nowhere) Write(p []byte) (int, error)                            { return len(p), nil }
func (nowhere) Close() error                                           { return nil }

// parking draws each column by itself from the public sample, with new summons
// numbers and plates. A last column has 2,000 values.
func parking(b *testing.B, batches int) []arrow.RecordBatch {
	content, err := os.ReadFile(testenv.Shared(b, "data", "pv_2018_sample.csv"))
	must(b, err)
	sample, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	must(b, err)
	var fields []arrow.Field
	for i, name := range sample[0] {
		fields = append(fields, field(name, intType))
		if slices.ContainsFunc(sample[1:], func(row []string) bool {
			n, _ := strconv.Atoi(row[i])
			return row[i] != "" && strconv.Itoa(n) != row[i]
		}) {
			fields[i].Type = textType
		}
	}
	rows := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(append(fields, field("bucket", intType)), nil))
	rng := rand.New(rand.NewPCG(1, 1))
	var all []arrow.RecordBatch
	for n := range batches {
		for i, column := range rows.Fields() {
			for row := range benchBatchRows {
				var text string
				switch i {
				case 0:
					text = strconv.Itoa(8_700_000_000 + n*benchBatchRows + row)
				case 1:
					text = fmt.Sprintf("%07X", rng.Uint32()>>4)
				case len(fields):
					text = strconv.Itoa(rng.IntN(2000))
				default:
					text = sample[1+rng.IntN(len(sample)-1)][i]
				}
				if text == "" {
					column.AppendNull()
				} else {
					must(b, column.AppendValueFromString(text))
				}
			}
		}
		all = append(all, rows.NewRecordBatch())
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
	var size int64
	start := cpuSeconds()
	for b.Loop() {
		layout, err := Write(b.Context(), batch.Of(batches[0].Schema(), batches...), keys, nowhere{})
		must(b, err)
		size = 0
		for _, file := range layout.Files {
			size += file.Bytes
		}
	}
	b.ReportMetric((cpuSeconds()-start)/float64(b.N)*1e3, "cpu-ms/op")
	b.ReportMetric(float64(size)/1e6, "file-MB")
}

func BenchmarkParking(b *testing.B) {
	some := parking(b, 61)
	rows := slices.Repeat(some, 12) // 3,000,000 rows
	b.Run("states", func(b *testing.B) { benchmarkWrite(b, rows, "Registration State") })
	b.Run("2000 partitions", func(b *testing.B) { benchmarkWrite(b, rows, "bucket") })
	b.Run("10 rows", func(b *testing.B) { benchmarkWrite(b, []arrow.RecordBatch{rows[0].NewSlice(0, 10)}) })
	b.Run("scan 250,000 rows", func(b *testing.B) {
		to := newShelf()
		layout, err := Write(b.Context(), batch.Of(some[0].Schema(), some...), []string{"Registration State"}, to)
		must(b, err)
		start := cpuSeconds()
		for b.Loop() {
			r, err := Scan(b.Context(), layout, to.opener, nil)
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
