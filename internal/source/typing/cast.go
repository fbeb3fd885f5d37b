package typing

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/decimal"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// convert returns a column in its target's type, with arbitrary values in the rows that it refuses.
func (c *conversion) convert(column raw.Column, nullWords []string) arrow.Array {
	values := column.Values
	if column.Kind == raw.Typed && values.DataType().ID() != arrow.STRING {
		return c.fromTyped(values)
	}
	if column.Kind == raw.Typed {
		c.needsProfile = c.dataType.ID() != arrow.STRING
	}
	t := textsOf(column, nullWords)
	defer t.release()
	if c.declarable {
		return c.fromTexts(t, c.dataType)
	}
	c.needsProfile = true
	step := c.fromTexts(t, nearestDeclarable(c.dataType))
	defer step.Release()
	return c.cast(step)
}

// nearestDeclarable is the type that text passes through on its way to one that cannot be declared.
func nearestDeclarable(t arrow.DataType) arrow.DataType {
	name := schema.Text
	switch stamp, _ := t.(*arrow.TimestampType); {
	case t.ID() == arrow.UINT64:
		name = schema.Decimal(20, 0)
	case arrow.IsInteger(t.ID()):
		name = schema.Int
	case arrow.IsFloating(t.ID()):
		name = schema.Float
	case stamp != nil && stamp.TimeZone == "":
		name = schema.Timestamp
	case stamp != nil:
		name = schema.TimestampTZ
	}
	return batch.ArrowType(name)
}

func (c *conversion) fromTyped(values arrow.Array) arrow.Array {
	from := values.DataType()
	if arrow.TypeEqual(from, c.dataType) && !arrow.IsNested(from.ID()) {
		values.Retain()
		return values
	}
	c.needsProfile = !arrow.TypeEqual(from, c.dataType)
	switch {
	case from.ID() == arrow.NULL || values.NullN() == values.Len():
		return batch.Nulls(c.dataType, values.Len())
	case relabels(from, c.dataType):
		data := Relabel(values.Data(), c.dataType)
		defer data.Release()
		return array.MakeFromData(data)
	case sameContainer(from, c.dataType):
		return c.fromContainer(values)
	case castable(from, c.dataType):
		return c.cast(values)
	case arrow.IsNested(from.ID()) && !c.declared:
		return c.refuseAll(values)
	}
	// Text is the way between the other types: it is exact, and is refused on the same terms as any input.
	text := render(values, c.refuse)
	defer text.Release()
	plain := *c.target
	plain.point, plain.group = '.', 0
	if isTemporal(from) {
		plain.dateFormats = nil
	}
	step := conversion{target: &plain}
	result := step.convert(raw.Column{Kind: raw.Typed, Values: text}, nil)
	c.mismatches = append(c.mismatches, step.mismatches...)
	return result
}

func isTemporal(t arrow.DataType) bool {
	return t.ID() == arrow.DATE32 || t.ID() == arrow.DATE64 || t.ID() == arrow.TIMESTAMP
}

// Relabel gives data a type that differs from its own only in names and in allowing nulls. The caller releases the result.
func Relabel(data arrow.ArrayData, to arrow.DataType) arrow.ArrayData {
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = Relabel(child, to.(arrow.NestedType).Fields()[i].Type)
		defer children[i].Release()
	}
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}

// castable reports whether two types differ only in width or unit.
func castable(from, to arrow.DataType) bool {
	if a, ok := from.(*arrow.TimestampType); ok {
		b, ok := to.(*arrow.TimestampType)
		return ok && (a.TimeZone == "") == (b.TimeZone == "")
	}
	both := func(is func(arrow.DataType) bool) bool { return is(from) && is(to) }
	return both(isTimeOfDay) ||
		both(func(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) }) ||
		both(func(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) }) ||
		both(func(t arrow.DataType) bool { return t.ID() == arrow.DURATION }) ||
		to.ID() == arrow.BINARY && (isBytes(from) || from.ID() == arrow.STRING) ||
		to.ID() == arrow.UINT64 && from.ID() == arrow.DECIMAL128
}

