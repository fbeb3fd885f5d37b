package duck

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"
	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/idemdata/idem/internal/batch"
)

// absent stands for a slot that has no value, under a null parent.
const absent = -1

// reading is one array on its way out of a vector.
type reading struct {
	vec capi.Vector
	// slots are the vector's slots to take, in order, with absent for each null.
	slots    []int
	extent   int // one more than the greatest slot
	buffers  []*memory.Buffer
	children []arrow.ArrayData
}

// read copies the given slots of vec into an array. It overwrites slots.
func (c *column) read(vec capi.Vector, slots []int) (arrow.ArrayData, error) {
	r := &reading{vec: vec, slots: slots, buffers: []*memory.Buffer{nil}}
	defer func() {
		for _, b := range r.buffers {
			if b != nil {
				b.Release()
			}
		}
		for _, child := range r.children {
			child.Release()
		}
	}()
	if c.field.Type.ID() == arrow.NULL {
		return array.NewData(arrow.Null, len(slots), r.buffers, nil, len(slots), 0), nil
	}
	nulls := r.readNulls()
	if err := c.readValues(r); err != nil {
		return nil, err
	}
	return array.NewData(c.field.Type, len(slots), r.buffers, r.children, nulls, 0), nil
}

func (r *reading) readNulls() (nulls int) {
	for _, slot := range r.slots {
		r.extent = max(r.extent, slot+1)
	}
	valid := validity(r.vec, r.extent)
	for i, slot := range r.slots {
		if slot != absent && (valid == nil || bitutil.BitIsSet(valid, slot)) {
			continue
		}
		if nulls++; nulls == 1 {
			r.buffers[0] = batch.NewBuffer((len(r.slots) + 7) / 8)
			memory.Set(r.buffers[0].Bytes(), 0xff)
		}
		bitutil.ClearBit(r.buffers[0].Bytes(), i)
		r.slots[i] = absent
	}
	return nulls
}

// addBuffer gives the array its next buffer, of n values that are not zeroed.
func addBuffer[T any](r *reading, n int) []T {
	var zero T
	b := batch.NewBuffer(n * int(unsafe.Sizeof(zero)))
	r.buffers = append(r.buffers, b)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Bytes()))), n)
}

// gather copies values whose layout Arrow shares. Nulls become zeros.
func gather[T any](r *reading) []T {
	in, out := values[T](r.vec, r.extent), addBuffer[T](r, len(r.slots))
	var zero T
	for i, slot := range r.slots {
		if slot == absent {
			out[i] = zero
		} else {
			out[i] = in[slot]
		}
	}
	return out
}

// convert is gather for values whose layouts differ, and that may not fit.
func convert[In, Out any](r *reading, misfit string, f func(*In) (Out, bool)) error {
	in, out := values[In](r.vec, r.extent), addBuffer[Out](r, len(r.slots))
	clear(out)
	for i, slot := range r.slots {
		if slot == absent {
			continue
		}
		var ok bool
		if out[i], ok = f(&in[slot]); !ok {
			return errors.New(misfit)
		}
	}
	return nil
}

const (
	infinite = "it holds an infinite date or time, which no sink can store: replace it, with the help of isfinite()"
	changed  = "a value no longer fits the column's type: give the column another name, or cast it"
)

// units are those of DuckDB's times and timestamps.
var units = map[capi.Type]arrow.TimeUnit{
	capi.TypeTimestampS: arrow.Second, capi.TypeTimestampMS: arrow.Millisecond,
	capi.TypeTimestamp: arrow.Microsecond, capi.TypeTimestampTZ: arrow.Microsecond, capi.TypeTime: arrow.Microsecond,
	capi.TypeTimestampNS: arrow.Nanosecond, capi.TypeTimeNS: arrow.Nanosecond,
}

func (c *column) readValues(r *reading) error {
	switch t := c.field.Type.(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return readBytes(r, c.byteSource(r))
	case *arrow.BooleanType:
		in, out := values[byte](r.vec, r.extent), addBuffer[byte](r, (len(r.slots)+7)/8)
		clear(out)
		for i, slot := range r.slots {
			if slot != absent && in[slot] != 0 {
				bitutil.SetBit(out, i)
			}
		}
	case *arrow.FixedSizeBinaryType:
		in, out := values[duckString](r.vec, r.extent), addBuffer[byte](r, len(r.slots)*t.ByteWidth)
		clear(out)
		for i, slot := range r.slots {
			if slot == absent {
				continue
			}
			if int(in[slot].length) != t.ByteWidth {
				return errors.New(changed)
			}
			copy(out[i*t.ByteWidth:], in[slot].bytes())
		}
	case *arrow.Float16Type:
		return convert(r, changed, func(v *float32) (uint16, bool) {
			half := floatToHalf(*v)
			return half, halfToFloat(half) == *v || math.IsNaN(float64(*v))
		})
	case *arrow.Date32Type:
		return convert(r, infinite, func(v *int32) (int32, bool) { return *v, *v != math.MaxInt32 && *v != -math.MaxInt32 })
	case *arrow.Time32Type:
		return convert(r, changed, func(v *int64) (int32, bool) {
			scaled, exact := rescale(*v, arrow.Microsecond, t.Unit)
			return int32(scaled), exact
		})
	case *arrow.TimestampType:
		unit := units[c.id]
		return convert(r, infinite, func(v *int64) (int64, bool) {
			finite := *v != math.MaxInt64 && *v != -math.MaxInt64
			if unit == t.Unit {
				return *v, finite
			}
			scaled, exact := rescale(*v, unit, t.Unit)
			return scaled, finite && exact
		})
	case *arrow.Decimal128Type:
		return c.readDecimals(r, t)
	case *arrow.Decimal256Type:
		return convert(r, changed, func(v *duckString) (decimal256.Num, bool) {
			unscaled, ok := new(big.Int).SetString(strings.Replace(string(v.bytes()), ".", "", 1), 10)
			if !ok || unscaled.BitLen() > 255 {
				return decimal256.Num{}, false
			}
			return decimal256.FromBigInt(unscaled), true
		})
	case *arrow.StructType:
		for i := range c.children {
			if err := r.addChild(&c.children[i], capi.StructVectorGetChild(r.vec, capi.IdxT(i)), append([]int(nil), r.slots...)); err != nil {
				return err
			}
		}
	case arrow.ListLikeType:
		return c.readLists(r)
	case arrow.FixedWidthDataType:
		switch t.Bytes() {
		case 1:
			gather[uint8](r)
		case 2:
			gather[uint16](r)
		case 4:
			gather[uint32](r)
		default:
			gather[uint64](r)
		}
	}
	return nil
}

