package csv

import (
	"encoding/binary"
	"math/bits"
)

// locateQuoted is locate for fields that may have quotes or padding.
func (p *piece) locateQuoted(starts *[tileRows]uint32, offsets []int32, rows []uint32, column int) (valid uint64, lengths uint32) {
	quote := uint32(p.quote)
	if !p.quoting {
		quote = 1 << 8 // equals no byte
	}
	var sizes [tileRows]uint32
	length := len(p.text)
	bounds, padded := p.bounds[column:], p.padded && column > 0
	for odd := dropQuotes(starts, &sizes, p.text, bounds, rows, quote, padded); odd != 0; odd &= odd - 1 {
		i := bits.TrailingZeros64(odd)
		starts[i], sizes[i] = p.unquoteAtEnd(p.field(int(rows[i]) + column))
	}
	p.text = p.text[:length]
	at := uint32(offsets[0])
	offsets = offsets[1:][:len(rows)]
	for i, n := range sizes[:len(offsets)] {
		at += n
		offsets[i] = int32(at)
		valid, lengths = valid>>1|-uint64(n)&(1<<63), lengths|n
	}
	return valid >> (tileRows - len(rows)), lengths
}

// dropQuotes locates one field of each row, less its outer quotes. It returns
// the rows for which that is not enough. It calls nothing, so that its state stays in registers.
func dropQuotes(starts, sizes *[tileRows]uint32, text []byte, bounds, rows []uint32, quote uint32, padded bool) (odd uint64) {
	for i, first := range rows {
		pair := (*[2]uint32)(bounds[first:])
		start, end := pair[0]&^oddField, pair[1]
		if padded && text[start] == ' ' {
			start++
		}
		quotes := ((uint32(text[start]) ^ quote) - 1) >> 31 // 1 or 0, without a branch
		starts[i%tileRows], sizes[i%tileRows] = start+quotes, end-start-1-2*quotes
		odd = odd>>1 | uint64(end&oddField)<<32
	}
	return odd >> (tileRows - len(rows))
}

// unquoteAtEnd writes a field's value after the end of the text, and returns where.
func (p *piece) unquoteAtEnd(field []byte) (start, size uint32) {
	end := len(p.text)
	text := withRoom(p.text, end+len(field)+slack)
	if p.escape != 0 {
		if !p.isNullEscape(field) {
			p.text, _ = p.appendUnescaped(text, field)
		}
	} else if n, ok := undouble(text[end:cap(text)], field, p.quote); ok {
		p.text = text[:end+n]
	} else {
		p.text, _ = p.appendValue(text, field)
	}
	return uint32(end), uint32(len(p.text) - end)
}

// undouble is appendValue for the usual odd field, which has nothing outside its
// quotes. It moves whole words, for which to and field have slack.
func undouble(to, field []byte, quote byte) (n int, ok bool) {
	const ones = 0x0101010101010101
	last := len(field) - 1
	if last < 1 || field[0] != quote || field[last] != quote {
		return 0, false
	}
	from, quotes := field[:len(field)+8], ones*uint64(quote)
	for i := 1; ; {
		word := binary.LittleEndian.Uint64(from[i:])
		binary.LittleEndian.PutUint64(to[n:], word)
		found := ((word ^ quotes) - ones) &^ (word ^ quotes) & (ones << 7)
		if found == 0 {
			i, n = i+8, n+8
			continue
		}
		before := bits.TrailingZeros64(found) / 8
		if i, n = i+before, n+before; i == last {
			return n, true
		}
		if i+1 == last || from[i+1] != quote {
			return 0, false
		}
		i, n = i+2, n+1
	}
}

// keepQuotedEmpties makes a value of each field that is only a pair of quotes.
func (p *piece) keepQuotedEmpties(columns []column) {
	for row, first := range p.rows {
		for i := range columns {
			if len(p.field(int(first)+i)) > 0 {
				columns[i].valid[row/8] |= 1 << (row % 8)
			}
		}
	}
}
