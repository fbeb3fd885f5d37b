package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var numberSchema = arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)

// counter gives a batch for each number below limit, and then whatever end does.
type counter struct {
	mem         memory.Allocator
	next, limit int64
	end         func() error
	closed      int
}

func (c *counter) Schema() *arrow.Schema { return numberSchema }
func (c *counter) Close() error          { c.closed++; return nil }

func (c *counter) Next() (arrow.RecordBatch, error) {
	if c.next == c.limit {
		return nil, c.end()
	}
	builder := array.NewRecordBuilder(c.mem, numberSchema)
	defer builder.Release()
	builder.Field(0).(*array.Int64Builder).Append(c.next)
	c.next++
	return builder.NewRecordBatch(), nil
}

func TestAheadGivesEveryBatchBeforeTheFailure(t *testing.T) {
	for want, end := range map[string]func() error{
		"cut":           func() error { return errors.New("cut") },
		"a bug in idem": func() error { panic("lost") },
	} {
		r := Ahead(&counter{mem: memory.DefaultAllocator, limit: 7, end: end}, func() {})
		var numbers []int64
		var failure error
		for b, err := range All(r) {
			if failure = err; err == nil {
				numbers = append(numbers, b.Column(0).(*array.Int64).Value(0))
			}
		}
		if !slices.Equal(numbers, []int64{0, 1, 2, 3, 4, 5, 6}) || failure == nil || !strings.Contains(failure.Error(), want) {
			t.Errorf("got %v and then %v, want seven numbers and then %q", numbers, failure, want)
		}
	}
}

func TestClosingAheadInterruptsAndReleases(t *testing.T) {
	for _, limit := range []int64{2, 100} {
		for taken := range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
			from := &counter{mem: mem, limit: limit, end: func() error { <-ctx.Done(); return ctx.Err() }}
			r := Ahead(from, cancel)
			for range taken {
				b, err := r.Next()
				if err != nil {
					t.Fatal(err)
				}
				b.Release()
			}
			if err := errors.Join(r.Close(), r.Close()); err != nil {
				t.Fatal(err)
			}
			if _, err := r.Next(); err == nil || from.closed != 1 || mem.CurrentAlloc() != 0 {
				t.Errorf("after %d of %d: Next gives %v, closed %d times, %d bytes held", taken, limit, err, from.closed, mem.CurrentAlloc())
			}
		}
	}
}

func TestEachPoolHasOneCapacityThatFits(t *testing.T) {
	capacities := map[int]int{}
	for size := 0; size <= largestPooled; size += 1 + size/97 {
		class, capacity := classOf(size)
		again, _ := classOf(capacity)
		if known, ok := capacities[class]; ok && known != capacity || again != class || class >= len(pools) {
			t.Fatalf("%d bytes: class %d of %d bytes, which goes back to class %d", size, class, capacity, again)
		}
		if capacities[class] = capacity; capacity < size || capacity > max(size+size/4, smallestPooled) {
			t.Fatalf("%d bytes get a buffer of %d", size, capacity)
		}
	}
}
