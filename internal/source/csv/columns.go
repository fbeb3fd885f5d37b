package csv

import (
	"encoding/binary"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/source/raw"
)

// tileRows rows are gathered into every column before the next are touched, so
// that they stay in the nearest cache. Their validity bits make one word.
const tileRows = 64

// column is an Arrow string array in the making.
type column struct {
	buffers [3]*memory.Buffer
	valid   []byte
	offsets []int32
	values  []byte // with slack
}

func newColumn(rows, bytes int) column {
	tiles := (rows + tileRows - 1) / tileRows
	valid, offsets, values := batch.NewBuffer(tiles*8), batch.NewBuffer((rows+1)*4), batch.NewBuffer(bytes+slack)
	c := column{[3]*memory.Buffer{valid, offsets, values}, valid.Bytes(), arrow.Int32Traits.CastFromBytes(offsets.Bytes()), values.Bytes()}
	c.offsets[0] = 0
	return c
}

func (c *column) finish(rows int) arrow.Array {
	nulls := rows - bitutil.CountSetBits(c.valid, 0, rows)
	data := array.NewData(arrow.BinaryTypes.String, rows, c.buffers[:], nil, nulls, 0)
	defer data.Release()
	for _, buffer := range c.buffers {
		buffer.Release()
	}
	return array.NewStringData(data)
}

// columns gathers the kept rows.
func (p *piece) columns() []raw.Column {
	// Summing each bound over the rows gives the room that each column needs.
	// The sums wrap, and their differences are right all the same.
	sums := make([]uint32, len(p.names)+1)
	for _, first := range p.rows {
		for i, bound := range p.bounds[first:][:len(sums)] {
			sums[i] += bound
		}
	}
	building := make([]column, len(p.names))
	for i := range building {
		building[i] = newColumn(len(p.rows), int((sums[i+1]-sums[i])&^oddField)-len(p.rows))
	}

	for row := 0; row < len(p.rows); row += tileRows {
		tile := p.rows[row:min(row+tileRows, len(p.rows))]
		for i := range building {
			c := &building[i]
			var valid uint64
			if offsets := c.offsets[row:]; p.marks.quotes || p.padded {
				valid = p.gatherQuoted(c.values, offsets, tile, i)
			} else {
				valid = gatherPlain(c.values, offsets, p.text, p.bounds[i:], tile)
			}
			binary.LittleEndian.PutUint64(c.valid[row/8:], valid)
		}
	}

	columns := make([]raw.Column, len(building))
	for i := range building {
		columns[i] = raw.Column{Name: p.names[i], Kind: raw.Untyped, Values: building[i].finish(len(p.rows))}
	}
	return columns
}

// gatherPlain appends one field of each row to values, at offsets[0], and
// returns which are not empty.
func gatherPlain(values []byte, offsets []int32, text []byte, bounds, rows []uint32) (valid uint64) {
	to, from := unsafe.Pointer(unsafe.SliceData(values)), unsafe.Pointer(unsafe.SliceData(text))
	at := uint32(offsets[0])
	offsets = offsets[1:][:len(rows)]
	for i, first := range rows {
		pair := (*[2]uint32)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(bounds)), uintptr(first)*4))
		start := pair[0]
		n := pair[1] - start - 1
		copyWords(unsafe.Add(to, at), unsafe.Add(from, start), n)
		at += n
		offsets[i] = int32(at)
		valid = valid>>1 | -uint64(n)&(1<<63)
	}
	return valid >> (tileRows - len(rows))
}

// gatherQuoted is gatherPlain for fields that may have quotes or padding.
func (p *piece) gatherQuoted(values []byte, offsets []int32, rows []uint32, column int) (valid uint64) {
	to, from := unsafe.Pointer(unsafe.SliceData(values)), unsafe.Pointer(unsafe.SliceData(p.text))
	at := uint32(offsets[0])
	offsets = offsets[1:][:len(rows)]
	for i, first := range rows {
		field := int(first) + column
		start, end := p.bounds[field]&^oddField, p.bounds[field+1]
		var n uint32
		if end&oddField != 0 || p.padded {
			value, _ := p.appendValue(values[at:at], p.field(field))
			n = uint32(len(value))
		} else {
			var quotes uint32
			if p.text[start] == p.quote {
				quotes = 1
			}
			n = end - start - 1 - 2*quotes
			copyWords(unsafe.Add(to, at), unsafe.Add(from, start+quotes), n)
		}
		at += n
		offsets[i] = int32(at)
		valid = valid>>1 | -uint64(n)&(1<<63)
	}
	return valid >> (tileRows - len(rows))
}

// copyWords copies n bytes and up to 16 more, for which both sides have slack.
// Most fields are short, and a call to copy would cost more than all else.
func copyWords(to, from unsafe.Pointer, n uint32) {
	*(*[16]byte)(to) = *(*[16]byte)(from)
	for i := uint32(16); i < n; i += 16 {
		*(*[16]byte)(unsafe.Add(to, i)) = *(*[16]byte)(unsafe.Add(from, i))
	}
}
