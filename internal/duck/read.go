package duck

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/idemdata/idem/internal/batch"
)

// absent stands for a slot that has no value. With all its bits set, it serves as a mask.
const absent = -1

// vectorCopy is an Arrow array that is being copied out of a DuckDB vector.
type vectorCopy struct {
	vec capi.Vector
	// slots are the vector's slots to take, in order, with absent for each null.
	slots    []int
	extent   int // one more than the greatest slot
	buffers  []*memory.Buffer
	children []arrow.ArrayData
}

// read copies the given slots of vec into an array. It overwrites slots.
func (c *column) read(vec capi.Vector, slots []int) (arrow.ArrayData, error) {
	r := &vectorCopy{vec: vec, slots: slots, buffers: []*memory.Buffer{nil}}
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

// readNulls has no branch on a value, since the processor cannot predict where nulls fall.
func (r *vectorCopy) readNulls() (nulls int) {
	least, greatest := 0, absent
	for _, slot := range r.slots {
		least, greatest = min(least, slot), max(greatest, slot)
	}
	r.extent = greatest + 1
	valid := validity(r.vec, r.extent)
	if valid == nil && least != absent {
		return 0
	}
	r.buffers[0] = batch.NewBuffer((len(r.slots) + 7) / 8)
	out := r.buffers[0].Bytes()
	var pending byte
	for i, slot := range r.slots {
		present := 1
		if slot == absent {
			present = 0
		} else if valid != nil {
			present = int(valid[slot>>3]>>(slot&7)) & 1
		}
		r.slots[i] = slot | (present - 1)
		pending = pending>>1 | byte(present)<<7
		out[i>>3] = pending >> (7 - i&7)
		nulls += 1 - present
	}
	return nulls
}

// addBuffer gives the array its next buffer, of n values that are not zeroed.
func addBuffer[T any](r *vectorCopy, n int) []T {
	var zero T
	b := batch.NewBuffer(n * int(unsafe.Sizeof(zero)))
	r.buffers = append(r.buffers, b)
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Bytes()))), n)
}

// gather copies values whose layout Arrow shares. Nulls become zeros.
func gather[T uint8 | uint16 | uint32 | uint64](r *vectorCopy) {
	in, out := values[T](r.vec, r.extent), addBuffer[T](r, len(r.slots))
	if len(in) == 0 {
		clear(out)
		return
	}
	for i, slot := range r.slots {
		out[i] = in[slot&^(slot>>63)] &^ T(slot>>63)
	}
}

// convert is gather for values whose layouts differ, and that may not fit.
func convert[In, Out any](r *vectorCopy, failure string, f func(*In) (Out, bool)) error {
	in, out := values[In](r.vec, r.extent), addBuffer[Out](r, len(r.slots))
	clear(out)
	for i, slot := range r.slots {
		if slot == absent {
			continue
		}
		var ok bool
		if out[i], ok = f(&in[slot]); !ok {
			return errors.New(failure)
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

func (c *column) readValues(r *vectorCopy) error {
	switch t := c.field.Type.(type) {
	case *arrow.StringType, *arrow.BinaryType:
		return c.readStrings(r)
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
	case *arrow.DurationType, *arrow.MonthDayNanoIntervalType:
		return readIntervals(r, t)
	case *arrow.Decimal128Type:
		return c.readDecimals(r, t)
	case *arrow.StructType:
		for i := range c.children {
			if err := r.addChild(&c.children[i], capi.StructVectorGetChild(r.vec, capi.IdxT(i)), slices.Clone(r.slots)); err != nil {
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

func (r *vectorCopy) addChild(c *column, vec capi.Vector, slots []int) error {
	child, err := c.read(vec, slots)
	if err == nil {
		r.children = append(r.children, child)
	}
	return err
}

func widen[T int16 | int32 | int64](v *T) (decimal, bool) { return decimal128.FromI64(int64(*v)), true }

func (c *column) readDecimals(r *vectorCopy, t *arrow.Decimal128Type) error {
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

func (c *column) readLists(r *vectorCopy) error {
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
