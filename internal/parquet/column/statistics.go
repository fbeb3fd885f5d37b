package column

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/idemdata/idem/internal/batch"
)

// order is how a type's stored values compare.
type order uint8

const (
	unordered order = iota
	signed
	unsigned
	floating
)

// maxBoundBytes keeps footers small. A chunk whose least or greatest value is longer has no bounds.
const maxBoundBytes = 256

// statistics returns the least and the greatest value. As it is the one pass
// over just the distinct values, it also checks that text is UTF-8.
func (l *Leaf) statistics(v *values) (stats format.Statistics, err error) {
	if l.order == unordered || v.len() == 0 {
		return stats, nil
	}
	if !l.inWords() {
		if l.isText {
			if value := batch.InvalidText(v.data, v.offsets); value != nil {
				return stats, fmt.Errorf("the text %.40q is not UTF-8; give the column a binary type", value)
			}
		}
		if low, high := l.byteBounds(v); len(low) <= maxBoundBytes && len(high) <= maxBoundBytes {
			both := append(append(make([]byte, 0, len(low)+len(high)), low...), high...)
			stats.MinValue, stats.MaxValue = both[:len(low)], both[len(low):]
		}
		return stats, nil
	}
	if low, high, ok := l.wordBounds(v.words); ok {
		both, width := cast[byte]([]uint64{low, high}), max(l.width, 1)
		stats.MinValue, stats.MaxValue = both[:width], both[8:][:width]
	}
	return stats, nil
}

// wordBounds has none for floats with a NaN, since readers disagree on where that sorts.
func (l *Leaf) wordBounds(words []uint64) (low, high uint64, ok bool) {
	switch l.order {
	case signed:
		least, most := bounds(cast[int64](words))
		return uint64(least), uint64(most), true
	case unsigned:
		low, high = bounds(words)
		return low, high, true
	}
	least, most := math.Inf(1), math.Inf(-1)
	for _, w := range words {
		f := math.Float64frombits(w)
		if l.physical == format.Float {
			f = float64(math.Float32frombits(uint32(w)))
		}
		if math.IsNaN(f) {
			return 0, 0, false
		}
		if f < least {
			least = f
		}
		if f > most {
			most = f
		}
	}
	// The format wants bounds that take in both zeros.
	if least == 0 {
		least = math.Copysign(0, -1)
	}
	if most == 0 {
		most = 0
	}
	if l.physical == format.Float {
		return uint64(math.Float32bits(float32(least))), uint64(math.Float32bits(float32(most))), true
	}
	return math.Float64bits(least), math.Float64bits(most), true
}

func bounds[T cmp.Ordered](all []T) (least, most T) {
	least, most = all[0], all[0]
	for _, v := range all {
		least, most = min(least, v), max(most, v)
	}
	return least, most
}

func (l *Leaf) byteBounds(v *values) (low, high []byte) {
	var flip uint64 // makes big-endian signed numbers compare like unsigned ones
	if l.order == signed {
		flip = 1 << 63
	}
	// Most values are placed by their first eight bytes.
	head := func(b []byte) uint64 {
		if cap(b) < 8 {
			b = append(make([]byte, 0, 8), b...)
		}
		return binary.BigEndian.Uint64(b[:8])&^(math.MaxUint64>>(8*uint(len(b)))) ^ flip
	}
	low, high = v.bytes(0), v.bytes(0)
	lowHead, highHead := head(low), head(high)
	for i := range v.len() {
		b := v.bytes(i)
		h := head(b)
		if h < lowHead || h == lowHead && bytes.Compare(b, low) < 0 {
			low, lowHead = b, h
		}
		if h > highHead || h == highHead && bytes.Compare(b, high) > 0 {
			high, highHead = b, h
		}
	}
	return low, high
}
