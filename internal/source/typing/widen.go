package typing

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
)

func isNumeric(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || arrow.IsDecimal(t.ID())
}

// widen returns a type that holds the values of both, or nil. huge says that
// some integers are too large for a float.
func widen(a, b arrow.DataType, huge bool) arrow.DataType {
	text := batch.ArrowType(schema.Text)
	nested := arrow.IsNested(a.ID()) || arrow.IsNested(b.ID())
	switch {
	case arrow.TypeEqual(a, b), nested && relabels(b, a):
		return a
	case nested && relabels(a, b):
		return b
	case sameContainer(a, b):
		return mergeTypes(a, b, func(a, b arrow.DataType) arrow.DataType { return widen(a, b, huge) })
	case nested:
		return nil
	case isNumeric(a) && isNumeric(b):
		return widenNumbers(a, b, huge)
	case isBytes(a) && (isBytes(b) || b.ID() == arrow.STRING), a.ID() == arrow.STRING && isBytes(b):
		return arrow.BinaryTypes.Binary
	case isBytes(a) || isBytes(b):
		return nil
	case a.ID() == arrow.DATE32 && b.ID() == arrow.TIMESTAMP:
		return b
	case a.ID() == arrow.TIMESTAMP && b.ID() == arrow.DATE32:
		return a
	case a.ID() == arrow.TIMESTAMP && b.ID() == arrow.TIMESTAMP:
		x, y := a.(*arrow.TimestampType), b.(*arrow.TimestampType)
		wider := &arrow.TimestampType{Unit: max(x.Unit, y.Unit, arrow.Microsecond)}
		if x.TimeZone != "" || y.TimeZone != "" {
			wider.TimeZone = "UTC"
		}
		return wider
	case isTimeOfDay(a) && isTimeOfDay(b):
		if a.(arrow.TemporalWithUnit).TimeUnit() > b.(arrow.TemporalWithUnit).TimeUnit() {
			return a
		}
		return b
	}
	return text
}

func isBytes(t arrow.DataType) bool {
	return t.ID() == arrow.BINARY || t.ID() == arrow.FIXED_SIZE_BINARY
}

func isTimeOfDay(t arrow.DataType) bool { return t.ID() == arrow.TIME32 || t.ID() == arrow.TIME64 }

func widenNumbers(a, b arrow.DataType, huge bool) arrow.DataType {
	text := batch.ArrowType(schema.Text)
	if arrow.IsFloating(a.ID()) || arrow.IsFloating(b.ID()) {
		if huge || arrow.IsDecimal(a.ID()) || arrow.IsDecimal(b.ID()) {
			return text
		}
		return batch.ArrowType(schema.Float)
	}
	if arrow.IsInteger(a.ID()) && arrow.IsInteger(b.ID()) && a.ID() != arrow.UINT64 && b.ID() != arrow.UINT64 {
		return batch.ArrowType(schema.Int)
	}
	wholeA, scaleA := digitsOf(a)
	wholeB, scaleB := digitsOf(b)
	whole, scale := max(wholeA, wholeB), max(scaleA, scaleB)
	if whole+scale > schema.MaxPrecision && min(wholeA+scaleA, wholeB+scaleB) < schema.MaxPrecision ||
		max(wholeA+scaleA, wholeB+scaleB) > schema.MaxPrecision {
		return text
	}
	// Two decimals of the full width rarely fill it. A value that does is refused when it is converted.
	return batch.ArrowType(schema.Decimal(min(whole+scale, schema.MaxPrecision), scale))
}

// digitsOf returns the digits that an integer or decimal type holds before and after the point.
func digitsOf(t arrow.DataType) (whole, scale int) {
	if d, ok := t.(arrow.DecimalType); ok {
		return int(d.GetPrecision() - d.GetScale()), max(int(d.GetScale()), 0)
	}
	if t.ID() == arrow.UINT64 {
		return 20, 0
	}
	return map[int]int{8: 3, 16: 5, 32: 10, 64: 19}[t.(arrow.FixedWidthDataType).BitWidth()], 0
}

// relabels reports whether arrays of one type are also valid as another: they
// differ only in what a list calls its items, or in allowing more nulls.
func relabels(from, to arrow.DataType) bool {
	a, nested := from.(arrow.NestedType)
	if !nested || from.ID() != to.ID() {
		return arrow.TypeEqual(from, to)
	}
	if list, ok := from.(*arrow.FixedSizeListType); ok && list.Len() != to.(*arrow.FixedSizeListType).Len() {
		return false
	}
	have, want := a.Fields(), to.(arrow.NestedType).Fields()
	if len(have) != len(want) {
		return false
	}
	for i, f := range have {
		if from.ID() == arrow.STRUCT && f.Name != want[i].Name || f.Nullable && !want[i].Nullable || !relabels(f.Type, want[i].Type) {
			return false
		}
	}
	return true
}
