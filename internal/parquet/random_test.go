package parquet

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"
)

// keyTypes can name folders, and the outside readers all know them.
var keyTypes = []arrow.DataType{
	textType, intType, arrow.FixedWidthTypes.Boolean,
	arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32,
	arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Uint64,
	arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, arrow.FixedWidthTypes.Date32,
	&arrow.TimestampType{Unit: arrow.Microsecond}, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
	&arrow.TimestampType{Unit: arrow.Nanosecond}, &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Asia/Tokyo"},
	arrow.FixedWidthTypes.Time32ms, arrow.FixedWidthTypes.Time64us,
	&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 18, Scale: 0},
	&arrow.Decimal128Type{Precision: 19, Scale: 19}, &arrow.Decimal128Type{Precision: 38, Scale: 10},
}

var scalarTypes = append([]arrow.DataType{
	textType, textType, arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 3}, arrow.Null,
	arrow.FixedWidthTypes.Time64ns, arrow.FixedWidthTypes.Duration_us, arrow.FixedWidthTypes.Float16,
	arrow.FixedWidthTypes.MonthDayNanoInterval, &arrow.Decimal256Type{Precision: 60, Scale: 5},
}, keyTypes...)

func drawType(t *rapid.T, depth int) arrow.DataType {
	switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); {
	case depth == 0 || kind < 6:
		return rapid.SampledFrom(scalarTypes).Draw(t, "scalar")
	case kind == 6:
		return arrow.ListOf(drawType(t, depth-1))
	case kind == 7:
		return arrow.MapOf(textType, drawType(t, depth-1))
	case kind == 8:
		return arrow.ListOfNonNullable(intType)
	}
	return arrow.StructOf(field("a", drawType(t, depth-1)), arrow.Field{Name: "id", Type: intType}, field("b", drawType(t, depth-1)))
}

// spread says how a column's values are drawn.
type spread struct {
	distinct uint64
	nulls    float64
}

func randomBatch(seed uint64, rows int, fields []arrow.Field, spreads []spread) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for i := range fields {
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		for range rows {
			spreads[i%len(spreads)].add(b.Field(i), rng, true)
		}
	}
	return b.NewRecordBatch()
}

func (s spread) add(to array.Builder, rng *rand.Rand, nullable bool) {
	if nullable && rng.Float64() < s.nulls {
		to.AppendNull()
		return
	}
	pick := rng.Uint64N(s.distinct)
	n := rand.NewPCG(pick, 0).Uint64()
	float := []float64{math.Copysign(0, -1), 0, 1.5, math.Inf(-1), math.NaN(), float64(int64(n)) / 1e9}[min(pick, 5)]
	switch b := to.(type) {
	case *array.NullBuilder:
		b.AppendNull()
	case *array.BooleanBuilder:
		b.Append(n&1 == 1)
	case *array.StringBuilder:
		b.Append(strings.Repeat([]string{"a", "é", "/", "z"}[n%4], int(n>>8%11)) + fmt.Sprintf("%x", n)[:1+n>>16%10])
	case *array.BinaryBuilder:
		b.Append([]byte(strings.Repeat("\x00", int(n%18)) + strings.Repeat("\xff", int(n>>8%3))))
	case *array.FixedSizeBinaryBuilder:
		b.Append([]byte{byte(n), byte(n >> 8), byte(n >> 16)})
	case *array.Int8Builder:
		b.Append(int8(n))
	case *array.Int16Builder:
		b.Append(int16(n))
	case *array.Int32Builder:
		b.Append(int32(n))
	case *array.Int64Builder:
		b.Append(int64(n))
	case *array.Uint8Builder:
		b.Append(uint8(n))
	case *array.Uint16Builder:
		b.Append(uint16(n))
	case *array.Uint32Builder:
		b.Append(uint32(n))
	case *array.Uint64Builder:
		b.Append(n)
	case *array.Float16Builder:
		_ = b.AppendValueFromString(fmt.Sprint(int8(n)))
	case *array.Float32Builder:
		b.Append(float32(float))
	case *array.Float64Builder:
		b.Append(float)
	case *array.Date32Builder:
		b.Append(arrow.Date32(int16(n)))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(int64(n) >> 22))
	case *array.DurationBuilder:
		b.Append(arrow.Duration(int64(n) >> 22))
	case *array.Time32Builder:
		b.Append(arrow.Time32(n % 86400e3))
	case *array.Time64Builder:
		b.Append(arrow.Time64(n % 86400e6))
	case *array.MonthDayNanoIntervalBuilder:
		b.Append(arrow.MonthDayNanoInterval{Months: int32(n % 99), Days: int32(n % 40), Nanoseconds: int64(n%1e9) * 1e6})
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(digits(n, b.Type())))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromBigInt(digits(n, b.Type())))
	case *array.StructBuilder:
		b.Append(true)
		for i, f := range b.Type().(*arrow.StructType).Fields() {
			s.add(b.FieldBuilder(i), rng, f.Nullable)
		}
	case *array.MapBuilder:
		b.Append(true)
		for i := range rng.IntN(3) {
			b.KeyBuilder().(*array.StringBuilder).Append(fmt.Sprint("key", i))
			s.add(b.ItemBuilder(), rng, true)
		}
	case *array.ListBuilder:
		b.Append(true)
		for range rng.IntN(4) {
			s.add(b.ValueBuilder(), rng, b.Type().(*arrow.ListType).ElemField().Nullable)
		}
	default:
		panic(fmt.Sprintf("no values for %T", to))
	}
}

// digits returns a number of either sign that uses a decimal type's whole precision.
func digits(n uint64, t arrow.DataType) *big.Int {
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.(arrow.DecimalType).GetPrecision())), nil)
	number := new(big.Int).Exp(big.NewInt(int64(n)), big.NewInt(5), nil)
	return number.Rem(number, limit)
}
