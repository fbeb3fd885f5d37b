package typing

import (
	"regexp"
	"strings"

	"github.com/idemdata/idem/internal/iso8601"
)

// dateOrder says which of a date's three numbers is which, where the spelling does not.
type dateOrder int

const (
	dayFirst dateOrder = iota
	monthFirst
	yearFirst // only with two-digit years, as in 24-03-01
	noOrder
)

var (
	isoPattern = regexp.MustCompile(`^%Y-%m-%d([T ]%H:%M(:%S(\.%f)?)?( ?%z)?)?$`)
	orders     = [noOrder]*regexp.Regexp{
		dayFirst:   regexp.MustCompile(`^(%[aA]\W*)?%d\W%m\W%[yY]`),
		monthFirst: regexp.MustCompile(`^(%[aA]\W*)?%m\W%d\W%[yY]`),
		yearFirst:  regexp.MustCompile(`^(%[aA]\W*)?%y\W%m\W%d`),
	}
	// A scanned pattern holds %1, %2 and %3 for the numbers whose order is not known yet.
	directives = [noOrder]*strings.Replacer{
		dayFirst:   strings.NewReplacer("%1", "%d", "%2", "%m", "%3", "%y"),
		monthFirst: strings.NewReplacer("%1", "%m", "%2", "%d", "%3", "%y"),
		yearFirst:  strings.NewReplacer("%1", "%y", "%2", "%m", "%3", "%d"),
	}
)

// orderOf returns the order that a column's formats state.
func orderOf(formats []string) dateOrder {
	for _, format := range formats {
		for o, syntax := range orders {
			if syntax.MatchString(format) {
				return dateOrder(o)
			}
		}
	}
	return noOrder
}

// scanZone reads all that DateTime.Scan left as a zone. Together they are the fast path
// for ISO 8601 with seconds, which most programs write, and find what dateScanner.scan would.
func scanZone(m *iso8601.DateTime, s string) bool {
	c := cursor{s}
	return m.HasTime && c.zone(m) && c.rest == ""
}

// dateScanner reads a date or timestamp in any usual format, and writes the strptime pattern of that format.
type dateScanner struct {
	cursor
	iso8601.DateTime
	// needsOrder says that the date depends on the order, and readings holds it for each that is valid.
	needsOrder bool
	readings   [noOrder]int32
	valid      [noOrder]bool
	// compact is all digits, as 20240301 is, and so a date only where one is expected.
	compact bool
	written [64]byte
	length  int
}

func (p *dateScanner) pattern() []byte { return p.written[:p.length] }

func (p *dateScanner) write(pattern string) { p.length += copy(p.written[p.length:], pattern) }

// literal takes the next byte if it is one of those given.
func (p *dateScanner) literal(among string) bool {
	if p.rest == "" || strings.IndexByte(among, p.rest[0]) < 0 {
		return false
	}
	p.write(p.rest[:1])
	p.rest = p.rest[1:]
	return true
}

func (p *dateScanner) gap() bool {
	if !p.spaces() {
		return false
	}
	p.write(" ")
	return true
}

// separator takes what stands around a month's name.
func (p *dateScanner) separator() bool {
	marked := p.literal("-/.")
	marked = p.literal(",") || marked
	return p.gap() || marked
}

func (p *dateScanner) field(directive string, least, most int) (int, bool) {
	p.write(directive)
	return p.digits(least, most)
}

// in returns the date under an order. Without one, all valid readings must agree.
func (p *dateScanner) in(o dateOrder) (iso8601.DateTime, bool) {
	m := p.DateTime
	if !p.needsOrder {
		return m, true
	}
	if o != noOrder {
		m.Days = p.readings[o]
		return m, p.valid[o]
	}
	for o, valid := range p.valid {
		if valid && p.readings[o] != m.Days {
			return m, false
		}
	}
	return m, true
}

func (p *dateScanner) scan(s string) bool {
	*p = dateScanner{cursor: cursor{s}}
	if len(s) < 6 || len(s) > 64 {
		return false
	}
	if isLetter(s[0]) {
		if day, whole := p.name(weekdayNames); day > 0 {
			p.writeName("%a", "%A", whole)
			p.separator()
		}
	}
	var ok bool
	switch run := p.run(); run {
	case 0:
		ok = p.monthDayYear()
	case 1, 2:
		ok = p.yearLast()
	case 4:
		ok = p.yearMonthDay()
	case 8, 12, 14:
		return p.digitsOnly(run)
	}
	if ok && p.rest != "" && !p.HasTime {
		marked := p.literal("Tt_:,")
		ok = (p.gap() || marked) && p.timeOfDay()
	}
	return ok && p.rest == ""
}

// writeName writes the directive for a month's or a weekday's name, abbreviated or whole.
func (p *dateScanner) writeName(short, long string, whole bool) {
	if whole {
		p.write(long)
	} else {
		p.write(short)
	}
}

func (p *dateScanner) setDate(year, month, day int) (ok bool) {
	p.Days, ok = iso8601.Days(year, month, day)
	return ok
}

