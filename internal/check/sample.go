package check

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/text/width"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/duck"
	"github.com/idemdata/idem/internal/text"
)

// The most that a sample shows.
const (
	sampleRows    = 5
	sampleColumns = 6
	cellLength    = 32
)

// sample shows the first of the total rows that a query gives.
func (r *runner) sample(q duck.SQL, total int64) (string, error) {
	q.Before = fmt.Sprintf("SELECT left(COLUMNS(*)::VARCHAR, %d) FROM (%s", cellLength+1, q.Before)
	q.After += fmt.Sprintf(") LIMIT %d", sampleRows)
	var rows [][]string
	hidden := 0
	err := r.query(q, func(b arrow.RecordBatch) {
		shown := min(int(b.NumCols()), sampleColumns)
		if rows == nil {
			rows, hidden = [][]string{batch.Names(b.Schema())[:shown]}, int(b.NumCols())-shown
		}
		for i := range int(b.NumRows()) {
			row := make([]string, shown)
			for j := range row {
				row[j] = "NULL"
				if b.Column(j).IsValid(i) {
					row[j] = strings.Clone(b.Column(j).(*array.String).Value(i))
				}
			}
			rows = append(rows, row)
		}
	})
	if err != nil {
		return "", err
	}
	lines := align(rows)
	if total > sampleRows {
		lines = append(lines, fmt.Sprintf("  and %d more", total-sampleRows))
	}
	if hidden > 0 {
		lines = append(lines, fmt.Sprintf("  (%s not shown)", count(int64(hidden), "column")))
	}
	return strings.Join(lines, "\n"), nil
}

func align(rows [][]string) []string {
	var widths [sampleColumns]int
	for _, row := range rows {
		for i, value := range row {
			row[i] = cell(value)
			widths[i] = max(widths[i], displayWidth(row[i]))
		}
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		for j, value := range row {
			lines[i] += "  " + value + strings.Repeat(" ", widths[j]-displayWidth(value))
		}
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

// cell cuts a value, makes it safe to print, and quotes it if its ends could not be seen.
func cell(value string) string {
	if utf8.RuneCountInString(value) > cellLength {
		value = text.ShortenRunes(value, cellLength-1)
	}
	if value == "" || value != strings.TrimSpace(value) {
		value = `"` + value + `"`
	}
	return text.Printable(value)
}

func displayWidth(text string) (cells int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}
