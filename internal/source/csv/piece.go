package csv

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"sync"

	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/charset"
	"github.com/idemdata/idem/internal/source/raw"
)

// oddField is set in the bound after a field that takes more than dropping its outer quotes.
const oddField = 1 << 31

// piece is a run of whole rows. Its slices are reused from piece to piece.
type piece struct {
	*layout
	text  []byte // with slack after it
	line  int64  // on which text starts
	bytes int64
	marks marks
	codec charset.Codec

	// Field i is text[bounds[i]:bounds[i+1]-1].
	bounds []uint32
	// ends holds, for each row, the index of the field after its last.
	ends []uint32
	// odd lists the fields to get oddField.
	odd []uint32
	// rows holds the first field of each row that is kept.
	rows []uint32
	// The offsets of bytes that cannot be decoded, and of text after closing quotes.
	undecoded, strays []int
}

func (p *piece) decode() (*raw.Chunk, error) {
	p.undecoded = nil
	if !p.marks.ascii {
		var text []byte
		if text, p.undecoded = p.codec.Decode(p.text); len(text) != len(p.text) {
			p.text = withRoom(text, len(text)+slack)
			p.marks.reset(p.dialect)
			p.marks.scan(p.text)
		}
	}
	p.findFields()
	rejects, err := p.findRows()
	if err != nil {
		return nil, err
	}
	lines := sync.OnceValue(p.rowLines)
	return &raw.Chunk{
		File:    p.file,
		Rows:    len(p.rows),
		Columns: p.columns(),
		Line:    func(row int) int64 { return lines()[row] },
		Text:    p.rowText,
		Rejects: rejects,
		Bytes:   p.bytes,
		Done:    sync.OnceFunc(p.recycle),
	}, nil
}

func (p *piece) recycle() {
	if cap(p.text) <= 4*pieceBytes {
		pieces.Put(p)
	}
}

// findFields turns the marks into bounds, ends and strays.
func (p *piece) findFields() {
	const group = 8
	bounds := withRoom(p.bounds[:0], p.marks.separators()+1+group)
	bounds = bounds[:cap(bounds)]
	bounds[0] = 0
	ends, odd := p.ends[:0], p.odd[:0]
	p.strays = p.strays[:0]
	n := 1
	for i, m := range p.marks.blocks {
		for e := m.rowEnds; e != 0; e &= e - 1 {
			ends = append(ends, uint32(n+bits.OnesCount64(m.separators&(e&-e-1))))
		}
		for o := m.odd; o != 0; o &= o - 1 {
			odd = append(odd, uint32(n+bits.OnesCount64(m.separators&(o&-o-1))))
			if at := i*blockBytes + bits.TrailingZeros64(o); p.text[at] != p.quote {
				p.strays = append(p.strays, at, int(odd[len(odd)-1])-1)
			}
		}
		// Whole groups are written, to spare the processor a branch that it cannot predict.
		s, after := m.separators, uint32(i*blockBytes+1)
		next := n + bits.OnesCount64(s)
		for ; n < next; n += group {
			out := (*[group]uint32)(bounds[n:])
			out[0], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[1], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[2], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[3], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[4], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[5], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[6], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
			out[7], s = after+uint32(bits.TrailingZeros64(s)), s&(s-1)
		}
		n = next
	}
	p.bounds, p.ends, p.odd = bounds[:n], ends, odd
	for _, i := range odd {
		p.bounds[i] |= oddField
	}

	// Of the pairs of offset and field, keep the offsets of those that have no reading.
	pairs := p.strays
	p.strays = p.strays[:0]
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if _, ok := p.appendValue(nil, p.field(pairs[1])); !ok {
			p.strays = append(p.strays, pairs[0])
		}
	}
}

