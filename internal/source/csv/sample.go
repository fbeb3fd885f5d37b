package csv

import (
	"bytes"
	"strings"

	"github.com/idemdata/idem/internal/source/charset"
	"github.com/idemdata/idem/internal/source/raw"
)

// sample is the start of a file, from some line on.
type sample struct {
	text  []byte
	start int   // offset of the first byte to look at
	line  int64 // on which it lies
	whole bool  // text runs to the file's end
}

// record is a row of a sample that is not blank.
type record struct {
	cells      []string // trimmed
	start, end int      // end lies after the line end
	line, next int64    // the line that it starts on, and that of end
	// afterGap says that a blank row comes before it.
	afterGap bool
	// comment says that it starts with #.
	comment bool
	// padded says that a space, a quote or the line's end follows each
	// delimiter, and spaced that a space follows some.
	padded, spaced bool
	// broken says that text follows a closing quote.
	broken bool
}

// syntaxError is what keeps a sample from being read on.
type syntaxError struct {
	line  int64
	cause string
}

// skipLine moves past a line, and reports false if the sample has no whole one.
func (s *sample) skipLine() bool {
	rest := s.text[s.start:]
	i := bytes.IndexAny(rest, "\r\n")
	if !s.whole && (i < 0 || i == len(rest)-1) || len(rest) == 0 {
		return false
	}
	switch {
	case i < 0:
		s.start = len(s.text)
	case bytes.HasPrefix(rest[i:], []byte("\r\n")):
		s.start += i + 2
	default:
		s.start += i + 1
	}
	s.line++
	return true
}

// records reads up to limit whole rows, and says if something other than the
// sample's end stopped it.
func (s sample) records(d dialect, limit int) (records []record, stop *syntaxError) {
	var (
		gap   bool
		value []byte
		width int
	)
	for len(records) < limit && s.start < len(s.text) {
		r := record{start: s.start, line: s.line, afterGap: gap, comment: s.text[s.start] == '#', padded: true}
		r.cells = make([]string, 0, width)
		for {
			field, stop := s.nextField(d)
			if stop != nil || s.start == len(s.text) && !s.whole {
				return records, stop
			}
			if len(r.cells) > raw.MaxColumns {
				return records, &syntaxError{r.line, manyFields}
			}
			var ok bool
			value, ok = d.appendValue(value[:0], field)
			r.cells = append(r.cells, strings.TrimSpace(string(value)))
			r.broken = r.broken || !ok
			rest := s.text[s.start:]
			if len(rest) == 0 || rest[0] != d.delimiter {
				break
			}
			s.start++
			if len(rest) > 1 && rest[1] == ' ' && d.padded {
				s.start++
				r.spaced = true
			} else if len(rest) > 1 && rest[1] != '\r' && rest[1] != '\n' && !d.isQuoted(rest[1:]) {
				r.padded = false
			}
		}
		gap, width = d.isBlank(s.text[r.start:s.start]), len(r.cells)
		if !s.skipLine() && !s.whole {
			break
		}
		r.end, r.next = s.start, s.line
		if !gap {
			records = append(records, r)
		}
	}
	return records, nil
}

// nextField moves to the separator after the next field, or to the sample's end.
func (s *sample) nextField(d dialect) ([]byte, *syntaxError) {
	rest := s.text[s.start:]
	if d.escape != 0 {
		n, open := d.escapedField(rest)
		if open && s.whole {
			return nil, &syntaxError{s.line, unclosedQuote}
		}
		s.start, s.line = s.start+n, s.line+charset.CountLines(rest[:n])
		return rest[:n], nil
	}
	n := 0
	for d.isQuoted(rest[n:]) {
		i := bytes.IndexByte(rest[n+1:], d.quote)
		switch {
		case i >= 0:
			n += i + 2
		case s.whole:
			return nil, &syntaxError{s.line, d.explain(unclosedQuote, rest)}
		case len(rest) > maxQuotedField:
			return nil, &syntaxError{s.line, longQuote}
		default:
			n = len(rest)
		}
	}
	quoted := rest[:n]
	for n < len(rest) && rest[n] != d.delimiter && rest[n] != '\r' && rest[n] != '\n' {
		n++
	}
	if n > maxQuotedField {
		return nil, &syntaxError{s.line, longField}
	}
	s.start += n
	if len(quoted) > 0 {
		s.line += charset.CountLines(quoted)
	}
	return rest[:n], nil
}
