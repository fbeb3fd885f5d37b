package typing

import (
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// number is a number as text spells it: its digits times 10 to the -scale.
type number struct {
	whole, fraction string
	mantissa        uint64 // the digits, if there are at most 19
	digits          int    // counted from the first that is not zero
	zeros           int    // how many of the digits are trailing zeros
	scale           int
	group           byte // the thousands mark; ' ' stands for every kind of space
	negative        bool
	pointed         bool // it has a decimal mark
	exponent        bool
	// codeLike spellings, 1E5 and 123 456, are as often identifiers as numbers.
	codeLike bool
	// loose spellings, such as 007, +7 and (7), are numbers only when declared so.
	loose bool
}

const (
	exactDigits = 15 // a float64 keeps this many digits of any number
	maxExponent = 9999
)

var powersOfTen = [...]float64{
	1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// trim drops the padding around a number, a date or a boolean.
func trim(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// scan reads s with the given decimal mark, and any other mark between thousands.
func (n *number) scan(s string, point byte) bool {
	*n = number{}
	s = n.cutSign(s)
	i := n.take(s, 0)
	if lead := i; i < len(s) && s[i] != point && lead >= 1 && lead <= 3 && s[0] != '0' {
		if i = n.takeGroups(s, i); i < 0 {
			return false
		}
	}
	n.whole = s[:i]
	n.loose = n.loose || i > 1 && s[0] == '0'
	if i < len(s) && s[i] == point {
		end := n.take(s, i+1)
		n.fraction, n.pointed, n.codeLike, i = s[i+1:end], true, false, end
		n.scale = len(n.fraction)
		n.loose = n.loose || n.fraction == "" || n.whole == "" && point == ','
	}
	if n.whole == "" && n.fraction == "" {
		return false
	}
	return i == len(s) || s[i]|0x20 == 'e' && n.group == 0 && n.takeExponent(s[i+1:])
}

func (n *number) cutSign(s string) string {
	const minusSign = "\u2212"
	switch last := len(s) - 1; {
	case last < 1:
	case s[0] == '-':
		n.negative = true
		return s[1:]
	case s[0] == '+':
		n.loose = true
		return s[1:]
	case s[0] == '(' && s[last] == ')':
		n.negative, n.loose = true, true
		return s[1:last]
	case s[last] == '-':
		n.negative, n.loose = true, true
		return s[:last]
	case strings.HasPrefix(s, minusSign):
		n.negative = true
		return s[len(minusSign):]
	}
	return s
}

// take adds the run of digits at s[i:] and returns where it ends.
func (n *number) take(s string, i int) int {
	for ; i < len(s) && isDigit(s[i]); i++ {
		switch {
		case s[i] != '0':
			n.zeros = 0
		case n.digits == 0:
			continue
		default:
			n.zeros++
		}
		n.digits++
		n.mantissa = n.mantissa*10 + uint64(s[i]-'0')
	}
	return i
}

// takeGroups adds groups of three digits, or the Indian 12,34,567. It returns -1 if they are malformed.
func (n *number) takeGroups(s string, i int) int {
	lead, pairs, triples := i, 0, 0
	for {
		mark, width := groupMark(s[i:])
		if width == 0 || n.group != 0 && mark != n.group {
			break
		}
		n.group, n.codeLike = mark, s[i] == ' '
		start := i + width
		switch i = n.take(s, start); {
		case i-start == 3:
			triples++
		case i-start == 2 && mark == ',' && lead <= 2 && triples == 0:
			pairs++
		default:
			return -1
		}
	}
	if pairs > 0 && triples != 1 {
		return -1
	}
	return i
}

func groupMark(s string) (mark byte, width int) {
	switch {
	case s == "":
	case s[0] == ',' || s[0] == '.' || s[0] == ' ' || s[0] == '\'':
		return s[0], 1
	case strings.HasPrefix(s, "\u00a0"):
		return ' ', 2
	case strings.HasPrefix(s, "\u202f"):
		return ' ', 3
	case strings.HasPrefix(s, "\u2019"):
		return '\'', 3
	}
	return 0, 0
}

func (n *number) takeExponent(s string) bool {
	signed := s != "" && (s[0] == '-' || s[0] == '+')
	direction := -1
	if signed {
		if s[0] == '-' {
			direction = 1
		}
		s = s[1:]
	}
	value := 0
	for i := range len(s) {
		if value = value*10 + int(s[i]-'0'); !isDigit(s[i]) || value > maxExponent {
			return false
		}
	}
	n.scale += direction * value
	n.exponent, n.codeLike = true, !signed && !n.pointed
	return s != ""
}

// wholeDigits is how many digits the value has before the decimal mark.
func (n *number) wholeDigits() int {
	if n.digits == 0 {
		return 0
	}
	return max(n.digits-n.scale, 0)
}

// significant appends the digits, without leading and trailing zeros.
func (n *number) significant(dst []byte) []byte {
	start := len(dst)
	for _, part := range [...]string{n.whole, n.fraction} {
		for i := range len(part) {
			if isDigit(part[i]) && (part[i] != '0' || len(dst) > start) {
				dst = append(dst, part[i])
			}
		}
	}
	return dst[:len(dst)-n.zeros]
}

// float returns the nearest float64, and whether printing it gives this number again.
func (n *number) float() (value float64, survives bool) {
	switch {
	case n.digits == 0:
		survives = true
	case n.digits <= exactDigits && n.scale >= 0 && n.scale < len(powersOfTen):
		value, survives = float64(n.mantissa)/powersOfTen[n.scale], true
	default:
		var space, printed [48]byte
		digits := n.significant(space[:0])
		plain := strconv.AppendInt(append(digits, 'e'), int64(n.zeros-n.scale), 10)
		value, _ = strconv.ParseFloat(string(plain), 64) // out of range gives an infinity
		shortest := strconv.AppendFloat(printed[:0], value, 'e', -1, 64)
		matched := 0
		for _, c := range shortest {
			if c == '.' {
				continue
			}
			if c == 'e' || matched == len(digits) || c != digits[matched] {
				survives = c == 'e' && matched == len(digits)
				break
			}
			matched++
		}
		if survives && !n.pointed && !n.exponent {
			_, survives = n.int() // a longer integer is an identifier, whatever its digits
		}
	}
	if n.negative {
		value = -value
	}
	return value, survives
}

// int returns the value if it is exactly an int64.
func (n *number) int() (int64, bool) {
	d, ok := n.decimal(19, 0)
	value := int64(d.LowBits())
	return value, ok && d.HighBits() == value>>63
}

// decimal returns the value if decimal(precision,scale) holds it exactly.
func (n *number) decimal(precision, scale int) (decimal128.Num, bool) {
	if n.digits == 0 {
		return decimal128.Num{}, true
	}
	if n.scale-n.zeros > scale || n.wholeDigits() > precision-scale {
		return decimal128.Num{}, false
	}
	value, shift := decimal128.FromU64(n.mantissa), scale-n.scale
	if n.digits > 19 || shift < 0 {
		var space [48]byte
		value, shift = decimal128.Num{}, shift+n.zeros
		for _, c := range n.significant(space[:0]) {
			value = value.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(c - '0')))
		}
	}
	if shift > 0 {
		value = value.Mul(decimal128.GetScaleMultiplier(shift))
	}
	if n.negative {
		value = value.Negate()
	}
	return value, true
}

// notFinite reads the words that programs print for floats that are not numbers.
func notFinite(s string) (float64, bool) {
	switch s {
	case "NaN", "nan", "NAN":
		return math.NaN(), true
	case "inf", "Inf", "INF", "+Inf", "Infinity", "infinity":
		return math.Inf(1), true
	case "-inf", "-Inf", "-INF", "-Infinity", "-infinity":
		return math.Inf(-1), true
	}
	return 0, false
}

// boolean reads true, false, yes and no in any letter case and, if loose, their usual stand-ins.
func boolean(s string, loose bool) (value, ok bool) {
	words := []string{"false", "true", "no", "yes", "0", "1", "f", "t", "n", "y", "off", "on"}
	if !loose {
		words = words[:4]
	}
	for i, word := range words {
		if len(s) == len(word) && strings.EqualFold(s, word) {
			return i%2 == 1, true
		}
	}
	return false, false
}
