package csv

import (
	"bytes"
	"regexp"
	"slices"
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
	// padded says that a space follows each delimiter.
	padded bool
	// broken says that text follows a closing quote.
	broken bool
}

// obstacle is what keeps a sample from being read on.
type obstacle struct {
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
func (s sample) records(d dialect, limit int) (records []record, stop *obstacle) {
	gap := false
	for len(records) < limit && s.start < len(s.text) {
		r := record{start: s.start, line: s.line, afterGap: gap, comment: s.text[s.start] == '#', padded: true}
		for {
			field, stop := s.nextField(d)
			if stop != nil || s.start == len(s.text) && !s.whole {
				return records, stop
			}
			if len(r.cells) > raw.MaxColumns {
				return records, &obstacle{r.line, manyFields}
			}
			value, ok := d.appendValue(nil, field)
			r.cells = append(r.cells, strings.TrimSpace(string(value)))
			r.broken = r.broken || !ok
			rest := s.text[s.start:]
			if len(rest) == 0 || rest[0] != d.delimiter {
				break
			}
			s.start++
			if len(rest) > 1 && rest[1] == ' ' && d.padded {
				s.start++
			} else if len(rest) > 1 && rest[1] != '\r' && rest[1] != '\n' {
				r.padded = false
			}
		}
		gap = d.isBlank(s.text[r.start:s.start])
		if !s.skipLine() && !s.whole {
			break
		}
		if r.end, r.next = s.start, s.line; !gap {
			records = append(records, r)
		}
	}
	return records, nil
}

// nextField moves to the separator after the next field, or to the sample's end.
func (s *sample) nextField(d dialect) ([]byte, *obstacle) {
	rest := s.text[s.start:]
	n := 0
	for d.isQuoted(rest[n:]) {
		i := bytes.IndexByte(rest[n+1:], d.quote)
		switch {
		case i >= 0:
			n += i + 2
		case s.whole:
			return nil, &obstacle{s.line, unclosedQuote}
		case len(rest) > maxSpelledField:
			return nil, &obstacle{s.line, longQuote}
		default:
			n = len(rest)
		}
	}
	quoted := rest[:n]
	for n < len(rest) && rest[n] != d.delimiter && rest[n] != '\r' && rest[n] != '\n' {
		n++
	}
	if n > maxSpelledField {
		return nil, &obstacle{s.line, longField}
	}
	s.start += n
	if len(quoted) > 0 {
		s.line += charset.CountLines(quoted)
	}
	return rest[:n], nil
}

// filled counts the cells that are not empty.
func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// used counts the cells up to the last that is not empty.
func (r record) used() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// looksLikeNames reports whether no cell is a number or a date, years aside.
func (r record) looksLikeNames() bool {
	return !slices.ContainsFunc(r.cells, func(cell string) bool { return shapeOf(cell) > word && !year.MatchString(cell) })
}

// shape is what a cell seems to hold. It serves to find the header, never to type a column.
type shape int

const (
	empty shape = iota
	word
	number
	moment
)

var (
	year          = regexp.MustCompile(`^(19|20)\d\d$`)
	momentPattern = regexp.MustCompile(`^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)([ T:][\d:.+\- APMZ]*)?$`)
	numberPattern = regexp.MustCompile(`^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$`)
)

func shapeOf(cell string) shape {
	switch {
	case cell == "":
		return empty
	case len(cell) > 64 || cell[0] > '9':
		return word
	case momentPattern.MatchString(cell):
		return moment
	case numberPattern.MatchString(cell):
		return number
	}
	return word
}

// columnShape returns the shape that all of a column's values have, or else word.
func columnShape(rows []record, column int) shape {
	found := empty
	for _, r := range rows[:min(len(rows), 30)] {
		if column >= len(r.cells) || r.cells[column] == "" {
			continue
		}
		s := shapeOf(r.cells[column])
		if s == word || found != empty && s != found {
			return word
		}
		found = s
	}
	return found
}

// standsOut reports whether the first row differs from the rest as a header
// does: with a word above numbers, say.
func standsOut(rows []record) bool {
	for i, cell := range rows[0].cells {
		if below := columnShape(rows[1:], i); cell != "" && below > word && shapeOf(cell) != below {
			return true
		}
	}
	return false
}

// usualWidth returns the most common number of cells above one, and how many rows have it.
func usualWidth(rows []record) (width, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		if n := len(r.cells); n > 1 && !r.broken {
			if counts[n]++; counts[n] > count {
				width, count = n, counts[n]
			}
		}
	}
	return width, count
}
