package csv

import (
	"bytes"
	"slices"
	"strings"

	"github.com/idemdata/idem/pipeline"
)

// With an escape character, text is scanned a byte at a time. Between quotes it
// escapes the quote, itself and line ends, as Spark and MySQL write them. If the file has no quotes,
// it escapes separators too, as MySQL and PostgreSQL write them.

// NullWords divides null_values into the escapes, such as \N, and the others. Only this package can
// find the former, which it gives as nulls, since the text that \\N stands for looks the same.
func NullWords(settings pipeline.Source) (escapes, others []string) {
	if settings.Escape == "" || !strings.EqualFold(settings.Quote, "none") {
		return nil, settings.NullValues
	}
	for _, word := range settings.NullValues {
		if strings.HasPrefix(word, settings.Escape) {
			escapes = append(escapes, word)
		} else {
			others = append(others, word)
		}
	}
	return escapes, others
}

func (l *structure) isNullEscape(field []byte) bool {
	return slices.ContainsFunc(l.nullEscapes, func(word string) bool { return word == string(field) })
}

// explain puts the advice to set escape before the cause for which a text could not be read, if the text suggests it.
func (d dialect) explain(cause string, text []byte) string {
	switch {
	case d.escape != 0:
	case d.quoting && bytes.Contains(text, []byte{'\\', d.quote}):
		return `if a backslash escapes the quotes in this file, as Spark writes them, set escape: "\\"; otherwise ` + cause
	case bytes.Contains(text, []byte{'\\', d.delimiter}) || bytes.HasSuffix(text, []byte{'\\'}):
		return `if a backslash escapes the delimiters and line ends in this file, as MySQL writes them, ` +
			`set escape: "\\" and quote: none; otherwise ` + cause
	}
	return cause
}

// position is where in a field a scan stands.
type position uint8

const (
	atStart position = iota
	afterPadding
	inPlain
	inQuotes
	afterQuotes
	escapedInPlain
	escapedInQuotes
)

// step moves past one byte, and reports whether that is a separator.
func (d dialect) step(at position, c byte) (next position, separates bool) {
	quote := d.quoting && c == d.quote
	switch {
	case at == escapedInPlain:
		return inPlain, false
	case at == inQuotes && quote:
		return afterQuotes, false
	case at == inQuotes && c == d.escape:
		return escapedInQuotes, false
	case at == inQuotes, at == escapedInQuotes, quote && at != inPlain:
		return inQuotes, false
	case c == d.delimiter && d.padded:
		return afterPadding, true
	case c == d.delimiter, c == '\r', c == '\n':
		return atStart, true
	case c == ' ' && at == afterPadding:
		return atStart, false
	case c == d.escape && !d.quoting:
		return escapedInPlain, false
	}
	return inPlain, false
}

// scanEscaped is scan for a dialect with an escape character.
func (m *bitmaps) scanEscaped(text []byte) {
	for m.scanned() < len(text) {
		var block blockBits
		for i, c := range text[m.scanned():min(m.scanned()+blockBytes, len(text))] {
			bit, before := uint64(1)<<i, m.at
			var separates bool
			m.at, separates = m.dialect.step(before, c)
			switch {
			case separates && c != m.dialect.delimiter:
				block.separators, block.rowEnds = block.separators|bit, block.rowEnds|bit
			case separates:
				block.separators |= bit
			case before == afterQuotes, m.at >= escapedInPlain:
				block.odd |= bit
			}
			if c == '\r' || c == '\n' && m.afterReturn == 0 {
				m.lines++
			}
			if m.afterReturn = 0; c == '\r' {
				m.afterReturn = 1
			}
			m.ascii = m.ascii && c < 0x80
		}
		m.blocks = append(m.blocks, block)
	}
	m.quotes = true
}

// escapedField returns the length of the field at the start of text, and whether the text ends between its quotes.
func (d dialect) escapedField(text []byte) (n int, open bool) {
	at := atStart
	for i, c := range text {
		var separates bool
		if at, separates = d.step(at, c); separates {
			return i, false
		}
	}
	return len(text), at == inQuotes || at == escapedInQuotes
}

// appendUnescaped is appendValue for a dialect with an escape character. Before a byte that it does not escape, that is text.
func (d dialect) appendUnescaped(dst, field []byte) ([]byte, bool) {
	quoted := d.isQuoted(field)
	if d.quoting && !quoted {
		return append(dst, field...), true
	}
	if quoted {
		field = field[1:]
	}
	for i := 0; i < len(field); i++ {
		c, next := field[i], byte(0)
		if i+1 < len(field) {
			next = field[i+1]
		}
		switch letter := bytes.IndexByte([]byte("nrtbfv0"), next); {
		case quoted && c == d.quote && next != d.quote:
			return dst, len(bytes.TrimLeft(field[i+1:], " ")) == 0
		case quoted && (c == d.quote || c == d.escape) && next == d.quote,
			c == d.escape && (next == d.escape || next == '\r' || next == '\n'),
			!quoted && c == d.escape && (next == d.delimiter || next == '"'):
			c, i = next, i+1
		case !quoted && c == d.escape && letter >= 0:
			c, i = "\n\r\t\b\f\v\x00"[letter], i+1
		}
		dst = append(dst, c)
	}
	return dst, !quoted
}
