package iceberg

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
)

// partitioner numbers the partitions of a table's rows, in the order in which they first appear.
type partitioner struct {
	fields  []partitionField
	numbers map[string]int32
	// tuples holds each partition's values, by the IDs of their fields.
	tuples []map[int]any
}

type partitionField struct {
	iceberg.PartitionField
	// path leads to the source: a column, and then fields of structs.
	path []int
}

func newPartitioner(spec iceberg.PartitionSpec, columns *iceberg.Schema) (*partitioner, error) {
	p := &partitioner{numbers: map[string]int32{}}
	var decimals []string
	for _, field := range spec.PartitionType(columns).FieldList {
		if _, ok := field.Type.(iceberg.DecimalType); ok {
			decimals = append(decimals, field.Name)
		}
	}
	if len(decimals) > 1 { // the library gives their Avro types one name
		return nil, fmt.Errorf("%q and %q are both decimals, and only one partition field may be", decimals[0], decimals[1])
	}
	for _, field := range spec.Fields() {
		switch field.Transform.(type) {
		case iceberg.VoidTransform:
			continue
		case iceberg.UnknownTransform:
			return nil, fmt.Errorf("the field %q has the unknown transform %q", field.Name, field.Transform)
		}
		path := pathTo(columns.Fields(), field.SourceID())
		if path == nil {
			return nil, fmt.Errorf("the field %q has lost its column", field.Name)
		}
		p.fields = append(p.fields, partitionField{field, path})
	}
	return p, nil
}

func pathTo(fields []iceberg.NestedField, id int) []int {
	for i, field := range fields {
		if field.ID == id {
			return []int{i}
		}
		if inner, ok := field.Type.(*iceberg.StructType); ok {
			if rest := pathTo(inner.FieldList, id); rest != nil {
				return append([]int{i}, rest...)
			}
		}
	}
	return nil
}

// number returns each row's partition.
func (p *partitioner) number(b arrow.RecordBatch) (arrow.Array, error) {
	sources := make([]partitionSource, len(p.fields))
	for i, field := range p.fields {
		sources[i] = field.in(b)
	}
	numbers := array.NewInt32Builder(memory.DefaultAllocator)
	defer numbers.Release()
	numbers.Reserve(int(b.NumRows()))
	var key []byte
	for row := range int(b.NumRows()) {
		key = key[:0]
		for i := range sources {
			var err error
			if key, err = sources[i].appendKey(key, row); err != nil {
				return nil, err
			}
		}
		number, known := p.numbers[string(key)]
		if !known {
			tuple := map[int]any{}
			for i, field := range p.fields {
				if value := sources[i].value(row); value.Valid {
					tuple[field.FieldID] = value.Val.Any()
				}
			}
			number = int32(len(p.tuples))
			p.numbers[string(key)], p.tuples = number, append(p.tuples, tuple)
		}
		numbers.UnsafeAppend(number)
	}
	return numbers.NewArray(), nil
}

// partitionSource is a partition field's values in one batch.
type partitionSource struct {
	transform iceberg.Transform
	identity  bool
	column    arrow.Array
	// nullable holds the column and the structs around it, if they have nulls.
	nullable []arrow.Array
	stored   func(row int) []byte
	// result is what the transform made of last, which spares it runs of one value.
	last, result []byte
}

func (f partitionField) in(b arrow.RecordBatch) partitionSource {
	chain := []arrow.Array{b.Column(f.path[0])}
	for i, child := range f.path[1:] {
		chain = append(chain, chain[i].(*array.Struct).Field(child))
	}
	column := chain[len(chain)-1]
	return partitionSource{
		transform: f.Transform, identity: f.Transform.Equals(iceberg.IdentityTransform{}), column: column, stored: storedBytes(column),
		nullable: slices.DeleteFunc(chain, func(a arrow.Array) bool { return a.NullN() == 0 }),
	}
}

func (s *partitionSource) isNull(row int) bool {
	return slices.ContainsFunc(s.nullable, func(a arrow.Array) bool { return a.IsNull(row) })
}

func (s *partitionSource) value(row int) iceberg.Optional[iceberg.Literal] {
	if s.isNull(row) {
		return iceberg.Optional[iceberg.Literal]{}
	}
	return s.transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literalAt(s.column, row)})
}

// appendKey adds bytes that are the same for two rows only if they have the same partition value.
func (s *partitionSource) appendKey(key []byte, row int) (_ []byte, err error) {
	if s.isNull(row) {
		return append(key, 0), nil
	}
	part := s.stored(row)
	if !s.identity {
		if s.result == nil || !bytes.Equal(part, s.last) {
			value := s.value(row)
			if !value.Valid {
				return nil, fmt.Errorf("%s cannot be taken of %.60q", s.transform, s.column.ValueStr(row))
			}
			s.last = part
			s.result, err = value.Val.MarshalBinary()
		}
		part = s.result
	}
	return append(binary.AppendUvarint(key, uint64(len(part))+1), part...), err
}

// storedBytes gives the values of a column that is not nested as they lie in memory.
func storedBytes(column arrow.Array) func(row int) []byte {
	switch a := column.(type) {
	case *array.Boolean:
		both := map[bool][]byte{false: {0}, true: {1}}
		return func(row int) []byte { return both[a.Value(row)] }
	case array.BinaryLike:
		all, start := a.ValueBytes(), a.ValueOffset64(0)
		return func(row int) []byte { return all[a.ValueOffset64(row)-start:][:a.ValueLen(row)] }
	}
	data, width := column.Data(), column.DataType().Layout().Buffers[1].ByteWidth
	return func(row int) []byte { return data.Buffers()[1].Bytes()[(data.Offset()+row)*width:][:width] }
}

// literalAt returns a value that outlasts its batch. The column has one of Iceberg's primitive types.
func literalAt(column arrow.Array, row int) iceberg.Literal {
	switch a := column.(type) {
	case *array.Boolean:
		return iceberg.BoolLiteral(a.Value(row))
	case *array.Int32:
		return iceberg.Int32Literal(a.Value(row))
	case *array.Int64:
		return iceberg.Int64Literal(a.Value(row))
	case *array.Float32:
		return iceberg.Float32Literal(a.Value(row))
	case *array.Float64:
		return iceberg.Float64Literal(a.Value(row))
	case *array.Decimal128:
		return iceberg.DecimalLiteral{Val: a.Value(row), Scale: int(a.DataType().(*arrow.Decimal128Type).Scale)}
	case *array.Date32:
		return iceberg.DateLiteral(a.Value(row))
	case *array.Time64:
		return iceberg.TimeLiteral(a.Value(row))
	case *array.Timestamp:
		return iceberg.TimestampLiteral(a.Value(row))
	case *array.String:
		return iceberg.StringLiteral(strings.Clone(a.Value(row)))
	case *extensions.UUIDArray:
		return iceberg.UUIDLiteral(a.Value(row))
	}
	return iceberg.BinaryLiteral(append([]byte{}, storedBytes(column)(row)...))
}
