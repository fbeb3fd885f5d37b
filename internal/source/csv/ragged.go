package csv

import (
	"fmt"

	"github.com/idemdata/idem/internal/source/raw"
)

// padShortRows appends the delimiters that short rows lack, so that the piece is then read like any other.
func (p *piece) padShortRows() error {
	p.findFields()
	var padded []byte
	copied, last := 0, 0
	for _, next := range p.ends {
		first := last
		last = int(next)
		start, end := p.span(first, last)
		if last-first >= len(p.names) || p.isBlank(p.text[start:end]) || notARow.Match(p.text[start:end]) {
			continue
		}
		if len(padded) > 4*raw.MaxRowBytes {
			return p.fail(start, fmt.Sprintf("most rows lack thousands of the header's %d fields; check delimiter and skip_rows", len(p.names)))
		}
		padded, copied = append(padded, p.text[copied:end]...), end
		for range len(p.names) - (last - first) {
			padded = append(padded, p.delimiter)
		}
	}
	if padded != nil {
		p.rescan(append(padded, p.text[copied:]...))
	}
	return nil
}

// tooFewFields says why a short row is bad. It offers pad_rows only for one that could be data.
func tooFewFields(row []byte, fields, width int) string {
	cause := fmt.Sprintf("too few fields: %d where %d are expected; ", fields, width)
	if notARow.Match(row) {
		return cause + "this looks like a comment, a rule or a count of rows"
	}
	return cause + "if absent fields at the end of a row mean null, set pad_rows: true, or else check delimiter and skip_rows"
}
