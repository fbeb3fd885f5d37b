// Package iso8601 parses the dates and timestamps that programs write, such as
// 2024-03-01 and 2024-03-01T10:00:00.5+05:30. It runs once for each value of a
// column, so it allocates nothing.
package iso8601

import (
	"time"
	"unsafe"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
)

// DateTime is a date, perhaps with a time of day and an offset from UTC.
type DateTime struct {
	Micros int64 // since midnight
	Days   int32 // since 1970
	Offset int32 // seconds east of UTC
	// Nanos is what the fraction has beyond Micros. It is never zero when Micros has lost a digit, however small.
	Nanos   int16
	HasTime bool
	HasZone bool
}

// Parse reads a date, or a timestamp with an optional offset that PostgreSQL also takes:
// Z, or up to 15 hours with optional minutes and seconds.
func Parse(text []byte) (DateTime, bool) {
	var d DateTime
	rest, ok := d.Scan(unsafe.String(unsafe.SliceData(text), len(text)))
	if ok && rest != "" && !d.HasTime { // a time without seconds
		if len(rest) < 6 || rest[0] != 'T' && rest[0] != ' ' || rest[3] != ':' {
			return d, false
		}
		rest, ok = rest[6:], d.AddTime(twoDigits(rest[1], rest[2]), twoDigits(rest[4], rest[5]), 0)
	}
	if ok && rest != "" {
		ok = d.setOffset(rest)
	}
	return d, ok
}

// Scan sets d to the date at the start of s, and to the time of day if one with seconds follows. It returns the rest.
func (d *DateTime) Scan(s string) (rest string, ok bool) {
	if len(s) < 10 || s[4] != '-' || s[7] != '-' {
		return "", false
	}
	days, ok := Days(twoDigits(s[0], s[1])*100+twoDigits(s[2], s[3]), twoDigits(s[5], s[6]), twoDigits(s[8], s[9]))
	*d = DateTime{Days: days}
	if !ok || len(s) < 19 || s[10] != 'T' && s[10] != ' ' || s[13] != ':' || s[16] != ':' {
		return s[10:], ok
	}
	ok = d.AddTime(twoDigits(s[11], s[12]), twoDigits(s[14], s[15]), twoDigits(s[17], s[18]))
	rest = s[19:]
	if len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
		rest = d.AddFraction(rest[1:])
	}
	return rest, ok
}

// setOffset reads all of s, which is not empty, as an offset.
func (d *DateTime) setOffset(s string) bool {
	d.HasZone = true
	if len(s) < 3 || s[0] != '+' && s[0] != '-' {
		return s == "Z"
	}
	hours, rest := twoDigits(s[1], s[2]), s[3:]
	seconds, ok := hours*3600, uint(hours) <= 15
	for unit := 60; unit >= 1 && rest != ""; unit /= 60 {
		if rest[0] == ':' {
			rest = rest[1:]
		}
		if len(rest) < 2 {
			return false
		}
		n := twoDigits(rest[0], rest[1])
		seconds, ok, rest = seconds+n*unit, ok && uint(n) < 60, rest[2:]
	}
	if s[0] == '-' {
		seconds = -seconds
	}
	d.Offset = int32(seconds)
	return ok && rest == ""
}

// AddTime adds a time of day, and reports whether it is a valid one.
func (d *DateTime) AddTime(hour, minute, second int) bool {
	d.HasTime = true
	d.Micros += int64(hour*3600+minute*60+second) * microsPerSecond
	return uint(hour) < 24 && uint(minute) < 60 && uint(second) < 60
}

// AddFraction adds the digits at the start of s as a fraction of a second, and returns the rest.
func (d *DateTime) AddFraction(s string) string {
	i, micros := 0, 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		switch digit := s[i] - '0'; {
		case i < 6:
			micros = micros*10 + int(digit)
		case i < 9:
			d.Nanos += int16(digit) * [...]int16{100, 10, 1}[i-6]
		case digit != 0:
			d.Nanos |= 1
		}
	}
	d.Micros += int64(micros * [...]int{0, 100_000, 10_000, 1000, 100, 10, 1}[min(i, 6)])
	return s[i:]
}

// WallMicros is the date and time without the offset, as microseconds since 1970.
func (d DateTime) WallMicros() int64 { return int64(d.Days)*secondsPerDay*microsPerSecond + d.Micros }

// UTC returns the instant. A time without an offset is taken to be in UTC.
func (d DateTime) UTC() time.Time {
	return time.Unix(int64(d.Days)*secondsPerDay-int64(d.Offset), d.Micros*1000+int64(d.Nanos)).UTC()
}

// Days returns the days from 1970 to a date, if there is such a date.
func Days(year, month, day int) (int32, bool) {
	if year < 1 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	length := [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]
	if day > length && (month != 2 || day != 29 || year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// Counting years from March puts the leap day last.
	y, m := uint32(year), uint32(month)
	if m < 3 {
		y, m = y-1, m+12
	}
	const epoch = 719_469
	return int32(y*365+y/4-y/100+y/400+(153*(m-3)+2)/5) + int32(day) - epoch, true
}

// twoDigits returns the number that two digits make. For other bytes it returns
// one so far below zero that a year made with it is negative too.
func twoDigits(a, b byte) int {
	if !isDigit(a) || !isDigit(b) {
		return -1 << 20
	}
	return int(a-'0')*10 + int(b-'0')
}

func isDigit(c byte) bool { return c-'0' <= 9 }
