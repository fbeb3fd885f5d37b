package split

import (
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A cell starts with a varint: null, or one more than its length, its count of
// elements or its truth. Then come its bytes, elements or fields.
const null = 0

// cellEncoder appends one value of an array.
type cellEncoder func(dst []byte, row int) []byte

func appendBytes[T string | []byte](dst []byte, value T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

func newCellEncoder(values arrow.Array) (cellEncoder, error) {
	if text, ok := values.(*array.String); ok { // nearly every cell, so it gets no second call
		return func(dst []byte, row int) []byte {
			if text.IsNull(row) {
				return append(dst, null)
			}
			return appendBytes(dst, text.Value(row))
		}, nil
	}
	present, err := newValueEncoder(values)
	return func(dst []byte, row int) []byte {
		if present == nil || values.IsNull(row) {
			return append(dst, null)
		}
		return present(dst, row)
	}, err
}

func newValueEncoder(values arrow.Array) (cellEncoder, error) {
	switch a := values.(type) {
	case *array.Null:
		return nil, nil
	case *array.Binary:
		return func(dst []byte, row int) []byte { return appendBytes(dst, a.Value(row)) }, nil
	case *array.Boolean:
		return func(dst []byte, row int) []byte {
			if a.Value(row) {
				return append(dst, 2)
			}
			return append(dst, 1)
		}, nil
	case array.ListLike:
		element, err := newCellEncoder(a.ListValues())
		return func(dst []byte, row int) []byte {
			start, end := a.ValueOffsets(row)
			dst = binary.AppendUvarint(dst, uint64(end-start)+1)
			for i := start; i < end; i++ {
				dst = element(dst, int(i))
			}
			return dst
		}, err
	case *array.Struct:
		fields := make([]cellEncoder, a.NumField())
		for i := range fields {
			var err error
			if fields[i], err = newCellEncoder(a.Field(i)); err != nil {
				return nil, err
			}
		}
		return func(dst []byte, row int) []byte {
			dst = append(dst, 1)
			for _, field := range fields {
				dst = field(dst, row)
			}
			return dst
		}, nil
	}
	fixed, ok := values.DataType().(arrow.FixedWidthDataType)
	if !ok {
		return nil, fmt.Errorf("its type, %s, cannot be read by date_column", values.DataType())
	}
	width, data := fixed.Bytes(), values.Data()
	return func(dst []byte, row int) []byte {
		return appendBytes(dst, data.Buffers()[1].Bytes()[(data.Offset()+row)*width:][:width])
	}, nil
}

// cellDecoder gathers the cells of one column into an array.
type cellDecoder struct {
	of          arrow.DataType
	id          arrow.Type
	rows, nulls int
	valid, data []byte
	offsets     []int32
	children    []*cellDecoder
	// width is that of a fixed-width value, or the length of a fixed-size list.
	width int
}

func newCellDecoder(of arrow.DataType, rows int) *cellDecoder {
	d := &cellDecoder{of: of, id: of.ID(), offsets: make([]int32, 1, rows+1), data: make([]byte, 0, 4*rows)}
	if nested, ok := of.(arrow.NestedType); ok {
		for _, field := range nested.Fields() {
			d.children = append(d.children, newCellDecoder(field.Type, rows))
		}
	}
	switch t := of.(type) {
	case *arrow.FixedSizeListType:
		d.width = int(t.Len())
	case arrow.FixedWidthDataType:
		d.width = t.Bytes()
	}
	return d
}

// read takes one cell off src, which the segment's hash has shown to be sound.
func (d *cellDecoder) read(src []byte) []byte {
	tag, size := uint64(src[0]), 1
	if tag >= 0x80 {
		tag, size = binary.Uvarint(src)
	}
	src = src[size:]
	if d.rows%8 == 0 {
		d.valid = append(d.valid, 0)
		if d.id == arrow.BOOL {
			d.data = append(d.data, 0)
		}
	}
	d.rows++
	if tag == null {
		d.padNull()
		return src
	}
	bitutil.SetBit(d.valid, d.rows-1)
	switch n := int(tag - 1); d.id {
	case arrow.STRING, arrow.BINARY:
		d.data, src = append(d.data, src[:n]...), src[n:]
		d.offsets = append(d.offsets, int32(len(d.data)))
	case arrow.BOOL:
		bitutil.SetBitTo(d.data, d.rows-1, n == 1)
	case arrow.LIST, arrow.MAP, arrow.FIXED_SIZE_LIST:
		for range n {
			src = d.children[0].read(src)
		}
		d.offsets = append(d.offsets, int32(d.children[0].rows))
	case arrow.STRUCT:
		for _, field := range d.children {
			src = field.read(src)
		}
	default:
		d.data, src = append(d.data, src[:n]...), src[n:]
	}
	return src
}

var nullCell = []byte{null}

// padNull takes up the room that Arrow gives a null.
func (d *cellDecoder) padNull() {
	d.nulls++
	switch d.id {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		d.offsets = append(d.offsets, d.offsets[len(d.offsets)-1])
	case arrow.FIXED_SIZE_LIST:
		for range d.width {
			d.children[0].read(nullCell)
		}
	case arrow.STRUCT:
		for _, field := range d.children {
			field.read(nullCell)
		}
	case arrow.BOOL:
	default:
		d.data = append(d.data, make([]byte, d.width)...)
	}
}

func (d *cellDecoder) finish() arrow.ArrayData {
	buffers := []*memory.Buffer{memory.NewBufferBytes(d.valid)}
	offsets, data := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(d.offsets)), memory.NewBufferBytes(d.data)
	switch d.id {
	case arrow.NULL:
		buffers = []*memory.Buffer{nil}
	case arrow.STRING, arrow.BINARY:
		buffers = append(buffers, offsets, data)
	case arrow.LIST, arrow.MAP:
		buffers = append(buffers, offsets)
	case arrow.STRUCT, arrow.FIXED_SIZE_LIST:
	default:
		buffers = append(buffers, data)
	}
	var children []arrow.ArrayData
	for _, child := range d.children {
		children = append(children, child.finish())
	}
	return array.NewData(d.of, d.rows, buffers, children, d.nulls, 0)
}
