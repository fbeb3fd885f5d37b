package typing

import (
	"strings"

	"github.com/idemdata/idem/internal/iso8601"
)

var (
	monthNames = []string{
		"january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december",
	}
	weekdayNames = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
)

// cursor takes the parts of a date from the front of a text.
type cursor struct{ rest string }

func isLetter(c byte) bool { return c|0x20-'a' < 26 }

func (c *cursor) peek() byte {
	if c.rest == "" {
		return 0
	}
	return c.rest[0]
}

// run is how many digits come next.
func (c *cursor) run() int {
	n := 0
	for n < len(c.rest) && isDigit(c.rest[n]) {
		n++
	}
	return n
}

func (c *cursor) digits(least, most int) (int, bool) {
	n, value := 0, 0
	for ; n < most && n < len(c.rest) && isDigit(c.rest[n]); n++ {
		value = value*10 + int(c.rest[n]-'0')
	}
	c.rest = c.rest[n:]
	return value, n >= least
}

// word takes the given text, in any letter case.
func (c *cursor) word(word string) bool {
	if len(c.rest) < len(word) || c.rest[0]|0x20 != word[0]|0x20 || !strings.EqualFold(c.rest[:len(word)], word) {
		return false
	}
	c.rest = c.rest[len(word):]
	return true
}

func (c *cursor) spaces() bool {
	before := len(c.rest)
	for c.word(" ") || c.word("\u202f") || c.word("\u00a0") {
	}
	return len(c.rest) < before
}

// name takes one of the names, or its first three letters, and returns its number from 1.
func (c *cursor) name(names []string) (number int, whole bool) {
	for i, name := range names {
		if c.word(name[:3]) {
			if len(name) > 3 && c.word(name[3:]) {
				return i + 1, true
			}
			if name == "september" {
				c.word("t")
			}
			return i + 1, false
		}
	}
	return 0, false
}

func (c *cursor) ordinal() {
	_ = c.word("st") || c.word("nd") || c.word("rd") || c.word("th")
}

// meridiem takes AM or PM, and returns the hours that it adds.
func (c *cursor) meridiem() (hours int, ok bool) {
	if c.word("am") || c.word("a.m.") {
		return 0, true
	}
	return 12, c.word("pm") || c.word("p.m.")
}

// zone takes Z, UTC, GMT or an offset. Other abbreviations name several zones each.
func (c *cursor) zone(m *iso8601.DateTime) bool {
	m.HasZone = true
	if c.word("z") {
		return true
	}
	named := c.word("utc") || c.word("gmt")
	sign := 1
	if c.word("-") {
		sign = -1
	} else if !c.word("+") {
		return named
	}
	hours, ok := c.digits(2, 2)
	minutes := 0
	if ok && (c.word(":") || c.run() > 0) {
		minutes, ok = c.digits(2, 2)
	}
	m.Offset = int32(sign * (hours*3600 + minutes*60))
	if m.Offset == 0 {
		c.word(" utc")
	}
	return ok && hours <= 18 && minutes < 60
}

// fullYear reads a two-digit year as POSIX does: 69 is 1969, and 68 is 2068.
func fullYear(year int) int {
	if year < 69 {
		return 2000 + year
	}
	return 1900 + year
}
