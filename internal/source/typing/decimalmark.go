package typing

import (
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

// A mark is an index into decimalMarks.
const (
	noMark = iota - 1
	pointMark
	commaMark
)

// givenMark returns the decimal mark that the pipeline file states or implies.
func (r *rules) givenMark() (mark int, ok bool) {
	return markOf(r.Source.Decimal, r.Source.Thousands)
}

func markOf(decimal, thousands string) (mark int, ok bool) {
	switch {
	case decimal == ",", decimal == "" && thousands == ".":
		return commaMark, true
	case decimal != "", thousands == ",":
		return pointMark, true
	}
	return pointMark, false
}

// groupOf returns a thousands setting as number.group spells it.
func groupOf(thousands string) byte {
	mark, _ := groupMark(thousands)
	return mark
}

// readsAsNumbers reports whether a column of no given type is numbers when read with a mark.
func (c *schemaStats) readsAsNumbers(e *columnStats, mark int) bool {
	q := &e.numbers[mark]
	if !e.allNumbers(mark) {
		return false
	}
	if c.Source.Thousands != "" && q.groups != "" {
		return q.groups[0] == groupOf(c.Source.Thousands)
	}
	if _, told := c.givenMark(); q.groups == "." && !q.fractional && !e.semicolons && !told && q.fits > e.numbers[pointMark].fits {
		return false // 10.100.200.254 is an address
	}
	return !q.codeLike || q.measured || e.notFinite > 0
}

// majorityMark returns the decimal mark with which more of the values are numbers, or noMark for a tie.
func (p *profile) majorityMark() int {
	switch withPoint, withComma := p.numbers[pointMark].fits, p.numbers[commaMark].fits; {
	case withPoint > withComma:
		return pointMark
	case withComma > withPoint:
		return commaMark
	}
	return noMark
}

// commonMark returns the decimal mark that the input's columns of numbers agree on.
func (c *schemaStats) commonMark() int {
	found := noMark
	for _, e := range c.entries {
		mark := e.majorityMark()
		given, fixed := c.given(e.key)
		if mark == noMark || fixed && !isNumber(given.Type) || !fixed && !c.readsAsNumbers(e, mark) {
			continue
		}
		if found != noMark && found != mark {
			return noMark
		}
		found = mark
	}
	return found
}

// withEarlierMarks gives a column the marks that it had before an edit, unless the pipeline's
// schema or settings tell its own. chooseMark then ranks them below what the values show.
func (c *schemaStats) withEarlierMarks(e *columnStats, column schema.Column, sharedMark int) schema.Column {
	_, told := c.givenMark()
	if told || len(e.types) > 0 || column.Decimal+column.Thousands != "" || e.typedBefore() && e.known.Type != schema.Int {
		return column
	}
	marked, earlier := column, c.earlierNumbers[e.key]
	marked.Decimal, marked.Thousands = earlier.Decimal, earlier.Thousands
	if _, err := c.chooseMark(e, marked, sharedMark); err != nil {
		return column
	}
	return marked
}

// chooseMark picks a column's decimal mark from the best evidence there is.
// given is what the pipeline's schema or a declaration says of the column.
func (c *schemaStats) chooseMark(e *columnStats, given schema.Column, sharedMark int) (int, error) {
	if mark, ok := c.givenMark(); ok {
		return mark, nil
	}
	mark, err := c.likeliestMark(e, given, sharedMark)
	other := &e.numbers[1-mark]
	if err != nil || !other.fractional || other.marked == nil || !strings.Contains(e.numbers[mark].groups, decimalMarks[1-mark:][:1]) {
		return mark, err
	}
	// The values may come from two programs. That one wrote 4,5 does not show that the other's 1.234 is in the thousands.
	var cause string
	switch {
	case e.commas && e.semicolons:
		cause = "some files have commas between their fields and some semicolons: set decimal under source if they write numbers alike"
	case e.quoted && mark == commaMark:
		cause = `JSON numbers have points and some strings have commas: set decimal: "," under source if all its values are strings`
	default:
		return mark, nil
	}
	return mark, fault.Errorf(fault.Data,
		"%scolumn %q: %q may have a decimal mark or a thousands separator, because %s, or declare the column as text",
		other.marked.place(), shorten(e.name), shorten(other.marked.value), cause)
}

func (c *schemaStats) likeliestMark(e *columnStats, given schema.Column, sharedMark int) (int, error) {
	if mark := e.majorityMark(); mark != noMark {
		return mark, nil
	}
	// Every value reads both ways, as 1,234 and 1.234 do. The cases below go from the strongest evidence to the weakest.
	withPoint, withComma := &e.numbers[pointMark], &e.numbers[commaMark]
	commas, points := strings.Contains(withPoint.groups, ","), strings.Contains(withComma.groups, ".")
	earlier, recorded := markOf(given.Decimal, given.Thousands)
	before, edited := c.earlierNumbers[e.key]
	hadFractions := (e.typedBefore() || edited && before.Type != schema.Int && before.Decimal == "") && given.Type != schema.Int
	_, declared := c.declared[e.key]
	switch {
	case !commas && !points:
		return earlier, nil
	case c.Source.Thousands != "" && !points:
		return commaMark, nil
	case c.Source.Thousands != "" && !commas:
		return pointMark, nil
	case !commas && e.commas && !e.semicolons && !recorded:
		return pointMark, nil
	case sharedMark != noMark:
		return sharedMark, nil
	case recorded:
		return earlier, nil
	case commas && points:
	case points && (!e.semicolons || hadFractions), commas && !e.semicolons && hadFractions:
		return pointMark, nil
	case declared && given.Type == schema.Int && points && e.semicolons:
		return commaMark, nil
	case declared && given.Type == schema.Int && !points && !e.semicolons:
		return pointMark, nil
	case commas && e.semicolons && !e.commas && !e.typedBefore() && given.Type != schema.Int && !withComma.bare:
		// Spreadsheets write semicolons where the comma is the decimal mark. A bare 12 beside 1,000 would suggest thousands.
		return commaMark, nil
	}
	at := withPoint.marked
	mark := "."
	if strings.Contains(at.value, ",") {
		mark = ","
	}
	return pointMark, fault.Errorf(fault.Data,
		"%scolumn %q: %q may have a decimal mark or a thousands separator, and no other value tells which: "+
			"set decimal: %q or thousands: %q under source, or declare the column as text",
		at.place(), shorten(e.name), shorten(at.value), mark, mark)
}

// withMarks records how a column's numbers are written, where that is not the plain way.
func (c *schemaStats) withMarks(column schema.Column, q *numberProfile, mark int) schema.Column {
	earlier, _ := markOf(column.Decimal, column.Thousands)
	if mark != earlier {
		column.Decimal, column.Thousands = "", ""
		if mark == commaMark {
			column.Decimal = ","
		}
	}
	switch {
	case groupOf(c.Source.Thousands) != 0:
		column.Thousands = c.Source.Thousands
	case c.Source.Thousands != "":
		column.Thousands = ""
	case q.groups != "" && strings.IndexByte(q.groups, groupOf(column.Thousands)) < 0:
		column.Thousands = q.groups[len(q.groups)-1:]
	}
	return column
}
