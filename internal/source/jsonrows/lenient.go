package jsonrows

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Python and JavaScript write two things that JSON does not allow: NaN and
// Infinity, and half of a surrogate pair where a string was cut.

const (
	surrogateWarning = `some strings hold half of a surrogate pair, such as \ud83d, which is no character and is read as U+FFFD`
	notFiniteWarning = "NaN and Infinity inside an object or array are read as null, since JSON cannot spell them"
)

var (
	token  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity|[{}\[\]:]`)
	escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f][0-9a-f]{2}|\\.`)
)

// lenientValues is values for a row that is valid but for those two things. It returns nil for any other.
func (p *parser) lenientValues(text []byte, nullWords []string) (values []jsontext.Value, warnings []string) {
	depth, member := 0, -1
	notFinite := map[int]jsontext.Value{}
	mended := token.ReplaceAllFunc(text, func(found []byte) []byte {
		switch found[0] {
		case '"':
			return escape.ReplaceAllFunc(found, func(sequence []byte) []byte {
				if len(sequence) != len(`\ud83d`) {
					return sequence
				}
				warnings = append(warnings, surrogateWarning)
				return []byte(`\ufffd`)
			})
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ':':
			if depth == 1 {
				member++
			}
		default:
			if depth == 1 {
				notFinite[member] = found
			} else {
				warnings = append(warnings, notFiniteWarning)
			}
			return []byte("null")
		}
		return found
	})
	if bytes.Equal(mended, text) {
		return nil, nil
	}
	values, _ = p.values(mended)
	for i := range values {
		if value, ok := notFinite[i]; ok && !slices.Contains(nullWords, string(value)) {
			values[i] = value
		}
	}
	return values, warnings
}
