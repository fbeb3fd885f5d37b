package typing

import "github.com/idemdata/idem/internal/iso8601"

// fastCounts is the fast path of profiler.addTexts. It takes plain integers, plain fractions and
// ISO 8601 dates, of which a profile needs only the count and the number of digits.
type fastCounts struct {
	integers, fractions, dates int64
	integerDigits              int
	wholeDigits, scale         int // of the fractions
	// shapes marks the spellings of ISO 8601 whose patterns the profile has.
	shapes [16]bool
}

// The bits of an index into shapes.
const (
	withTime = 1 << iota
	withT
	withFraction
	withZone
)

// take counts a value if it is of such a kind.
func (t *fastCounts) take(s string, p *profiler) bool {
	if len(s) >= 10 && s[4] == '-' {
		return t.takeDate(s)
	}
	if s != "" && s[0] == '-' {
		s = s[1:]
	}
	whole := 0
	for whole < len(s) && isDigit(s[whole]) {
		whole++
	}
	if whole == 0 || len(s) > exactDigits || s[0] == '0' && whole > 1 {
		return false
	}
	digits := whole
	if s[0] == '0' {
		digits = 0
	}
	if whole == len(s) {
		if p.thorough && whole >= 8 { // it may be 20240301
			return false
		}
		t.integers++
		t.integerDigits = max(t.integerDigits, digits)
		return true
	}
	// The profile has to see the first point, and every one that may stand between thousands.
	scale, seen := len(s)-whole-1, &p.numbers[pointMark]
	if s[whole] != '.' || scale == 0 || scale == 3 && digits >= 1 && digits <= 3 ||
		seen.marked == nil || !seen.fractional || !seen.measured {
		return false
	}
	for i := whole + 1; i < len(s); i++ {
		if !isDigit(s[i]) {
			return false
		}
	}
	t.fractions++
	t.wholeDigits, t.scale = max(t.wholeDigits, digits), max(t.scale, scale)
	return true
}

func (t *fastCounts) takeDate(s string) bool {
	var m iso8601.DateTime
	if rest, ok := m.Scan(s); !ok || rest != "" && !scanZone(&m, rest) || m.Nanos != 0 {
		return false
	}
	shape := 0
	if m.HasTime {
		shape = withTime
		if s[10] == 'T' {
			shape |= withT
		}
		if len(s) > 19 && s[19] == '.' {
			shape |= withFraction
		}
		if m.HasZone {
			shape |= withZone
		}
	}
	if !t.shapes[shape] {
		t.shapes[shape] = true
		return false
	}
	t.dates++
	return true
}

func (t *fastCounts) addTo(p *profile) {
	p.values += t.integers + t.fractions + t.dates
	p.dates.fits += t.dates
	for mark := range p.numbers {
		q := &p.numbers[mark]
		q.fits += t.integers
		q.bare = q.bare || t.integers > 0
		q.wholeDigits = max(q.wholeDigits, t.integerDigits)
		if mark == pointMark || p.literal {
			q.fits += t.fractions
			q.wholeDigits, q.scale = max(q.wholeDigits, t.wholeDigits), max(q.scale, t.scale)
		}
	}
}
