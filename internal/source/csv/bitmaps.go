package csv

import "math/bits"

// blockBits describes 64 bytes of text, one bit a byte.
type blockBits struct {
	// separators are the delimiters and line ends outside quotes.
	separators uint64
	// rowEnds are those that are line ends. CRLF ends a row and then an empty one.
	rowEnds uint64
	// odd are the bytes that follow a closing quote without being separators:
	// the second quote of a pair, or stray text. Escape characters are odd too.
	odd uint64
}

// bitmaps says where the fields and rows of a text end. The text starts at a row's start.
type bitmaps struct {
	dialect dialect
	blocks  []blockBits
	lines   int64 // line ends, also those inside quotes
	ascii   bool
	quotes  bool // some field is quoted

	// What the previous block's last byte was: 1 or 0, and for inside all ones or 0.
	inside, afterSeparator, afterClosing, afterReturn uint64
	// at stands for the first three of those if the dialect has an escape character.
	at position
}

func (m *bitmaps) reset(d dialect) {
	*m = bitmaps{dialect: d, blocks: m.blocks[:0], ascii: true, afterSeparator: 1}
}

// scanned returns how many bytes the bitmaps cover.
func (m *bitmaps) scanned() int { return len(m.blocks) * blockBytes }

// quoted reports whether the text ends inside quotes.
func (m *bitmaps) quoted() bool { return m.inside != 0 || m.at == inQuotes || m.at == escapedInQuotes }

// scan marks the text that earlier calls have not covered. Only the last call
// may end inside a block.
func (m *bitmaps) scan(text []byte) {
	m.blocks = withRoom(m.blocks, len(text)/blockBytes+1)
	if m.dialect.escape != 0 {
		m.scanEscaped(text)
		return
	}
	var buffer [128]classes
	for m.scanned() < len(text) {
		rest := text[m.scanned():]
		if len(rest) < blockBytes {
			var last [blockBytes]byte
			copy(last[:], rest)
			rest = last[:]
		}
		found := buffer[:min(len(buffer), len(rest)/blockBytes)]
		m.ascii = classify(found, rest, m.dialect.delimiter, m.dialect.quote) && m.ascii
		m.resolve(found, text)
	}
}

// resolve works out what lies inside quotes, and appends the blocks' bits.
func (m *bitmaps) resolve(found []classes, text []byte) {
	first := len(m.blocks)
	m.blocks = m.blocks[:first+len(found)]
	out := m.blocks[first:][:len(found)]
	for i := range found {
		c := &found[i]
		lineEnds := c.returns | c.feeds
		separators := c.delimiters | lineEnds
		m.lines += int64(bits.OnesCount64(lineEnds &^ (c.feeds & (c.returns<<1 | m.afterReturn))))
		m.afterReturn = c.returns >> 63
		if c.quotes|m.inside|m.afterClosing == 0 || !m.dialect.quoting {
			out[i] = blockBits{separators: separators, rowEnds: lineEnds}
			m.afterSeparator = separators >> 63
			continue
		}

		// Quotes open and close in turn. One that would open where no field
		// starts is text: drop it, and pair the rest again.
		quotes := c.quotes
		var inside, afterClosing uint64
		for {
			inside = prefixParity(quotes) ^ m.inside
			afterClosing = (quotes&^inside)<<1 | m.afterClosing
			literal := quotes & inside &^ (separators<<1 | m.afterSeparator | afterClosing)
			for literal != 0 && m.followsPadding(text, (first+i)*blockBytes+bits.TrailingZeros64(literal)) {
				literal &= literal - 1
			}
			if literal == 0 {
				break
			}
			quotes &^= literal & -literal
		}
		out[i] = blockBits{separators &^ inside, lineEnds &^ inside, afterClosing &^ separators}
		m.quotes = m.quotes || quotes != 0
		m.inside = uint64(int64(inside) >> 63)
		m.afterClosing = (quotes &^ inside) >> 63
		m.afterSeparator = separators >> 63
	}
}

func (m *bitmaps) followsPadding(text []byte, i int) bool {
	return m.dialect.padded && i >= 2 && text[i-1] == ' ' && text[i-2] == m.dialect.delimiter
}

// prefixParity sets each bit that has an odd number of x's bits at or below it.
func prefixParity(x uint64) uint64 {
	x ^= x << 1
	x ^= x << 2
	x ^= x << 4
	x ^= x << 8
	x ^= x << 16
	return x ^ x<<32
}

// lastRowEnd returns the offset after the last row's line end, or 0. A CR that
// ends the text does not count, since its LF may follow.
func (m *bitmaps) lastRowEnd(text []byte) int {
	for i := len(m.blocks) - 1; i >= 0; i-- {
		for ends := m.blocks[i].rowEnds; ends != 0; {
			n := bits.Len64(ends)
			if end := i*blockBytes + n; end < len(text) || text[end-1] == '\n' {
				return end
			}
			ends &^= 1 << (n - 1)
		}
	}
	return 0
}

// lastField returns the offset at which the last field starts.
func (m *bitmaps) lastField() int {
	for i := len(m.blocks) - 1; i >= 0; i-- {
		if s := m.blocks[i].separators; s != 0 {
			return i*blockBytes + bits.Len64(s)
		}
	}
	return 0
}

func (m *bitmaps) separators() (n int) {
	for i := range m.blocks {
		n += bits.OnesCount64(m.blocks[i].separators)
	}
	return n
}

// truncate forgets all but the first n bytes.
func (m *bitmaps) truncate(n int) {
	m.blocks = m.blocks[:(n+blockBytes-1)/blockBytes]
	if n%blockBytes != 0 {
		last, kept := &m.blocks[len(m.blocks)-1], uint64(1)<<(n%blockBytes)-1
		*last = blockBits{last.separators & kept, last.rowEnds & kept, last.odd & kept}
	}
}
