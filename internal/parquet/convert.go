package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
)

// purpose says whether a file's types are normalized.
type purpose bool

const (
	// asStored keeps what the writer was given.
	asStored purpose = false
	// asSource drops the differences that depend on the writer and not on the
	// values: milliseconds, the name of a zone, and inner fields that forbid nulls.
	asSource purpose = true
)

// conversion turns what the decoder gives into one of the plain types that batches allow.
type conversion struct {
	to      arrow.DataType
	meaning string
	// int96 marks such a leaf, and instant one to which the file's Arrow schema gives a zone.
	int96, instant bool
	children       []conversion
	// convert is nil if the values' bytes stay as they are.
	convert func(from arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error)
}

func (c conversion) hasInt96() bool {
	return c.int96 || slices.ContainsFunc(c.children, conversion.hasInt96)
}

// typeMapper chooses the conversion for each field of a file.
type typeMapper struct {
	purpose        purpose
	declared       *parquetschema.Schema
	hasNanoseconds func(leaf int) (bool, error)
}

func storage(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

func (p typeMapper) conversionOf(field pqarrow.SchemaField, stated schemaNode) (conversion, error) {
	if field.IsLeaf() {
		return p.leafConversion(field, stated)
	}
	if len(field.Children) == 0 {
		return conversion{}, fmt.Errorf("the group %q is empty", field.Field.Name)
	}
	var s conversion
	var fields []arrow.Field
	for i, child := range field.Children {
		inner, err := p.conversionOf(child, stated.item(fieldChildren, i, len(field.Children)))
		if err != nil {
			return conversion{}, err
		}
		s.children = append(s.children, inner)
		nullable := child.Field.Nullable || p.purpose == asSource
		fields = append(fields, arrow.Field{Name: child.Field.Name, Type: inner.to, Nullable: nullable})
	}
	switch storage(field.Field.Type).ID() {
	case arrow.STRUCT:
		s.to = arrow.StructOf(fields...)
	case arrow.MAP:
		entry := fields[0].Type.(*arrow.StructType)
		m := arrow.MapOf(entry.Field(0).Type, entry.Field(1).Type)
		m.SetItemNullable(entry.Field(1).Nullable)
		s.to, s.children[0].to = m, m.Elem()
	default:
		fields[0].Name = "item"
		s.to = arrow.ListOfField(fields[0])
	}
	return s, nil
}

func (p typeMapper) leafConversion(field pqarrow.SchemaField, stated schemaNode) (conversion, error) {
	declared, text := p.declared.Column(field.ColIndex), arrow.BinaryTypes.String
	if declared.PhysicalType() == arrowparquet.Types.Int96 {
		to := &arrow.TimestampType{Unit: arrow.Microsecond}
		fine, err := p.hasNanoseconds(field.ColIndex)
		if fine {
			to.Unit = arrow.Nanosecond
		}
		return conversion{to: to, int96: true, instant: stated.zone() != "", convert: fromFixedBytes(fromInt96(to.Unit))}, err
	}
	switch declared.LogicalType().(type) {
	case parquetschema.StringLogicalType, parquetschema.EnumLogicalType:
		return conversion{to: text}, nil
	case parquetschema.JSONLogicalType:
		return conversion{to: text, meaning: batch.MeaningJSON}, nil
	case parquetschema.UUIDLogicalType:
		return conversion{to: text, meaning: batch.MeaningUUID, convert: fromFixedBytes(fromUUID)}, nil
	case parquetschema.IntervalLogicalType:
		return conversion{to: arrow.FixedWidthTypes.MonthDayNanoInterval, convert: fromFixedBytes(fromInterval)}, nil
	}
	s := conversion{to: storage(field.Field.Type)}
	switch t := s.to.(type) {
	case *arrow.Int64Type:
		if duration := stated.duration(); duration != nil {
			s.to = duration
		}
	case *arrow.TimestampType:
		if zone := stated.zone(); zone != "" && t.TimeZone != "" && p.purpose == asStored {
			s.to = &arrow.TimestampType{Unit: t.Unit, TimeZone: zone}
		}
		if t.Unit == arrow.Millisecond && p.purpose == asSource {
			s.to, s.convert = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: t.TimeZone}, fromMilliseconds
		}
	}
	return s, nil
}

