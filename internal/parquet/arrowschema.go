package parquet

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
)

// arrowSchemaKey is the footer's entry in which Arrow's writers say what Parquet's
// types cannot: here a column's meaning, a duration's unit, and a time zone.
const arrowSchemaKey = "ARROW:schema"

func newField(name string, t arrow.DataType, meaning string) arrow.Field {
	field := arrow.Field{Name: name, Type: t, Nullable: true}
	if meaning != "" {
		field.Metadata = arrow.NewMetadata([]string{batch.MeaningKey}, []string{meaning})
	}
	return field
}

func meaningOf(field arrow.Field) string {
	meaning, _ := field.Metadata.GetValue(batch.MeaningKey)
	return meaning
}

// arrowSchemaEntry returns the footer's entries. Most schemas need none, and their small files stay small.
func arrowSchemaEntry(fields []arrow.Field) []format.KeyValue {
	if !slices.ContainsFunc(fields, needsArrowSchema) {
		return nil
	}
	stored := make([]arrow.Field, len(fields))
	for i, field := range fields {
		stored[i] = newField(field.Name, storedType(field.Type), meaningOf(field))
	}
	var encoded bytes.Buffer
	_ = ipc.NewWriter(&encoded, ipc.WithSchema(arrow.NewSchema(stored, nil))).Close() // it writes to memory
	return []format.KeyValue{{Key: arrowSchemaKey, Value: base64.StdEncoding.EncodeToString(encoded.Bytes())}}
}

func needsArrowSchema(field arrow.Field) bool {
	switch t := field.Type.(type) {
	case *arrow.DurationType:
		return true
	case *arrow.TimestampType:
		return t.TimeZone != "" && t.TimeZone != "UTC"
	case arrow.NestedType:
		return slices.ContainsFunc(t.Fields(), needsArrowSchema)
	}
	return meaningOf(field) != ""
}

// storedType returns the type that a file's values have. Some readers trust the Arrow schema over Parquet's.
func storedType(t arrow.DataType) arrow.DataType {
	inner := func(name string, f arrow.Field) arrow.Field {
		return arrow.Field{Name: name, Type: storedType(f.Type), Nullable: f.Nullable || f.Type.ID() == arrow.NULL}
	}
	switch t := t.(type) {
	case *arrow.StructType:
		fields := t.Fields()
		for i, f := range fields {
			fields[i] = inner(f.Name, f)
		}
		return arrow.StructOf(fields...)
	case *arrow.MapType:
		return arrow.MapOfFields(inner("key", t.KeyField()), inner("value", t.ItemField()))
	case arrow.ListLikeType:
		return arrow.ListOfField(inner("element", t.ElemField()))
	case *arrow.TimestampType:
		return &arrow.TimestampType{Unit: max(t.Unit, arrow.Millisecond), TimeZone: t.TimeZone}
	case *arrow.Time32Type:
		return arrow.FixedWidthTypes.Time32ms
	case *arrow.Date64Type:
		return arrow.FixedWidthTypes.Date32
	case *arrow.MonthDayNanoIntervalType, *arrow.DayTimeIntervalType, *arrow.MonthIntervalType:
		return &arrow.FixedSizeBinaryType{ByteWidth: 12}
	case arrow.DecimalType:
		if t.GetPrecision() <= schema.MaxPrecision {
			return &arrow.Decimal128Type{Precision: t.GetPrecision(), Scale: t.GetScale()}
		}
	}
	return t
}

// schemaNode is a table in the FlatBuffers form of an Arrow schema, or none if it is
// zero. It is read in place, because arrow-go allocates whatever sizes such a
// schema claims, so that one damaged byte could end the process.
type schemaNode struct{ table flatbuffers.Table }

// The slots of the tables in Arrow's Message.fbs and Schema.fbs, and two of its types.
const (
	messageHeader, schemaFields                        = 8, 6
	fieldKind, fieldType, fieldChildren, fieldMetadata = 8, 10, 14, 16
	entryKey, entryValue, durationUnit, timestampZone  = 4, 6, 4, 6
	timestampKind, durationKind                        = 10, 18
)

// parseArrowSchema returns the schema's table.
func parseArrowSchema(encoded *string) schemaNode {
	if encoded == nil {
		return schemaNode{}
	}
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*encoded, "="))
	message = bytes.TrimPrefix(message, []byte{0xFF, 0xFF, 0xFF, 0xFF})
	if err != nil || len(message) < 8 {
		return schemaNode{}
	}
	message = message[4:] // its length
	return schemaNode{flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}}.inner(messageHeader)
}

func (h schemaNode) find(slot flatbuffers.VOffsetT) flatbuffers.UOffsetT {
	if h.table.Bytes == nil {
		return 0
	}
	return flatbuffers.UOffsetT(h.table.Offset(slot))
}

func (h schemaNode) inner(slot flatbuffers.VOffsetT) (inner schemaNode) {
	if at := h.find(slot); at != 0 {
		h.table.Union(&inner.table, at)
	}
	return inner
}

func (h schemaNode) text(slot flatbuffers.VOffsetT) string {
	if at := h.find(slot); at != 0 {
		return string(h.table.ByteVector(h.table.Pos + at))
	}
	return ""
}

func (h schemaNode) count(slot flatbuffers.VOffsetT) int {
	if at := h.find(slot); at != 0 {
		return h.table.VectorLen(at)
	}
	return 0
}

// item returns table i of a list, or none if the list does not have the expected length.
func (h schemaNode) item(slot flatbuffers.VOffsetT, i, length int) schemaNode {
	if h.count(slot) != length {
		return schemaNode{}
	}
	at := h.table.Vector(h.find(slot)) + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT)
	return schemaNode{flatbuffers.Table{Bytes: h.table.Bytes, Pos: h.table.Indirect(at)}}
}

// typeOf returns a field's type, if it is of the given kind.
func (h schemaNode) typeOf(kind uint8) schemaNode {
	if h.find(fieldKind) == 0 || h.table.GetUint8Slot(fieldKind, 0) != kind {
		return schemaNode{}
	}
	return h.inner(fieldType)
}

func (h schemaNode) zone() string { return h.typeOf(timestampKind).text(timestampZone) }

// duration returns a field's type if that is a duration, or else nil.
func (h schemaNode) duration() arrow.DataType {
	t := h.typeOf(durationKind)
	if t.table.Bytes == nil {
		return nil
	}
	return &arrow.DurationType{Unit: arrow.TimeUnitValues[t.table.GetInt16Slot(durationUnit, int16(arrow.Millisecond))]}
}

func (h schemaNode) meaning() string {
	for i, n := 0, h.count(fieldMetadata); i < n; i++ {
		if entry := h.item(fieldMetadata, i, n); entry.text(entryKey) == batch.MeaningKey {
			return entry.text(entryValue)
		}
	}
	return ""
}
