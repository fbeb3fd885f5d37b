package batch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestFilterKeepsTheChosenRowsOfEveryType(t *testing.T) {
	const rows, offset = 300, 3
	words := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}
	random := rand.New(rand.NewPCG(1, 2))
	for dataType, value := range map[arrow.DataType]func(int) string{
		arrow.Null:                               func(int) string { return "null" },
		arrow.FixedWidthTypes.Boolean:            func(i int) string { return fmt.Sprint(i%3 == 0) },
		arrow.PrimitiveTypes.Int16:               func(i int) string { return fmt.Sprint(i) },
		arrow.BinaryTypes.String:                 func(i int) string { return fmt.Sprintf(`"%0*d"`, i%200, i) },
		arrow.ListOf(arrow.PrimitiveTypes.Int64): func(i int) string { return fmt.Sprintf("[%d, 1]", i) },
		words:                                    func(i int) string { return fmt.Sprintf(`"%d"`, i%9) },
		extensions.NewUUIDType():                 func(i int) string { return fmt.Sprintf(`"00000000-0000-0000-0000-%012d"`, i) },
	} {
		schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: dataType, Nullable: true}}, nil)
		parse := func(objects []string) arrow.RecordBatch {
			b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(objects, ",")+"]"))
			if err != nil {
				t.Fatal(err)
			}
			return b
		}
		objects := make([]string, offset+rows)
		for i := range objects {
			objects[i] = `{"v":` + value(i) + "}"
			if i%7 == 0 {
				objects[i] = `{"v":null}`
			}
		}
		b := parse(objects).NewSlice(offset, offset+rows)
		for _, share := range []float64{0, 0.1, 0.5, 0.99, 1} {
			keep := make([]byte, rows)
			var chosen []string
			for i := range keep {
				if random.Float64() < share {
					keep[i], chosen = 1, append(chosen, objects[offset+i])
				}
			}
			got, err := Filter(b, keep)
			if err != nil {
				t.Fatal(err)
			}
			want := parse(chosen)
			if got.NumRows() != want.NumRows() || got.Column(0).NullN() != want.Column(0).NullN() {
				t.Fatalf("%v, keeping %v: got %v, want %v", dataType, share, got, want)
			}
			for i := range chosen {
				if got, want := got.Column(0).ValueStr(i), want.Column(0).ValueStr(i); got != want {
					t.Fatalf("%v, keeping %v: row %d is %s, want %s", dataType, share, i, got, want)
				}
			}
			got.Release()
		}
	}
}
