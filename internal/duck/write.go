package duck

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	capi "github.com/duckdb/duckdb-go-bindings"
)

// write copies n values of a, starting with from, into vec's slots from at on.
func write(vec capi.Vector, at int, a arrow.Array, from, n int) error {
	if n == 0 {
		return nil
	}
	if err := writeValues(vec, at, a, from, n); err != nil {
		return err
	}
	if a.NullN() > 0 {
		writeNulls(vec, a.DataType(), at, a, from, n)
	}
	return nil
}

// writeNulls marks a's nulls in vec, whose type is t. DuckDB wants the fields
// of a null struct to be null too.
func writeNulls(vec capi.Vector, t arrow.DataType, at int, a arrow.Array, from, n int) {
	capi.VectorEnsureValidityWritable(vec)
	valid, source := validity(vec, at+n), a.NullBitmapBytes()
	from += a.Data().Offset()
	for i := 0; i < n; i++ {
		switch bit := from + i; {
		case len(source) == 0 || bitutil.BitIsNotSet(source, bit):
			bitutil.ClearBit(valid, at+i)
		case bit%8 == 0 && source[bit/8] == 0xff:
			i += 7
		}
	}
	if t, ok := t.(*arrow.StructType); ok {
		for i, f := range t.Fields() {
			writeNulls(capi.StructVectorGetChild(vec, capi.IdxT(i)), f.Type, at, a, from-a.Data().Offset(), n)
		}
	}
}

func writeValues(vec capi.Vector, at int, a arrow.Array, from, n int) error {
	switch a := a.(type) {
	case *array.String:
		offsets, data := a.ValueOffsets()[from:from+n+1], bufferBytes(a, 2)
		if !utf8.Valid(data[offsets[0]:offsets[n]]) {
			for i := range n {
				if a.IsValid(from+i) && !utf8.ValidString(a.Value(from+i)) {
					return fmt.Errorf("%.40q is not UTF-8: mend the input, or make the column binary", a.Value(from+i))
				}
			}
		}
		writeStrings(vec, at, offsets, data)
	case *array.Binary:
		writeStrings(vec, at, a.ValueOffsets()[from:from+n+1], bufferBytes(a, 2))
	case *array.FixedSizeBinary:
		writeEach(vec, at, n, func(i int) []byte { return a.Value(from + i) })
	case *array.Decimal256:
		scale := a.DataType().(*arrow.Decimal256Type).Scale
		writeEach(vec, at, n, func(i int) []byte { return []byte(decimalText(a.Value(from+i).BigInt(), int(scale))) })
	case *array.Null:
		clear(values[duckString](vec, at+n)[at:])
	case *array.Boolean:
		for i, out := 0, values[bool](vec, at+n)[at:]; i < n; i++ {
			out[i] = a.Value(from + i)
		}
	case *array.Float16:
		for i, out := 0, values[float32](vec, at+n)[at:]; i < n; i++ {
			out[i] = halfToFloat(a.Value(from + i).Uint16())
		}
	case *array.Time32:
		factor := int64(a.DataType().(*arrow.Time32Type).Unit.Multiplier()) / 1000
		for i, out := 0, values[int64](vec, at+n)[at:]; i < n; i++ {
			out[i] = int64(a.Value(from+i)) * factor
		}
	case *array.Timestamp:
		return writeTimestamps(values[int64](vec, at+n)[at:], a, from)
	case *array.Decimal128:
		return writeDecimals(vec, at, a, from, n)
	case *array.Map, *array.List, *array.FixedSizeList:
		return writeLists(vec, at, a.(array.ListLike), from, n)
	case *array.Struct:
		if a.NumField() == 0 {
			return errors.New("DuckDB has no struct without fields; leave the column out")
		}
		for i := range a.NumField() {
			if err := write(capi.StructVectorGetChild(vec, capi.IdxT(i)), at, a.Field(i), from, n); err != nil {
				return err
			}
		}
	case *array.Int8, *array.Int16, *array.Int32, *array.Int64, *array.Uint8, *array.Uint16, *array.Uint32, *array.Uint64,
		*array.Float32, *array.Float64, *array.Date32, *array.Time64:
		width := a.DataType().(arrow.FixedWidthDataType).Bytes()
		copy(values[byte](vec, (at+n)*width)[at*width:], bufferBytes(a, 1)[(a.Data().Offset()+from)*width:])
	default:
		return fmt.Errorf("DuckDB has no type for %s; leave the column out", a.DataType())
	}
	return nil
}

