package column

import (
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

var errRequired = errors.New("it has a null in a map's key or in an inner field that is declared not nullable")

// shredder spells each row of a nested leaf as one run of bytes, which a Buffer
// can then hold like text. A run is a list of entries: the repetition level, the
// definition level, and any value, as a word or as a length and bytes.
type shredder struct {
	leaf   *Leaf
	levels []level
	values values
	out    *values
}

// level is the array of one of the leaf's steps.
type level struct {
	array   arrow.Array
	allNull bool
	// For a list: where the next level's array starts among its items, and their repetition level.
	list  array.ListLike
	first int64
	rep   uint8
}

func (l *Leaf) shred(a arrow.Array, scratch *Scratch) (values, error) {
	s := shredder{leaf: l, out: &scratch.shredded}
	rows, rep := a.Len(), uint8(0)
	for _, step := range l.steps {
		at := level{array: a, allNull: a.NullN() == a.Len()}
		switch outer := a.(type) {
		case *array.Struct:
			a = array.NewSlice(outer.Field(step.child), 0, int64(outer.Len()))
			defer a.Release()
		case array.ListLike:
			var end int64
			if !at.allNull {
				at.first, _ = outer.ValueOffsets(0)
				_, end = outer.ValueOffsets(outer.Len() - 1)
			}
			rep++
			at.list, at.rep = outer, rep
			a = array.NewSlice(outer.ListValues(), at.first, end)
			defer a.Release()
		}
		s.levels = append(s.levels, at)
	}
	var err error
	if s.values, err = l.view(a, &scratch.converted); err != nil {
		return values{}, err
	}
	s.out.reset()
	for row := range rows {
		if !s.walk(0, row, 0, 0) {
			return values{}, errRequired
		}
		s.out.offsets = append(s.out.offsets, int32(len(s.out.data)))
	}
	return *s.out, nil
}

// walk adds the entries for element i of a level. It reports false for a null that the schema forbids.
func (s *shredder) walk(depth, i int, rep, def uint8) bool {
	at, optional := &s.levels[depth], s.leaf.steps[depth].optional
	if at.allNull || at.array.IsNull(i) {
		s.out.data = append(s.out.data, rep, def)
		return optional
	}
	if optional {
		def++
	}
	switch {
	case depth == len(s.levels)-1:
		out := append(s.out.data, rep, def)
		if s.leaf.inWords() {
			s.out.data = binary.LittleEndian.AppendUint64(out, s.values.words[i])
		} else {
			value := s.values.bytes(i)
			s.out.data = append(binary.LittleEndian.AppendUint32(out, uint32(len(value))), value...)
		}
	case at.list == nil:
		return s.walk(depth+1, i, rep, def)
	default:
		start, end := at.list.ValueOffsets(i)
		if start == end {
			s.out.data = append(s.out.data, rep, def)
		}
		for item := start; item < end; item, rep = item+1, at.rep {
			if !s.walk(depth+1, int(item-at.first), rep, def+1) {
				return false
			}
		}
	}
	return true
}

// loadEntries reads what a shredder spelled.
func (e *Encoder) loadEntries(entries []byte) {
	for len(entries) > 0 {
		def := entries[1]
		e.rep, e.def, entries = append(e.rep, entries[0]), append(e.def, def), entries[2:]
		switch {
		case def < e.leaf.maxDef:
		case e.leaf.inWords():
			e.values.words, entries = append(e.values.words, binary.LittleEndian.Uint64(entries)), entries[8:]
		default:
			end := 4 + binary.LittleEndian.Uint32(entries)
			e.values.addBytes(entries[4:end])
			entries = entries[end:]
		}
	}
}
