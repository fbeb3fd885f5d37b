package column

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

const intervalWidth = 12

// describe decides how a scalar type is stored.
func (l *Leaf) describe(e *format.SchemaElement, t arrow.DataType) error {
	store := func(physical format.Type, width int, order order) {
		l.physical, l.width, l.order = physical, width, order
		e.Type.Set(physical)
		if physical == format.FixedLenByteArray {
			e.TypeLength.Set(int32(width))
		}
	}
	switch t := t.(type) {
	case *arrow.NullType:
		store(format.Int32, 4, unordered)
		e.LogicalType.Value = &format.NullType{}
	case *arrow.BooleanType:
		store(format.Boolean, 0, unsigned)
	case *arrow.Int32Type:
		store(format.Int32, 4, signed)
	case *arrow.Int64Type, *arrow.DurationType:
		store(format.Int64, 8, signed)
	case *arrow.Int8Type, *arrow.Int16Type:
		store(format.Int32, 4, signed)
		annotateInt(e, t, deprecated.Int8)
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type:
		store(format.Int32, 4, unsigned)
		annotateInt(e, t, deprecated.Uint8)
	case *arrow.Uint64Type:
		store(format.Int64, 8, unsigned)
		annotateInt(e, t, deprecated.Uint8)
	case *arrow.Float16Type:
		store(format.FixedLenByteArray, 2, unordered)
		e.LogicalType.Value = &format.Float16Type{}
	case *arrow.Float32Type:
		store(format.Float, 4, floating)
	case *arrow.Float64Type:
		store(format.Double, 8, floating)
	case *arrow.StringType:
		store(format.ByteArray, 0, unsigned)
		annotate(e, &format.StringType{}, deprecated.UTF8)
		l.isText = true
	case *arrow.BinaryType:
		store(format.ByteArray, 0, unsigned)
	case *arrow.FixedSizeBinaryType:
		if t.ByteWidth == 0 {
			return unstorable(t)
		}
		store(format.FixedLenByteArray, t.ByteWidth, unsigned)
	case *extensions.UUIDType:
		store(format.FixedLenByteArray, 16, unsigned)
		e.LogicalType.Value = &format.UUIDType{}
	case *arrow.Date32Type, *arrow.Date64Type:
		store(format.Int32, 4, signed)
		annotate(e, &format.DateType{}, deprecated.Date)
	case *arrow.Time32Type:
		store(format.Int32, 4, signed)
		e.LogicalType.Value = &format.TimeType{Unit: timeUnit(t.Unit)}
	case *arrow.Time64Type:
		store(format.Int64, 8, signed)
		e.LogicalType.Value = &format.TimeType{Unit: timeUnit(t.Unit)}
	case *arrow.TimestampType:
		store(format.Int64, 8, signed)
		e.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: t.TimeZone != "", Unit: timeUnit(t.Unit)}
		// Older readers know only the converted type. The format asks for it with or without a zone.
		switch t.Unit {
		case arrow.Second, arrow.Millisecond:
			e.ConvertedType.Set(deprecated.TimestampMillis)
		case arrow.Microsecond:
			e.ConvertedType.Set(deprecated.TimestampMicros)
		}
	case *arrow.MonthDayNanoIntervalType, *arrow.DayTimeIntervalType, *arrow.MonthIntervalType:
		store(format.FixedLenByteArray, intervalWidth, unordered)
		e.ConvertedType.Set(deprecated.Interval)
	case arrow.DecimalType:
		precision, scale := t.GetPrecision(), t.GetScale()
		switch {
		case precision < 1 || scale < 0 || scale > precision:
			return unstorable(t)
		case precision <= 9:
			store(format.Int32, 4, signed)
		case precision <= 18:
			store(format.Int64, 8, signed)
		default:
			store(format.FixedLenByteArray, int(math.Ceil((float64(precision)*math.Log2(10)+1)/8)), signed)
		}
		annotate(e, &format.DecimalType{Precision: precision, Scale: scale}, deprecated.Decimal)
		e.Precision.Set(precision)
		e.Scale.Set(scale)
	default:
		return unstorable(t)
	}
	return nil
}

func unstorable(t arrow.DataType) error {
	return fmt.Errorf("the type %s cannot be stored in Parquet; cast it to another", t)
}

// annotateInt is given the converted type of the 8-bit integer, which the wider ones follow in order.
func annotateInt(e *format.SchemaElement, t arrow.DataType, narrowest deprecated.ConvertedType) {
	width := t.(arrow.FixedWidthDataType).BitWidth()
	annotate(e, &format.IntType{BitWidth: int8(width), IsSigned: arrow.IsSignedInteger(t.ID())},
		narrowest+deprecated.ConvertedType(bits.TrailingZeros(uint(width/8))))
}

// timeUnit gives milliseconds for seconds, which Parquet lacks.
func timeUnit(unit arrow.TimeUnit) format.TimeUnit {
	switch unit {
	case arrow.Microsecond:
		return format.TimeUnit{Value: &format.MicroSeconds{}}
	case arrow.Nanosecond:
		return format.TimeUnit{Value: &format.NanoSeconds{}}
	}
	return format.TimeUnit{Value: &format.MilliSeconds{}}
}
