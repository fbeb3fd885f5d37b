package csv

import (
	"fmt"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
)

const unclosedQuote = "a quote opens here and is never closed; close it, or set quote: none if quotes are plain text in this file"

var (
	longField = fmt.Sprintf("a field is longer than the limit of %d MiB; check the delimiter, or shorten the value", raw.MaxFieldBytes>>20)
	longQuote = fmt.Sprintf("a quote opens here and is not closed within the field limit of %d MiB; "+
		"close it, or set quote: none if quotes are plain text in this file", raw.MaxFieldBytes>>20)
	longRow    = fmt.Sprintf("the row is longer than the limit of %d MiB; check the file's line ends", raw.MaxRowBytes>>20)
	manyFields = fmt.Sprintf("the row has more than the limit of %d columns; check the delimiter and the file's line ends", raw.MaxColumns)
)

// maxQuotedField is the longest field with its quotes.
const maxQuotedField = raw.MaxFieldBytes + 2

func (p *piece) fail(offset int, cause string) error {
	return fault.Errorf(fault.Data, "%s, line %d: %s", p.file, p.lineAt(offset), cause)
}

// checkUnfinishedRow stops a row that fills the piece from growing past a limit.
func (p *piece) checkUnfinishedRow() error {
	field := p.bitmaps.lastField()
	switch long := len(p.text)-field > maxQuotedField; {
	case long && p.bitmaps.quoted():
		return p.fail(field, p.explain(longQuote, p.text[field:]))
	case long:
		return p.fail(field, longField)
	case len(p.text) > raw.MaxRowBytes+1:
		return p.fail(0, longRow)
	case p.bitmaps.separators() > raw.MaxColumns+1:
		return p.fail(0, manyFields)
	}
	return nil
}

// checkRow holds a whole row to the limits.
func (p *piece) checkRow(first, last int) error {
	start, end := p.span(first, last)
	if end-start > raw.MaxRowBytes {
		return p.fail(start, longRow)
	}
	for i := first; i < last; i++ {
		field := p.field(i)
		if len(field) > maxQuotedField || len(field) > raw.MaxFieldBytes && !p.isQuoted(field) {
			start, _ = p.span(i, i+1)
			return p.fail(start, longField)
		}
	}
	return nil
}
