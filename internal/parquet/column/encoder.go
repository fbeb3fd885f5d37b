package column

import (
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// A chunk has a dictionary if at most half of its values are distinct, and those are within these limits.
const (
	maxDictionaryEntries = 1 << 15
	maxDictionaryBytes   = 2 << 20
)

// Part is a run of rows that was copied out of a Buffer.
type Part struct {
	Rows  int
	Bytes []byte
}

func (p Part) codes() []uint16 { return cast[uint16](p.Bytes[:p.Rows*2]) }
func (p Part) rest() []byte    { return p.Bytes[p.Rows*2:] }

// Encoder makes column chunks. Its zero value is ready, and it reuses its memory.
type Encoder struct {
	leaf     *Leaf
	def, rep []uint8
	// values are the chunk's values without its nulls, or else its dictionary, into which indexes point.
	values  values
	indexes []uint32

	distinct distinctCounter
	table    hashTable
	// local maps a Buffer's code to its index plus one, and seen maps back. Between chunks, local is all zero.
	local []uint32
	seen  []uint16

	pages pageWriter
}

// Encode returns the pages of the chunk that holds the parts' rows, which are
// valid until its next call. Offsets count from the chunk's start.
func (e *Encoder) Encode(from Dictionary, parts []Part) ([]byte, format.ColumnMetaData, error) {
	e.leaf, e.def, e.rep, e.indexes = from.leaf, e.def[:0], e.rep[:0], e.indexes[:0]
	e.values.reset()
	literalBytes := 0
	for _, part := range parts {
		literalBytes += len(part.rest())
	}
	if literalBytes > 0 {
		if !e.leaf.inWords() {
			e.values.data = slices.Grow(e.values.data, literalBytes)
		}
		for _, part := range parts {
			e.loadValues(&from.values, part)
		}
		e.tryDictionary()
	} else {
		e.loadCodes(&from.values, parts)
	}
	stats, err := e.leaf.statistics(&e.values)
	if err != nil {
		return nil, format.ColumnMetaData{}, e.leaf.failure(err)
	}
	stats.NullCount = int64(len(e.def) - max(len(e.indexes), e.values.len()))
	meta, err := e.writePages()
	meta.Statistics = stats
	return e.pages.out, meta, err
}

func (e *Encoder) dictionaryLimit(values int) int {
	if e.leaf.physical == format.Boolean {
		return 0
	}
	return min(values/2, maxDictionaryEntries)
}

// loadCodes makes the chunk's own dictionary out of the Buffer's, without hashing.
func (e *Encoder) loadCodes(shared *values, parts []Part) {
	if lacking := shared.len() - len(e.local); lacking > 0 {
		clear(extend(&e.local, lacking))
	}
	e.local[0], e.seen = 1, e.seen[:0] // null counts as seen
	for _, part := range parts {
		codes, filled := part.codes(), len(e.indexes)
		def, indexes := extend(&e.def, len(codes)), extend(&e.indexes, len(codes))
		for len(codes) > 0 {
			rows, present := translate(e.local, codes, def, indexes)
			codes, def, indexes, filled = codes[rows:], def[rows:], indexes[present:], filled+present
			if len(codes) > 0 {
				e.seen = append(e.seen, codes[0])
				e.local[codes[0]] = uint32(len(e.seen))
			}
		}
		e.indexes = e.indexes[:filled]
	}
	for _, c := range e.seen {
		e.local[c] = 0
	}
	// The Buffer's dictionary is within maxDictionaryBytes, so this one is too.
	if len(e.seen) <= e.dictionaryLimit(len(e.indexes)) {
		for _, c := range e.seen {
			e.values.addFrom(shared, int(c))
		}
		return
	}
	for _, index := range e.indexes {
		e.values.addFrom(shared, int(e.seen[index]))
	}
	e.indexes = e.indexes[:0]
}

// translate sets levels and indexes until it meets a code that is new to the
// chunk. It returns how many of each it set, and does not branch on nulls.
func translate(local []uint32, codes []uint16, def []uint8, indexes []uint32) (rows, present int) {
	def = def[:len(codes)]
	for i, c := range codes {
		index := local[c]
		if index == 0 {
			return i, present
		}
		level := -uint32(c) >> 31
		def[i], indexes[present] = uint8(level), index-1
		present += int(level)
	}
	return len(codes), present
}

func (e *Encoder) loadValues(shared *values, part Part) {
	codes, rest := part.codes(), part.rest()
	if e.leaf.nested() {
		e.loadEntries(rest[len(codes)*4:])
		return
	}
	def := extend(&e.def, len(codes))
	for i, c := range codes {
		def[i] = uint8(-uint32(c) >> 31)
	}
	switch {
	case len(rest) == 0:
		for _, c := range codes {
			if c != 0 {
				e.values.addFrom(shared, int(c))
			}
		}
	case e.leaf.inWords():
		filled := len(e.values.words)
		extend(&e.values.words, len(def))
		words := e.values.words
		for i, w := range cast[uint64](rest)[:len(def)] {
			words[filled] = w
			filled += int(def[i])
		}
		e.values.words = words[:filled]
	default:
		filled, end := len(e.values.offsets), int32(len(e.values.data))
		extend(&e.values.offsets, len(def))
		offsets := e.values.offsets
		for i, length := range cast[int32](rest)[:len(def)] {
			end += length
			offsets[filled] = end
			filled += int(def[i])
		}
		data := rest[len(def)*4:]
		e.values.offsets = offsets[:filled]
		copy(extend(&e.values.data, len(data)), data)
	}
}

// tryDictionary replaces the values by a dictionary and indexes, if they qualify.
func (e *Encoder) tryDictionary() {
	n := e.values.len()
	if e.distinct.surelyExceeds(&e.values, e.dictionaryLimit(n)) {
		return
	}
	e.table.reset(e.leaf.inWords(), e.dictionaryLimit(n), maxDictionaryBytes)
	if !intern(&e.table, &e.values, extend(&e.indexes, n)) {
		e.indexes = e.indexes[:0]
		return
	}
	for i := range e.indexes {
		e.indexes[i]--
	}
	e.values.reset()
	for c := 1; c < e.table.values.len(); c++ {
		e.values.addFrom(&e.table.values, c)
	}
}
