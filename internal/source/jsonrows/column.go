package jsonrows

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/idemdata/idem/internal/source/raw"
)

// column is an Arrow string array in the making.
type column struct {
	// kind stays Untyped while every value is null, since null tells nothing of a type.
	kind    raw.Kind
	valid   []byte
	offsets []int32
	values  []byte
	// comma spells numbers as the column's strings do. Among those, 1.234 would be read as 1234.
	comma bool
	// hasNaN says that some value is Python's bare NaN.
	hasNaN bool
}

func newColumn(rows int) *column {
	return &column{valid: make([]byte, (rows+7)/8), offsets: make([]int32, 1, rows+1), values: make([]byte, 0, rows)}
}

// set gives a row its value, which is valid JSON. Rows that were passed over are null.
func (c *column) set(row int, value jsontext.Value) (err error) {
	c.extend(row)
	start, kind := len(c.values), raw.Literal
	switch value[0] {
	case 'n':
		return nil
	case '"':
		kind = raw.String
		if bytes.IndexByte(value, '\\') < 0 {
			c.values = append(c.values, value[1:len(value)-1]...)
		} else {
			c.values, err = jsontext.AppendUnquote(c.values, value)
		}
	case '{', '[':
		kind = raw.JSON
		c.values, err = jsontext.AppendFormat(c.values, value, jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	default:
		c.values, c.hasNaN = append(c.values, value...), c.hasNaN || value[0] == 'N'
		if point := bytes.IndexByte(value, '.'); c.comma && point >= 0 {
			c.values[start+point], kind = ',', raw.String
		}
	}
	if len(c.values)-start > raw.MaxFieldBytes {
		return errLongField
	}
	if c.kind != raw.Untyped && c.kind != kind {
		kind = raw.String
	}
	c.kind = kind
	bitutil.SetBit(c.valid, row)
	return err
}

// extend ends all the rows before the given one.
func (c *column) extend(rows int) {
	for len(c.offsets) <= rows {
		c.offsets = append(c.offsets, int32(len(c.values)))
	}
}

func (c *column) finish(rows int) arrow.Array {
	c.extend(rows)
	buffers := []*memory.Buffer{
		memory.NewBufferBytes(c.valid),
		memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(c.offsets)),
		memory.NewBufferBytes(c.values),
	}
	data := array.NewData(arrow.BinaryTypes.String, rows, buffers, nil, rows-bitutil.CountSetBits(c.valid, 0, rows), 0)
	defer data.Release()
	return array.NewStringData(data)
}
