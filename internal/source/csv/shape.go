package csv

import (
	"regexp"
	"slices"
)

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
	dateTime
)

var (
	year            = regexp.MustCompile(`^(19|20)\d\d$`)
	dateTimePattern = regexp.MustCompile(`^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)([ T:][\d:.+\- APMZ]*)?$`)
	numberPattern   = regexp.MustCompile(`^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$`)
)

func shapeOf(cell string) shape {
	switch {
	case cell == "":
		return empty
	case len(cell) > 64 || cell[0] > '9':
		return word
	case dateTimePattern.MatchString(cell):
		return dateTime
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
			counts[n]++
			if counts[n] > count {
				width, count = n, counts[n]
			}
		}
	}
	return width, count
}

// usedWidth returns how many columns there are up to the last that has a value.
func usedWidth(rows []record) (width int) {
	for _, r := range rows {
		width = max(width, r.used())
	}
	return width
}
