package csv

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/fault"
)

const usualDelimiters = ",;\t|"

// candidate is how well one delimiter cuts a sample.
type candidate struct {
	delimiter byte
	width     int
	// agreeing counts the rows of that width.
	agreeing int
	// splitsFirst says that the first row that is no comment has the delimiter.
	splitsFirst bool
	rows        int
}

func (c candidate) compare(other candidate) int {
	rank := func(c candidate) int {
		if c.splitsFirst {
			return 2*c.agreeing + 1
		}
		return 2 * c.agreeing
	}
	return cmp.Compare(rank(other), rank(c))
}

// hintsAtTab reports whether a file's name or format says that it is tab-separated.
func hintsAtTab(name, format string) bool {
	name = strings.ToLower(name)
	for _, compression := range []string{".gz", ".gzip", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, compression)
	}
	return strings.EqualFold(format, "tsv") || path.Ext(name) == ".tsv" || path.Ext(name) == ".tab"
}

// guessDelimiter picks the delimiter that cuts the most rows to one width.
func guessDelimiter(file string, s sample, d dialect, tabHint bool) (byte, error) {
	var fitting []candidate
	for _, delimiter := range []byte(usualDelimiters) {
		if d.quoting && delimiter == d.quote || bytes.IndexByte(s.text, delimiter) < 0 {
			continue
		}
		d.delimiter, d.padded = delimiter, true
		if c, ok := try(s, d); ok {
			if tabHint && delimiter == '\t' && c.splitsFirst {
				return '\t', nil
			}
			fitting = append(fitting, c)
		}
	}
	switch {
	case len(fitting) == 0 && (tabHint || d.quote == ','):
		return '\t', nil
	case len(fitting) == 0:
		return ',', nil
	}
	slices.SortStableFunc(fitting, func(a, b candidate) int { return cmp.Or(a.compare(b), b.width-a.width) })
	best := fitting[0]
	if len(fitting) > 1 && best.compare(fitting[1]) == 0 {
		// Values seldom hold tabs; and one more field proves little, but many more do.
		switch second := fitting[1]; {
		case best.delimiter == '\t' || second.delimiter == '\t':
			return '\t', nil
		case best.width < 2*second.width && (best.rows > 1 || best.width == second.width):
			return 0, fault.Errorf(fault.Data, "%s: its rows can be cut at %q or at %q; set delimiter to the right one",
				file, string(rune(best.delimiter)), string(rune(second.delimiter)))
		}
	}
	return best.delimiter, nil
}

// try cuts the sample at d's delimiter, and reports whether that gives a table.
func try(s sample, d dialect) (candidate, bool) {
	rows, _ := s.records(d, 100)
	if first := slices.IndexFunc(rows, func(r record) bool { return !r.comment }); first > 0 {
		rows = rows[first:]
	}
	c := candidate{delimiter: d.delimiter, rows: len(rows)}
	if c.width, c.agreeing = usualWidth(rows); c.agreeing == 0 {
		return c, false
	}
	c.splitsFirst = len(rows[0].cells) > 1
	// Below titles, the table runs on to the end. In a single column, only some values hold the character.
	top := slices.IndexFunc(rows, func(r record) bool { return len(r.cells) > 1 })
	return c, c.splitsFirst || (c.agreeing > 1 || rows[top].afterGap) && 4*c.agreeing > 3*(len(rows)-top)
}

// isPadded reports whether the header and every row have a space before every
// unquoted field but the first.
func isPadded(rows []record) bool {
	return len(rows) > 0 && rows[0].spaced && rows[0].used() > 1 && !slices.ContainsFunc(rows, func(r record) bool { return !r.padded })
}