// findRows sorts the rows into kept, blank and rejected.
func (p *piece) findRows() (rejects []source.Reject, err error) {
	rows := withRoom(p.rows[:0], len(p.ends))
	width, flaw := len(p.names), p.nextFlaw(0)
	line, counted := p.line, 0
	last := 0
	for _, next := range p.ends {
		first := last
		last = int(next)
		start, end := p.span(first, last)
		if end-start == last-first-1 {
			continue // empty, or only delimiters
		}
		if last-first == width && end <= flaw && end-start <= raw.MaxFieldBytes && p.text[start] > ' ' && !p.padded {
			rows = append(rows, uint32(first))
			continue
		}

		if err := p.checkRow(first, last); err != nil {
			return nil, err
		}
		if p.isBlank(p.text[start:end]) && (width > 1 || p.text[start] == ctrlZ[0]) {
			continue
		}
		reason := p.complaint(first, last)
		if reason == "" {
			rows = append(rows, uint32(first))
			continue
		}
		line, counted = line+charset.CountLines(p.text[counted:start]), start
		rejects = append(rejects, source.Reject{File: p.file, Line: line, Text: charset.Printable(p.text[start:end]), Reason: reason})
		flaw = p.nextFlaw(end)
	}
	p.rows = rows
	return rejects, nil
}

// nextFlaw forgets the flaws before an offset, and returns the offset of the next.
func (p *piece) nextFlaw(from int) int {
	next := math.MaxInt
	for _, flaws := range []*[]int{&p.undecoded, &p.strays} {
		for len(*flaws) > 0 && (*flaws)[0] < from {
			*flaws = (*flaws)[1:]
		}
		if len(*flaws) > 0 {
			next = min(next, (*flaws)[0])
		}
	}
	return next
}

// complaint says what is wrong with a row, if anything.
func (p *piece) complaint(first, last int) string {
	_, end := p.span(first, last)
	fields, width := last-first, len(p.names)
	switch {
	case len(p.undecoded) > 0 && p.undecoded[0] < end:
		return p.codec.Complaint()
	case len(p.strays) > 0 && p.strays[0] < end:
		return "text follows a closing quote; close each quoted field and double the quotes inside it, or set quote: none"
	case fields < width:
		return fmt.Sprintf("too few fields: %d where %d are expected; mend the row, or check delimiter and skip_rows", fields, width)
	}
	for i := width; i < fields; i++ {
		if i >= p.maxFields || !p.isEmpty(first+i) {
			if i < width+len(p.unnamed) {
				return fmt.Sprintf("field %d has a value but no name in the header; name it there, or declare %s under columns", i+1, p.unnamed[i-width])
			}
			return fmt.Sprintf("too many fields: %d where %d are expected; quote values that hold %q, or check delimiter and skip_rows", fields, width, string(rune(p.delimiter)))
		}
	}
	return ""
}

func (p *piece) isEmpty(i int) bool {
	field := p.field(i)
	return len(field) == 0 || len(field) == 2 && p.isQuoted(field)
}

// span returns where the fields from first up to last lie in the text.
func (p *piece) span(first, last int) (start, end int) {
	return int(p.bounds[first] &^ oddField), int(p.bounds[last]&^oddField) - 1
}

// field returns a field as the text spells it, less any padding.
func (p *piece) field(i int) []byte {
	start, end := p.span(i, i+1)
	if p.padded && start > 0 && p.text[start] == ' ' && p.text[start-1] == p.delimiter {
		start++
	}
	return p.text[start:end]
}

func (p *piece) lineAt(offset int) int64 { return p.line + charset.CountLines(p.text[:offset]) }

func (p *piece) rowLines() []int64 {
	lines := make([]int64, len(p.rows))
	line, counted := p.line, 0
	for row, first := range p.rows {
		start := int(p.bounds[first] &^ oddField)
		line, counted = line+charset.CountLines(p.text[counted:start]), start
		lines[row] = line
	}
	return lines
}

func (p *piece) rowText(row int) string {
	first := int(p.rows[row])
	start, end := p.span(first, first+len(p.names))
	// Empty fields may follow the last column.
	return string(p.text[start : end+bytes.IndexAny(p.text[end:], "\r\n")])
}