func bufferBytes(a arrow.Array, i int) []byte {
	if b := a.Data().Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

// writeStrings fills the slots itself. If any value is too long for its slot,
// one call copies all the bytes into the vector's heap, and the slots point into that copy.
func writeStrings(vec capi.Vector, at int, offsets []int32, data []byte) {
	n := len(offsets) - 1
	out := values[duckString](vec, at+n)[at:]
	var heap uint64 // the address of the copy
	var heapStart int32
	for i := range out {
		start := offsets[i]
		length := uint32(offsets[i+1] - start)
		head := data[start:]
		if len(head) < inlineBytes {
			var padded [inlineBytes]byte
			copy(padded[:], head)
			head = padded[:]
		}
		prefix, rest := binary.LittleEndian.Uint32(head), binary.LittleEndian.Uint64(head[4:])
		switch {
		case length <= 4:
			prefix, rest = prefix&(1<<(8*length)-1), 0
		case length <= inlineBytes:
			rest &= 1<<(8*(length-4)) - 1
		default:
			if heap == 0 {
				capi.UnsafeVectorAssignStringElementLen(vec, capi.IdxT(at+i), data[start:offsets[n]])
				heap, heapStart = out[i].address, start
			}
			rest = heap + uint64(start-heapStart)
		}
		out[i] = duckString{length, prefix, rest}
	}
}

func writeEach(vec capi.Vector, at, n int, value func(i int) []byte) {
	offsets := make([]int32, n+1)
	var data []byte
	for i := range n {
		data = append(data, value(i)...)
		offsets[i+1] = int32(len(data))
	}
	writeStrings(vec, at, offsets, data)
}

func writeTimestamps(out []int64, a *array.Timestamp, from int) error {
	have, want := a.DataType().(*arrow.TimestampType).Unit, widened(a.DataType()).(*arrow.TimestampType).Unit
	if have == want {
		copy(out, arrow.GetValues[int64](a.Data(), 1)[from:])
		return nil
	}
	for i := range out {
		v, exact := rescale(int64(a.Value(from+i)), have, want)
		if !exact && a.IsValid(from+i) {
			return fmt.Errorf("DuckDB's timestamps are whole microseconds, and %s is not; leave the column out, or round it in a go step", a.ValueStr(from+i))
		}
		out[i] = v
	}
	return nil
}

func rescale(v int64, have, want arrow.TimeUnit) (scaled int64, exact bool) {
	if have.Multiplier() < want.Multiplier() {
		factor := int64(want.Multiplier() / have.Multiplier())
		return v / factor, v%factor == 0
	}
	factor := int64(have.Multiplier() / want.Multiplier())
	return v * factor, math.MinInt64/factor <= v && v <= math.MaxInt64/factor
}

// writeDecimals narrows the values, since DuckDB keeps a decimal in the least integer that its digits need.
func writeDecimals(vec capi.Vector, at int, a *array.Decimal128, from, n int) error {
	t, in := a.DataType().(*arrow.Decimal128Type), a.Values()[from:from+n]
	switch {
	case !decimalFits(t):
		return fmt.Errorf("DuckDB has no type for %s; leave the column out", t)
	case t.Precision <= 4:
		narrow(values[int16](vec, at+n)[at:], in)
	case t.Precision <= 9:
		narrow(values[int32](vec, at+n)[at:], in)
	case t.Precision <= 18:
		narrow(values[int64](vec, at+n)[at:], in)
	default:
		copy(values[decimal](vec, at+n)[at:], in)
	}
	return nil
}

func writeLists(vec capi.Vector, at int, a array.ListLike, from, n int) error {
	first, _ := a.ValueOffsets(from)
	_, last := a.ValueOffsets(from + n - 1)
	base := capi.ListVectorGetSize(vec)
	size := base + capi.IdxT(last-first)
	if capi.ListVectorReserve(vec, size) != capi.StateSuccess || capi.ListVectorSetSize(vec, size) != capi.StateSuccess {
		return errors.New("its lists do not fit in memory")
	}
	for i, out := 0, values[listEntry](vec, at+n)[at:]; i < n; i++ {
		start, end := a.ValueOffsets(from + i)
		out[i] = listEntry{uint64(base) + uint64(start-first), uint64(end - start)}
	}
	return write(capi.ListVectorGetChild(vec), int(base), a.ListValues(), int(first), int(last-first))
}
