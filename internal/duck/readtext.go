package duck

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/memory"
	capi "github.com/duckdb/duckdb-go-bindings"
)

// readStrings reads a column that becomes text or bytes.
func (c *column) readStrings(r *vectorCopy) error {
	switch {
	case r.extent == 0 || c.id == capi.TypeSQLNull:
		return formatValues(r, nil)
	case c.id == capi.TypeUUID:
		in := values[hugeInt](r.vec, r.extent)
		return formatValues(r, func(out []byte, slot int) []byte {
			// DuckDB flips the top bit, so that UUIDs sort as their text does.
			b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(in[slot].high)^1<<63), in[slot].low)
			return fmt.Appendf(out, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		})
	case c.storage == capi.TypeUTinyInt:
		return formatLabels[uint8](r, c.labels)
	case c.storage == capi.TypeUSmallInt:
		return formatLabels[uint16](r, c.labels)
	case c.storage == capi.TypeUInteger:
		return formatLabels[uint32](r, c.labels)
	}
	return copyStrings(r)
}

func copyStrings(r *vectorCopy) error {
	in, offsets, total := values[duckString](r.vec, r.extent), addBuffer[int32](r, len(r.slots)+1), 0
	offsets[0] = 0
	for i, slot := range r.slots {
		total += int(in[slot&^(slot>>63)].length) &^ (slot >> 63)
		offsets[i+1] = int32(total)
	}
	if total > math.MaxInt32 {
		return tooLong(r)
	}
	// A short value is copied with the rest of its slot, which the next value overwrites.
	data := addBuffer[byte](r, total+inlineBytes)
	for i, slot := range r.slots {
		value, start := &in[slot&^(slot>>63)], offsets[i]
		if offsets[i+1]-start > inlineBytes {
			copy(data[start:], value.bytes())
		} else {
			*(*[inlineBytes]byte)(data[start:]) = *(*[inlineBytes]byte)(unsafe.Pointer(&value.prefix))
		}
	}
	return nil
}

func formatLabels[T uint8 | uint16 | uint32](r *vectorCopy, labels []string) error {
	in := values[T](r.vec, r.extent)
	return formatValues(r, func(out []byte, slot int) []byte { return append(out, labels[in[slot]]...) })
}

// formatValues reads values that DuckDB does not hold as text.
func formatValues(r *vectorCopy, appendValue func(out []byte, slot int) []byte) error {
	offsets, data := addBuffer[int32](r, len(r.slots)+1), []byte{}
	offsets[0] = 0
	for i, slot := range r.slots {
		if slot != absent {
			data = appendValue(data, slot)
		}
		if len(data) > math.MaxInt32 {
			return tooLong(r)
		}
		offsets[i+1] = int32(len(data))
	}
	r.buffers = append(r.buffers, memory.NewBufferBytes(data))
	return nil
}

func tooLong(r *vectorCopy) error {
	return fmt.Errorf("%d neighbouring values hold more than 2 GiB: make them shorter", len(r.slots))
}
