package typing

import (
	"fmt"
	"strings"

	"github.com/idemdata/idem/internal/iso8601"
)

// dateFormat is a strptime pattern that has been checked, with its shorthands spelt out.
type dateFormat string

var shorthands = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y",
	"%e", "%d", "%-d", "%d", "%-m", "%m", "%-H", "%H", "%-I", "%I", "%h", "%b", "%B", "%b", "%A", "%a", "%Z", "%z", "%:z", "%z")

func compileFormat(format string) (dateFormat, error) {
	pattern, used := shorthands.Replace(format), ""
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '%' {
			continue
		}
		i++
		if i == len(pattern) || !strings.Contains("YymbdjaHIMSfpzs%", pattern[i:i+1]) {
			return "", fmt.Errorf("format %q has an unknown directive: "+
				"use %%Y %%y %%m %%b %%B %%d %%j %%a %%A %%H %%I %%p %%M %%S %%f %%z or %%s", format)
		}
		used += pattern[i : i+1]
	}
	switch {
	case !strings.ContainsAny(used, "Yys"):
		return "", fmt.Errorf("format %q has no year: write a strptime pattern such as \"%%d/%%m/%%Y\"", format)
	case strings.Contains(used, "d") && !strings.ContainsAny(used, "mb"):
		return "", fmt.Errorf("format %q has a day but no month: %%m is the month, and %%M the minute", format)
	case strings.Contains(used, "I") != strings.Contains(used, "p"):
		return "", fmt.Errorf("format %q needs both %%I and %%p for a 12-hour clock, or %%H alone", format)
	}
	return dateFormat(pattern), nil
}

// fields are the parts of a timestamp that a format has found so far.
type fields struct {
	iso8601.DateTime
	year, month, day, yearDay, hour, minute, second, afternoon int
}

func (l dateFormat) parse(s string) (iso8601.DateTime, bool) {
	c, f := cursor{s}, fields{month: 1, day: 1}
	for i := 0; i < len(l); i++ {
		var ok bool
		switch l[i] {
		case ' ':
			ok = c.spaces() || i == 0 || l[i-1] == ' '
		case '%':
			i++
			ok = f.take(&c, l[i], string(l[i+1:]))
		default:
			ok = c.word(string(l[i : i+1]))
		}
		if !ok {
			return iso8601.DateTime{}, false
		}
	}
	days, ok := iso8601.Days(f.year, f.month, f.day)
	if f.yearDay > 0 {
		next, _ := iso8601.Days(f.year+1, 1, 1)
		days += int32(f.yearDay - 1)
		ok = ok && days < next
	}
	f.Days += days
	ok = ok && c.rest == "" && (!f.HasTime || f.AddTime(f.hour+f.afternoon, f.minute, f.second))
	return f.DateTime, ok
}

// take reads one directive. following is the rest of the format.
func (f *fields) take(c *cursor, directive byte, following string) (ok bool) {
	// Numbers that touch, as in 20240301, can only be told apart at full width.
	least := 1
	if len(following) > 1 && following[0] == '%' && strings.IndexByte("YymdHIMS", following[1]) >= 0 {
		least = 2
	}
	f.HasTime = f.HasTime || strings.IndexByte("HIMSs", directive) >= 0
	switch directive {
	case 'Y':
		f.year, ok = c.digits(4, 4)
	case 'y':
		f.year, ok = c.digits(2, 2)
		f.year = fullYear(f.year)
	case 'm':
		f.month, ok = c.digits(least, 2)
	case 'b':
		f.month, _ = c.name(monthNames)
		ok = f.month > 0
	case 'd':
		f.day, ok = c.digits(least, 2)
		if following == "" || !isLetter(following[0]) {
			c.ordinal()
		}
	case 'j':
		f.yearDay, _ = c.digits(1, 3)
		ok = f.yearDay > 0
	case 'a':
		day, _ := c.name(weekdayNames)
		ok = day > 0
	case 'H':
		f.hour, ok = c.digits(least, 2)
	case 'I':
		f.hour, _ = c.digits(least, 2)
		f.hour, ok = f.hour%12, f.hour >= 1 && f.hour <= 12
	case 'p':
		f.afternoon, ok = c.meridiem()
	case 'M':
		f.minute, ok = c.digits(least, 2)
	case 'S':
		f.second, ok = c.digits(least, 2)
	case 'f':
		ok, c.rest = c.run() > 0, f.AddFraction(c.rest)
	case 'z':
		ok = c.zone(&f.DateTime)
	case 's':
		// With %f straight after it, as for the milliseconds 1709251200123, the seconds have ten digits.
		width := 11
		if strings.HasPrefix(following, "%f") {
			width = min(c.run(), 10)
		}
		var seconds int
		seconds, ok = c.digits(1, width)
		f.year, f.HasZone, f.Days, f.Micros = 1970, true, int32(seconds/secondsPerDay), int64(seconds%secondsPerDay)*microsPerSecond
	case '%':
		ok = c.word("%")
	}
	return ok
}