// monthName returns 0, which is in no date, if no name comes next.
func (p *dateScanner) monthName() int {
	month, whole := p.name(monthNames)
	p.writeName("%b", "%B", whole)
	return month
}

func (p *dateScanner) year() int {
	if p.run() == 2 {
		year, _ := p.field("%y", 2, 2)
		return fullYear(year)
	}
	year, ok := p.field("%Y", 4, 4)
	if !ok {
		return 0
	}
	return year
}

func (p *dateScanner) monthDayYear() bool {
	month := p.monthName()
	if month == 0 || !p.separator() {
		return false
	}
	day, _ := p.field("%d", 1, 2)
	p.ordinal()
	if !p.separator() {
		return false
	}
	// C's ctime puts the time before the year.
	if len(p.rest) > 2 && p.rest[2] == ':' && (!p.timeOfDay() || !p.gap()) {
		return false
	}
	return p.setDate(p.year(), month, day)
}

func (p *dateScanner) yearMonthDay() bool {
	year, mark := p.year(), p.rest
	if !p.literal("-/.") {
		return false
	}
	var month int
	if isLetter(p.peek()) {
		month = p.monthName()
	} else {
		month, _ = p.field("%m", 1, 2)
	}
	if !p.literal(mark[:1]) {
		return false
	}
	day, _ := p.field("%d", 1, 2)
	return p.setDate(year, month, day)
}

func (p *dateScanner) yearLast() bool {
	start, firstWidth := p.length, p.run()
	first, _ := p.field("%d", 1, 2)
	p.ordinal()
	mark := p.rest
	separated := p.separator()
	if isLetter(p.peek()) {
		month := p.monthName()
		// 1MAR24 is more often a code than a date.
		return (p.separator() && separated || p.run() == 4) && p.setDate(p.year(), month, first)
	}
	if len(mark)-len(p.rest) != 1 || mark[0] == ' ' || mark[0] == ',' {
		return false
	}
	p.written[start+1] = '1'
	secondWidth := p.run()
	second, _ := p.field("%2", 1, 2)
	if !p.literal(mark[:1]) {
		return false
	}
	var year int
	if p.run() == 2 {
		if mark[0] != '/' && firstWidth+secondWidth != 4 {
			return false // 1.2.10 is a version
		}
		third, _ := p.field("%3", 2, 2)
		year = fullYear(third)
		if mark[0] == '-' {
			p.readings[yearFirst], p.valid[yearFirst] = iso8601.Days(fullYear(first), second, third)
		}
	} else {
		year = p.year()
	}
	p.readings[dayFirst], p.valid[dayFirst] = iso8601.Days(year, second, first)
	p.readings[monthFirst], p.valid[monthFirst] = iso8601.Days(year, first, second)
	for o, valid := range p.valid {
		if valid {
			p.Days, p.needsOrder = p.readings[o], true
		}
	}
	return p.needsOrder
}

func (p *dateScanner) digitsOnly(run int) bool {
	year, _ := p.field("%Y", 4, 4)
	month, _ := p.field("%m", 2, 2)
	day, _ := p.field("%d", 2, 2)
	if year < 1900 || year > 2199 || !p.setDate(year, month, day) {
		return false
	}
	p.compact = run > 8 || !p.literal("T")
	if p.compact && p.rest == "" {
		return true
	}
	hour, _ := p.field("%H", 2, 2)
	minute, ok := p.field("%M", 2, 2)
	second := 0
	if ok && p.run() > 0 {
		second, ok = p.field("%S", 2, 2)
		p.fraction()
	}
	p.optionalZone()
	return ok && p.AddTime(hour, minute, second) && p.rest == ""
}

func (p *dateScanner) timeOfDay() bool {
	start := p.length
	hour, ok := p.field("%H", 1, 2)
	if !ok || !p.literal(":") {
		return false
	}
	minute, ok := p.field("%M", 2, 2)
	second := 0
	if ok && p.literal(":") {
		second, ok = p.field("%S", 2, 2)
		p.fraction()
	}
	ahead := p.cursor
	spaced := ahead.spaces()
	if added, found := ahead.meridiem(); found {
		ok = ok && hour >= 1 && hour <= 12
		hour, p.cursor, p.written[start+1] = hour%12+added, ahead, 'I'
		if spaced {
			p.write(" ")
		}
		p.write("%p")
	}
	p.optionalZone()
	return ok && p.AddTime(hour, minute, second)
}

func (p *dateScanner) fraction() {
	if len(p.rest) > 1 && isDigit(p.rest[1]) && p.literal(".,") {
		p.write("%f")
		p.rest = p.AddFraction(p.rest)
	}
}

func (p *dateScanner) optionalZone() {
	ahead, m := p.cursor, p.DateTime
	if spaced := ahead.spaces(); ahead.zone(&m) {
		p.cursor, p.DateTime = ahead, m
		if spaced {
			p.write(" ")
		}
		p.write("%z")
	}
}