// cast changes width or unit, and refuses each value that does not come back the same.
func (c *conversion) cast(values arrow.Array) arrow.Array {
	if !castable(values.DataType(), c.dataType) {
		return c.refuseAll(values)
	}
	there, err := compute.CastArray(context.Background(), values, compute.UnsafeCastOptions(c.dataType))
	if err != nil {
		return c.refuseAll(values)
	}
	if c.dataType.ID() == arrow.BINARY {
		return there
	}
	back, err := compute.CastArray(context.Background(), there, compute.UnsafeCastOptions(values.DataType()))
	if err != nil {
		there.Release()
		return c.refuseAll(values)
	}
	defer back.Release()
	// A sign that wraps round comes back unchanged.
	wraps := arrow.IsInteger(c.dataType.ID()) && arrow.IsUnsignedInteger(c.dataType.ID()) != arrow.IsUnsignedInteger(values.DataType().ID())
	if !wraps && array.Equal(values, back) {
		return there
	}
	for row := range values.Len() {
		if values.IsNull(row) {
			continue
		}
		if value := formatValue(values, row); value != formatValue(back, row) || wraps && value != formatValue(there, row) {
			c.refuse(row, value)
		}
	}
	return there
}

func (c *conversion) refuseAll(values arrow.Array) arrow.Array {
	for row := range values.Len() {
		if values.IsValid(row) {
			c.refuse(row, formatValue(values, row))
		}
	}
	return batch.Nulls(c.dataType, values.Len())
}

// render spells each value exactly. Bytes that are not text become null, and go to refuse.
func render(values arrow.Array, refuse func(row int, value string)) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	defer b.Release()
	b.Reserve(values.Len())
	for row := range values.Len() {
		if values.IsNull(row) {
			b.AppendNull()
		} else if s := formatValue(values, row); utf8.ValidString(s) {
			b.Append(s)
		} else {
			refuse(row, s)
			b.AppendNull()
		}
	}
	return b.NewArray()
}

func formatValue(values arrow.Array, row int) string {
	switch a := values.(type) {
	case *array.Binary:
		return string(a.Value(row))
	case *array.FixedSizeBinary:
		return string(a.Value(row))
	case *array.Float32:
		return formatFloat(float64(a.Value(row)), 32)
	case *array.Float64:
		return formatFloat(a.Value(row), 64)
	case *array.Decimal128:
		return decimal.Format(a.Value(row).BigInt(), a.DataType().(arrow.DecimalType).GetScale())
	case *array.Decimal256:
		return decimal.Format(a.Value(row).BigInt(), a.DataType().(arrow.DecimalType).GetScale())
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		format := time.RFC3339Nano
		if t.TimeZone == "" {
			format = "2006-01-02T15:04:05.999999999"
		}
		return a.Value(row).ToTime(t.Unit).UTC().Format(format)
	}
	if arrow.IsNested(values.DataType().ID()) {
		if text, err := json.Marshal(values.GetOneForMarshal(row)); err == nil {
			return string(text)
		}
	}
	return values.ValueStr(row)
}

func formatFloat(value float64, bits int) string {
	text := strconv.FormatFloat(value, 'g', -1, bits)
	if _, exponent, ok := strings.Cut(text, "e+"); ok && len(exponent) == 2 && exponent < "15" {
		return strconv.FormatFloat(value, 'f', -1, bits)
	}
	return text
}

// plainTarget reads values that have a type already, and so no spelling of their own.
func plainTarget(to arrow.DataType, zone *time.Location) *target {
	return &target{dataType: to, declarable: batch.ArrowType(batch.TypeOf(to)) != nil, point: '.', dateOrder: noOrder, zone: zone}
}

// Cast converts an array to another type, or fails with the first value that
// would change. Timestamps without a zone are in zone. The caller releases the result.
func Cast(values arrow.Array, to arrow.DataType, zone *time.Location) (arrow.Array, error) {
	name := batch.TypeOf(to)
	c := conversion{target: plainTarget(to, zone)}
	result := c.convert(raw.Column{Kind: raw.Typed, Values: values}, nil)
	if len(c.mismatches) > 0 {
		result.Release()
		return nil, fmt.Errorf("the %s %q does not fit the type %s", batch.TypeOf(values.DataType()), c.mismatches[0].value, name)
	}
	return result, nil
}
