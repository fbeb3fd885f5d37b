package database

import (
	"time"
)

// isoPattern matches just the texts that ParseISO reads, for PostgreSQL, where a
// cast of any other would fail the whole statement or guess at its meaning.
const (
	isoLeapYear = `(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)`
	isoDate     = `(?!0000)(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)|` + isoLeapYear + `-02-29)`
	isoClock    = `[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?`
	isoOffset   = `(?:Z|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9]){0,2})`
	isoPattern  = `^` + isoDate + `(?:` + isoClock + isoOffset + `?)?$`
)

// IsISO is the condition that PostgreSQL text is an ISO 8601 date or timestamp.
func IsISO(text SQL) SQL { return Build(`%s COLLATE "C" ~ '`+isoPattern+`'`, text) }

// ParseISO reads an ISO 8601 date or timestamp. The family says which it is, and
// is Other for anything else. A time without an offset comes back as UTC.
func ParseISO(text []byte) (time.Time, Family) {
	s := scanner{rest: text}
	year, month, day := s.number("", 1, 9999), s.number("-", 1, 12), s.number("-", 1, 31)
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	family := Date
	if s.take('T') || s.take(' ') {
		family = Timestamp
		t = t.Add(s.clock())
	}
	s.failed = s.failed || t.Day() != day
	if family == Timestamp && len(s.rest) > 0 {
		family = TimestampTZ
		t = t.Add(-s.offset())
	}
	if s.failed || len(s.rest) > 0 {
		return time.Time{}, Other
	}
	return t, family
}

type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) take(c byte) bool {
	if len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) digit() (int, bool) {
	if len(s.rest) == 0 || s.rest[0]-'0' > 9 {
		return 0, false
	}
	d := int(s.rest[0] - '0')
	s.rest = s.rest[1:]
	return d, true
}

// number reads a mark, if one is given, and as many digits as most has.
func (s *scanner) number(mark string, least, most int) (n int) {
	s.failed = s.failed || mark != "" && !s.take(mark[0])
	for width := most; width > 0; width /= 10 {
		d, ok := s.digit()
		n, s.failed = n*10+d, s.failed || !ok
	}
	s.failed = s.failed || n < least || n > most
	return n
}

func (s *scanner) clock() time.Duration {
	d := time.Duration(s.number("", 0, 23))*time.Hour + time.Duration(s.number(":", 0, 59))*time.Minute
	if !s.take(':') {
		return d
	}
	d += time.Duration(s.number("", 0, 59)) * time.Second
	if !s.take('.') {
		return d
	}
	unit := time.Second
	for digit, ok := s.digit(); ok; digit, ok = s.digit() {
		unit /= 10
		if d += time.Duration(digit) * unit; unit == 0 && digit != 0 {
			d |= 1 // so that a digit beyond nanoseconds never passes for whole microseconds
		}
	}
	s.failed = s.failed || unit == time.Second
	return d
}

func (s *scanner) offset() time.Duration {
	if s.take('Z') {
		return 0
	}
	west := s.take('-')
	s.failed = s.failed || !west && !s.take('+')
	d := time.Duration(s.number("", 0, 15)) * time.Hour
	for unit := time.Minute; unit >= time.Second && len(s.rest) > 0; unit /= 60 {
		s.take(':')
		d += time.Duration(s.number("", 0, 59)) * unit
	}
	if west {
		return -d
	}
	return d
}
