package transform_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
)

// wide returns a batch shaped like the parking data: 43 columns, half of them with nulls, and three rows in 1,000 from state 99.
func wide(rows int) arrow.RecordBatch {
	fields := []arrow.Field{field("state", text)}
	for i := 1; i < 43; i++ {
		fields = append(fields, field(fmt.Sprint("c", i), []arrow.DataType{text, integer, text}[i%3]))
	}
	b, random := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil)), rand.New(rand.NewPCG(5, 6))
	for range rows {
		state := []string{"NY", "NJ", "PA"}[random.IntN(3)]
		if random.IntN(1000) < 3 {
			state = "99"
		}
		b.Field(0).(*array.StringBuilder).Append(state)
		for i, column := range b.Fields()[1:] {
			if numbers, ok := column.(*array.Int64Builder); i%2 == 0 && random.IntN(4) == 0 {
				column.AppendNull()
			} else if ok {
				numbers.Append(random.Int64N(100))
			} else {
				column.(*array.StringBuilder).Append(strings.Repeat("x", random.IntN(11)))
			}
		}
	}
	return b.NewRecordBatch()
}

func BenchmarkSteps(b *testing.B) {
	cpu := func() float64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	rows := wide(3000)
	for _, c := range []struct {
		name    string
		job     job
		batches int
	}{
		{"filter 3M", filter(`state IS DISTINCT FROM '99'`), 1000},
		{"aggregate 3M", sql(`SELECT state, c1, count(*), avg(c4) FROM input GROUP BY ALL`), 1000},
		{"select all 3M", sql(`SELECT *, $run_date AS day FROM input`), 1000},
		{"filter 3k", filter(`state IS DISTINCT FROM '99'`), 1},
		{"aggregate 3k", sql(`SELECT state, $run_date, count(*) FROM input GROUP BY ALL`), 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			before := cpu()
			for b.Loop() {
				in := batch.Of(rows.Schema(), slices.Repeat([]arrow.RecordBatch{rows}, c.batches)...)
				if _, err := c.job.each(b.Context(), in, func(arrow.RecordBatch) {}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((cpu()-before)/float64(b.N), "cpu-ms/op")
		})
	}
}
