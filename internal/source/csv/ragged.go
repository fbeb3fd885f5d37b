package csv

import (
	"fmt"
	"strconv"
	"strings"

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
		if row := p.text[start:end]; last-first >= len(p.names) || p.isBlank(row) || notARow.Match(row) || p.repeatsHeader(row) {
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

// declaredWidth returns how many fields a row has if it reaches the last column that is declared by its position.
func declaredWidth(declared map[string]bool) (width int) {
	for name, typed := range declared {
		digits, ok := strings.CutPrefix(name, "column_")
		if n, _ := strconv.Atoi(digits); ok && typed && n <= raw.MaxColumns {
			width = max(width, n)
		}
	}
	return width
}

// tooManyFields says why a long row is bad.
func (l *structure) tooManyFields(fields int) string {
	if len(l.names) == 1 {
		offer := ""
		if i := strings.IndexAny(l.names[0], strings.ReplaceAll(usualDelimiters, string(rune(l.delimiter)), "")); i >= 0 {
			offer = fmt.Sprintf("if that row names several columns, set delimiter: %q; ", l.names[0][i:i+1])
		}
		// Whether these rows are the data or the others are, the file does not tell.
		return fmt.Sprintf("too many fields: %d where the first row has 1; %sif the table starts further down, set skip_rows "+
			"to the number of lines above it, and not bad_rows, which would keep only those lines; "+
			"if the file has one column, set delimiter to a character that it lacks", fields, offer)
	}
	return fmt.Sprintf("too many fields: %d where %d are expected; quote values that hold %q, or check delimiter and skip_rows; "+
		"if the last fields are columns without a name, set pad_rows: true and declare `column_%[1]d: text` under columns",
		fields, len(l.names), string(rune(l.delimiter)))
}

// tooFewFields says why a short row is bad. It offers pad_rows only for one that could be data.
func tooFewFields(row []byte, fields, width int) string {
	cause := fmt.Sprintf("too few fields: %d where %d are expected; ", fields, width)
	if notARow.Match(row) {
		return cause + "this looks like a comment, a rule or a count of rows"
	}
	return cause + "if absent fields at the end of a row mean null, set pad_rows: true, or else check delimiter and skip_rows"
}
