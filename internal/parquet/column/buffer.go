package column

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// Buffer holds a leaf's latest rows, of all partitions, in their order of arrival.
//
// It holds each value as a 16-bit code into a dictionary that lasts for the
// whole write, so a value is hashed once, however many partitions there are. If
// that dictionary fills up, it holds the values themselves from then on.
//
// The rows leave as parts. A part has a code for each row, and 0 for null. If
// anything follows, those codes only tell nulls from values, and the rest is a
// word for each row, or else a 32-bit length for each row and then the bytes.
type Buffer struct {
	leaf    *Leaf
	table   hashTable
	literal bool

	codes  []uint16
	values values // one for each row, if literal
}

// Scratch is working memory for Add.
type Scratch struct {
	converted, shredded values
}

// NewBuffers returns a Buffer for each of a schema's leaves.
func NewBuffers(s *Schema) []Buffer {
	const allEntries, allBytes = 1 << 19, 16 << 20 // shared among the leaves
	buffers := make([]Buffer, len(s.Leaves))
	for i, leaf := range s.Leaves {
		b := &buffers[i]
		b.leaf, b.literal = leaf, leaf.nested()
		b.table.reset(leaf.inWords(), min(allEntries/len(buffers), maxDictionaryEntries), min(allBytes/len(buffers), maxDictionaryBytes))
		b.values.reset()
	}
	return buffers
}

// Dictionary gives meaning to the codes in a leaf's parts.
type Dictionary struct {
	leaf   *Leaf
	values values
}

// Dictionary covers the parts copied out so far. A Buffer only ever appends to
// it, so it may be read while rows are added.
func (b *Buffer) Dictionary() Dictionary { return Dictionary{b.leaf, b.table.values} }

func (b *Buffer) inWords() bool { return b.leaf.inWords() && !b.leaf.nested() }

// FixedWeight is the part of a row's weight that Add leaves out, since it is the same for all rows.
func (b *Buffer) FixedWeight() int {
	if b.inWords() {
		return 8
	}
	return 4
}

// Add appends the rows of the leaf's outermost field. It adds to each row's
// weight, which is about its size before any encoding.
func (b *Buffer) Add(a arrow.Array, weights []uint32, scratch *Scratch) error {
	var v values
	var err error
	if b.leaf.nested() {
		v, err = b.leaf.shred(a, scratch)
	} else {
		v, err = b.leaf.view(a, &scratch.converted)
	}
	if err != nil {
		return b.leaf.failure(err)
	}
	codes := extend(&b.codes, a.Len())
	if !b.literal && a.NullN() < a.Len() && !intern(&b.table, &v, codes) {
		b.dropDictionary(b.codes[:len(b.codes)-len(codes)])
	}
	if b.literal {
		for i := range codes {
			codes[i] = 1
		}
	}
	if !b.leaf.nested() {
		clearNulls(codes, a)
	}
	if b.inWords() {
		if b.literal {
			copy(extend(&b.values.words, len(codes)), v.words)
		}
		return nil
	}
	weigh(weights, v.offsets, codes)
	if b.literal {
		b.addBytes(&v, codes)
	}
	return nil
}

// weigh adds each value's length to its row's weight. A null counts for nothing, even if its batch has bytes for it.
func weigh(weights []uint32, offsets []int32, codes []uint16) {
	start, ends := offsets[0], offsets[1:][:len(codes)]
	weights = weights[:len(codes)]
	for i, c := range codes {
		weights[i] += uint32((ends[i] - start) & (-int32(c) >> 31))
		start = ends[i]
	}
}

// dropDictionary replaces the earlier rows' codes by their values, once the dictionary is full.
func (b *Buffer) dropDictionary(earlier []uint16) {
	for _, c := range earlier {
		b.values.addFrom(&b.table.values, int(c))
	}
	b.literal, b.table.slots, b.table.keys = true, nil, nil
}

// addBytes appends text or binary values, less any bytes that their batch has for nulls.
func (b *Buffer) addBytes(v *values, codes []uint16) {
	ends := extend(&b.values.offsets, len(codes))
	copied := v.offsets[0] // bytes are copied in long runs, which end at a null that has some
	shift := int32(len(b.values.data)) - copied
	keep := func(end int32) { copy(extend(&b.values.data, int(end-copied)), v.data[copied:end]) }
	for i, c := range codes {
		start, end := v.offsets[i], v.offsets[i+1]
		if (end-start)&^(-int32(c)>>31) != 0 {
			keep(start)
			copied, shift = end, shift-(end-start)
		}
		ends[i] = end + shift
	}
	keep(v.offsets[len(codes)])
}

// PartSize returns the size of the part that holds the given rows.
func (b *Buffer) PartSize(rows []int32) int {
	switch {
	case !b.literal:
		return len(rows) * 2
	case b.inWords():
		return len(rows) * (2 + 8)
	}
	size := len(rows) * (2 + 4)
	for _, row := range rows {
		size += int(b.values.offsets[row+1] - b.values.offsets[row])
	}
	return size
}

// CopyRows fills a part, of the size that PartSize gave.
func (b *Buffer) CopyRows(part []byte, rows []int32) {
	gather(cast[uint16](part), b.codes, rows)
	part = part[len(rows)*2:]
	switch {
	case !b.literal:
	case b.inWords():
		gather(cast[uint64](part), b.values.words, rows)
	default:
		lengths, data := cast[int32](part), part[len(rows)*4:]
		for i, row := range rows {
			n := copy(data, b.values.bytes(int(row)))
			lengths[i], data = int32(n), data[n:]
		}
	}
}

func gather[T any](to, from []T, rows []int32) {
	to = to[:len(rows)]
	for i, row := range rows {
		to[i] = from[row]
	}
}

// Reset forgets the rows, and keeps the dictionary.
func (b *Buffer) Reset() {
	b.codes = b.codes[:0]
	b.values.reset()
}