func (r *reading) addChild(c *column, vec capi.Vector, slots []int) error {
	child, err := c.read(vec, slots)
	if err == nil {
		r.children = append(r.children, child)
	}
	return err
}

// byteSource returns the function that gives a slot's text or bytes.
func (c *column) byteSource(r *reading) func(slot int) []byte {
	switch {
	case c.id == capi.TypeUUID:
		in := values[hugeInt](r.vec, r.extent)
		return func(slot int) []byte {
			// DuckDB flips the top bit, so that UUIDs sort as their text does.
			b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(in[slot].high)^1<<63), in[slot].low)
			return fmt.Appendf(nil, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		}
	case c.storage == capi.TypeUTinyInt:
		return labelSource(c.labels, values[uint8](r.vec, r.extent))
	case c.storage == capi.TypeUSmallInt:
		return labelSource(c.labels, values[uint16](r.vec, r.extent))
	case c.storage == capi.TypeUInteger:
		return labelSource(c.labels, values[uint32](r.vec, r.extent))
	case c.id == capi.TypeSQLNull:
		return nil
	}
	in := values[duckString](r.vec, r.extent)
	return func(slot int) []byte { return in[slot].bytes() }
}

func labelSource[T uint8 | uint16 | uint32](labels []string, in []T) func(slot int) []byte {
	return func(slot int) []byte { return []byte(labels[in[slot]]) }
}

func readBytes(r *reading, value func(slot int) []byte) error {
	offsets, total := addBuffer[int32](r, len(r.slots)+1), 0
	offsets[0] = 0
	for i, slot := range r.slots {
		if slot != absent {
			total += len(value(slot))
		}
		offsets[i+1] = int32(total)
	}
	if total > math.MaxInt32 {
		return fmt.Errorf("%d neighbouring values hold more than 2 GiB: make them shorter", len(r.slots))
	}
	data := addBuffer[byte](r, total)
	for i, slot := range r.slots {
		if slot != absent {
			copy(data[offsets[i]:], value(slot))
		}
	}
	return nil
}

func widen[T int16 | int32 | int64](v *T) (decimal, bool) { return decimal128.FromI64(int64(*v)), true }

func (c *column) readDecimals(r *reading, t *arrow.Decimal128Type) error {
	switch c.storage {
	case capi.TypeSmallInt:
		return convert(r, "", widen[int16])
	case capi.TypeInteger:
		return convert(r, "", widen[int32])
	case capi.TypeBigInt:
		return convert(r, "", widen[int64])
	}
	most := decimal128.GetMaxValue(t.Precision)
	least := most.Negate()
	if c.id == capi.TypeUHugeInt {
		least = decimal{}
	}
	return convert(r, fmt.Sprintf("a value has more than %d digits: cast the column to VARCHAR or DOUBLE", t.Precision),
		func(v *decimal) (decimal, bool) { return *v, !v.Less(least) && !v.Greater(most) })
}

func (c *column) readLists(r *reading) error {
	var entry func(slot int) listEntry
	var child capi.Vector
	if c.id == capi.TypeArray {
		child = capi.ArrayVectorGetChild(r.vec)
		entry = func(slot int) listEntry { return listEntry{uint64(slot * c.size), uint64(c.size)} }
	} else {
		child = capi.ListVectorGetChild(r.vec)
		entries := values[listEntry](r.vec, r.extent)
		entry = func(slot int) listEntry { return entries[slot] }
	}
	fixed, isFixed := c.field.Type.(*arrow.FixedSizeListType)
	var slots []int
	offsets := make([]int32, len(r.slots)+1)
	for i, slot := range r.slots {
		if slot != absent {
			e := entry(slot)
			for j := range e.length {
				slots = append(slots, int(e.offset+j))
			}
		} else if isFixed {
			for range fixed.Len() {
				slots = append(slots, absent)
			}
		}
		if isFixed && len(slots) != (i+1)*int(fixed.Len()) {
			return errors.New(changed)
		}
		if len(slots) > math.MaxInt32 {
			return errors.New("its lists are too long")
		}
		offsets[i+1] = int32(len(slots))
	}
	if !isFixed {
		copy(addBuffer[int32](r, len(offsets)), offsets)
	}
	return r.addChild(&c.children[0], child, slots)
}