// apply returns data that the caller releases.
func (s *conversion) apply(from arrow.ArrayData) (arrow.ArrayData, error) {
	if s.convert != nil {
		return s.convert(from, s.to)
	}
	var children []arrow.ArrayData
	for i := range s.children {
		child, err := s.children[i].apply(from.Children()[i])
		if err != nil {
			return nil, err
		}
		defer child.Release()
		if s.to.ID() == arrow.STRUCT && child.Len() != from.Len() {
			return nil, errors.New("its fields differ in length")
		}
		children = append(children, child)
	}
	data := array.NewData(s.to, from.Len(), from.Buffers(), children, from.NullN(), from.Offset())
	if err := checkOffsets(data); err != nil {
		data.Release()
		return nil, err
	}
	return data, nil
}

// checkOffsets finds what a corrupt file can hide in an array, to surface only when its values are used.
func checkOffsets(data arrow.ArrayData) error {
	if id := data.DataType().ID(); data.Len() == 0 || id != arrow.STRING && id != arrow.LIST && id != arrow.MAP {
		return nil
	}
	offsets := arrow.GetOffsets[int32](data, 1)
	if data.DataType().ID() != arrow.STRING {
		if int(offsets[data.Len()]) > data.Children()[0].Len() {
			return errors.New("its lists are longer than their items")
		}
		return nil
	}
	if offsets[0] == offsets[data.Len()] {
		return nil
	}
	if value := batch.InvalidText(data.Buffers()[2].Bytes(), offsets); value != nil {
		return fault.Errorf(fault.Data, "the text %.40q is not UTF-8; export the file again, with that column as UTF-8 or as binary", value)
	}
	return nil
}

func finish(b array.Builder) arrow.ArrayData {
	built := b.NewArray()
	defer built.Release()
	built.Data().Retain()
	return built.Data()
}

func fromFixedBytes(add func(to array.Builder, value []byte) error) func(arrow.ArrayData, arrow.DataType) (arrow.ArrayData, error) {
	return func(from arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
		plain := array.NewData(storage(from.DataType()), from.Len(), from.Buffers(), nil, from.NullN(), from.Offset())
		defer plain.Release()
		values, b := array.NewFixedSizeBinaryData(plain), array.NewBuilder(memory.DefaultAllocator, to)
		defer values.Release()
		defer b.Release()
		b.Reserve(values.Len())
		for i := range values.Len() {
			if values.IsNull(i) {
				b.AppendNull()
			} else if err := add(b, values.Value(i)); err != nil {
				return nil, err
			}
		}
		return finish(b), nil
	}
}

func fromUUID(to array.Builder, id []byte) error {
	to.(*array.StringBuilder).Append(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
	return nil
}

func fromInterval(to array.Builder, value []byte) error {
	to.(*array.MonthDayNanoIntervalBuilder).Append(arrow.MonthDayNanoInterval{
		Months:      int32(binary.LittleEndian.Uint32(value)),
		Days:        int32(binary.LittleEndian.Uint32(value[4:])),
		Nanoseconds: int64(binary.LittleEndian.Uint32(value[8:])) * 1e6,
	})
	return nil
}

func fromMilliseconds(from arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	values, b := array.NewTimestampData(from), array.NewTimestampBuilder(memory.DefaultAllocator, to.(*arrow.TimestampType))
	defer values.Release()
	defer b.Release()
	b.Reserve(values.Len())
	for i, ms := range values.Values() {
		switch {
		case values.IsNull(i):
			b.AppendNull()
		case ms*1000/1000 != ms:
			return nil, fault.Errorf(fault.Data,
				"the timestamp of %d milliseconds is over 290,000 years away; export it as null or as an integer",
				ms)
		default:
			b.UnsafeAppend(ms * 1000)
		}
	}
	return finish(b), nil
}
