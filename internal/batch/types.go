package batch

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/schema"
)

// MeaningKey is the field metadata that marks a text column as holding a
// database's UUID or JSON values, so that a sink can give them that type again.
const MeaningKey = "idem.meaning"

// The values of MeaningKey.
const (
	MeaningUUID = "uuid"
	MeaningJSON = "json"
)

// Columns of other Arrow types (binary, time, narrower numbers, lists, structs,
// maps) pass through as they are. Dictionary, view, large and extension types
// never appear: whoever makes a batch turns them into their plain forms.
var arrowTypes = map[schema.Type]arrow.DataType{
	schema.Text:        arrow.BinaryTypes.String,
	schema.Int:         arrow.PrimitiveTypes.Int64,
	schema.Float:       arrow.PrimitiveTypes.Float64,
	schema.Bool:        arrow.FixedWidthTypes.Boolean,
	schema.Date:        arrow.FixedWidthTypes.Date32,
	schema.Timestamp:   &arrow.TimestampType{Unit: arrow.Microsecond},
	schema.TimestampTZ: &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
}

// ArrowType returns how a declarable type is held in a batch, or nil for any other.
func ArrowType(t schema.Type) arrow.DataType {
	if precision, scale, ok := t.Decimal(); ok {
		return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
	}
	return arrowTypes[t]
}

// TypeOf returns the name of an Arrow type.
func TypeOf(t arrow.DataType) schema.Type {
	if d, ok := t.(*arrow.Decimal128Type); ok {
		return schema.Decimal(int(d.Precision), int(d.Scale))
	}
	for name, candidate := range arrowTypes {
		if arrow.TypeEqual(t, candidate) {
			return name
		}
	}
	return schema.Type(t.String())
}

// InvalidText returns the first value of a text column that is not UTF-8, or nil. Value i is data[offsets[i]:offsets[i+1]].
func InvalidText(data []byte, offsets []int32) []byte {
	// All are valid if they are valid together, and none starts inside a character.
	data = data[:offsets[len(offsets)-1]]
	valid := utf8.Valid(data[offsets[0]:])
	for _, start := range offsets {
		valid = valid && (int(start) == len(data) || utf8.RuneStart(data[start]))
	}
	for i := 0; !valid; i++ {
		if value := data[offsets[i]:offsets[i+1]]; !utf8.Valid(value) {
			return value
		}
	}
	return nil
}
