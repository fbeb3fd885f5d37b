package transform

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
)

// run is the rows from start up to end.
type run struct{ start, end int }

// takeRows copies the runs, which hold n rows, into a new batch.
func takeRows(b arrow.RecordBatch, runs []run, n int) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, 0, b.NumCols())
	defer func() { releaseAll(columns) }()
	for _, column := range b.Columns() {
		taken, err := take(column, runs, n)
		if err != nil {
			return nil, err
		}
		columns = append(columns, taken)
	}
	return array.NewRecordBatch(b.Schema(), columns, int64(n)), nil
}

func releaseAll[T interface{ Release() }](all []T) {
	for _, each := range all {
		each.Release()
	}
}

func take(a arrow.Array, runs []run, n int) (arrow.Array, error) {
	in, offset := a.Data().Buffers(), a.Data().Offset()
	buffers := make([]*memory.Buffer, 1, 3)
	switch t := a.DataType().(type) {
	case *arrow.StringType, *arrow.BinaryType:
		var data []byte
		if in[2] != nil {
			data = in[2].Bytes()
		}
		offsets, bytes := takeStrings(arrow.Int32Traits.CastFromBytes(in[1].Bytes())[offset:], data, runs, n)
		buffers = append(buffers, offsets, bytes)
	case *arrow.BooleanType:
		buffers = append(buffers, takeBits(in[1].Bytes(), offset, runs, n))
	case arrow.FixedWidthDataType:
		buffers = append(buffers, takeFixed(in[1].Bytes()[offset*t.Bytes():], t.Bytes(), runs, n))
	default:
		parts := make([]arrow.Array, len(runs))
		for i, r := range runs {
			parts[i] = array.NewSlice(a, int64(r.start), int64(r.end))
		}
		defer releaseAll(parts)
		return array.Concatenate(parts, memory.DefaultAllocator)
	}
	defer releaseAll(buffers[1:])
	nulls := 0
	if a.NullN() > 0 {
		buffers[0] = takeBits(in[0].Bytes(), offset, runs, n)
		defer buffers[0].Release()
		nulls = n - bitutil.CountSetBits(buffers[0].Bytes(), 0, n)
	}
	data := array.NewData(a.DataType(), n, buffers, nil, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data), nil
}

func takeFixed(in []byte, width int, runs []run, n int) *memory.Buffer {
	buffer := batch.NewBuffer(n * width)
	out := buffer.Bytes()
	for _, r := range runs {
		out = out[copyRun(out, in[r.start*width:], (r.end-r.start)*width):]
	}
	return buffer
}

// copyRun copies n bytes, and perhaps some after them. Most runs are short, and
// to copy a fixed amount is quicker than to find out how short.
func copyRun(out, in []byte, n int) int {
	type block = [128]byte
	if size := len(block{}); n <= size && len(out) >= size && len(in) >= size {
		*(*block)(out) = block(in)
		return n
	}
	return copy(out, in[:n])
}

func takeStrings(offsets []int32, data []byte, runs []run, n int) (newOffsets, newData *memory.Buffer) {
	size := 0
	for _, r := range runs {
		size += int(offsets[r.end] - offsets[r.start])
	}
	newOffsets, newData = batch.NewBuffer((n+1)*arrow.Int32SizeBytes), batch.NewBuffer(size)
	ends, out := arrow.Int32Traits.CastFromBytes(newOffsets.Bytes()), newData.Bytes()
	ends[0], ends = 0, ends[1:]
	at := int32(0)
	for _, r := range runs {
		lower(ends, offsets[r.start+1:r.end+1], offsets[r.start]-at)
		at += int32(copyRun(out[at:], data[offsets[r.start]:], int(offsets[r.end]-offsets[r.start])))
		ends = ends[r.end-r.start:]
	}
	return newOffsets, newData
}

// lower copies offsets, less by. None is below by, so two fit in one subtraction without a borrow.
func lower(out, in []int32, by int32) {
	from, to := arrow.Int32Traits.CastToBytes(in), arrow.Int32Traits.CastToBytes(out[:len(in)])
	pair, le := uint64(by)<<32|uint64(by), binary.LittleEndian
	for len(from) >= 32 && len(to) >= 32 {
		le.PutUint64(to, le.Uint64(from)-pair)
		le.PutUint64(to[8:], le.Uint64(from[8:])-pair)
		le.PutUint64(to[16:], le.Uint64(from[16:])-pair)
		le.PutUint64(to[24:], le.Uint64(from[24:])-pair)
		from, to = from[32:], to[32:]
	}
	for i := len(in) &^ 7; i < len(in); i++ {
		out[i] = in[i] - by
	}
}

func takeBits(in []byte, offset int, runs []run, n int) *memory.Buffer {
	// Each step moves up to 56 bits with one load and one store of 8 bytes.
	const step, slack = 56, 8
	buffer := batch.NewBuffer((n+7)/8 + slack)
	out := buffer.Bytes()
	var pending uint64 // the bits of the byte that is not yet full
	at := 0
	for _, r := range runs {
		for from, end := offset+r.start, offset+r.end; from < end; from += step {
			count := min(step, end-from)
			var word [8]byte
			if rest := in[from/8:]; len(rest) >= 8 {
				word = [8]byte(rest)
			} else {
				copy(word[:], rest)
			}
			pending |= binary.LittleEndian.Uint64(word[:]) >> (from % 8) & (1<<count - 1) << (at % 8)
			binary.LittleEndian.PutUint64(out[at/8:], pending)
			pending >>= (at%8 + count) &^ 7
			at += count
		}
	}
	return buffer
}
