package csv

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/idemdata/idem/internal/fault"
)

// dialect is how a file spells its fields. A quote opens a field only as its
// first character; anywhere else outside quotes it is text, as in 12" pipe.
type dialect struct {
	delimiter byte
	// padded says that one space after the delimiter belongs to the delimiter.
	padded  bool
	quoting bool
	quote   byte
	// escape is zero if quotes are only escaped by doubling them.
	escape byte
}

// newDialect reads the settings. The delimiter is zero if it is not set.
func newDialect(delimiter, quote, escape string) (dialect, error) {
	d := dialect{quoting: true, quote: '"'}
	switch {
	case quote == "":
	case strings.EqualFold(quote, "none"):
		d.quoting = false
	case len(quote) == 1 && canSeparate(quote[0]):
		d.quote = quote[0]
	default:
		return d, fault.Errorf(fault.Settings, "quote %q must be one ASCII character, or none", quote)
	}
	if escape != "" && escape[0] != d.quote {
		d.escape = escape[0]
	}
	if delimiter == `\t` || strings.EqualFold(delimiter, "tab") {
		delimiter = "\t"
	}
	if delimiter == "" {
		return d, nil
	}
	d.delimiter, d.padded = delimiter[0], delimiter[1:] == " " && delimiter[0] != ' '
	if !canSeparate(d.delimiter) || len(delimiter) > 1 && !d.padded {
		return d, fault.Errorf(fault.Settings, "delimiter %q must be one ASCII character, which a space may follow", delimiter)
	}
	if d.quoting && d.quote == d.delimiter {
		return d, fault.Errorf(fault.Settings, "delimiter and quote are both %q; change one of them", delimiter)
	}
	return d, nil
}

func canSeparate(c byte) bool { return c != 0 && c != '\r' && c != '\n' && c < utf8.RuneSelf }

// setting spells the delimiter as the pipeline file does.
func (d dialect) setting() string {
	if d.padded {
		return string(rune(d.delimiter)) + " "
	}
	return string(rune(d.delimiter))
}

func (d dialect) isQuoted(field []byte) bool {
	return d.quoting && len(field) > 0 && field[0] == d.quote
}

// appendValue appends what a field means, which is never longer than the field.
// It reports false if text follows the closing quote.
func (d dialect) appendValue(dst, field []byte) ([]byte, bool) {
	if d.escape != 0 {
		return d.appendUnescaped(dst, field)
	}
	if !d.isQuoted(field) {
		return append(dst, field...), true
	}
	start, rest := len(dst), field[1:]
	for {
		i := bytes.IndexByte(rest, d.quote)
		if i < 0 {
			return dst, false
		}
		dst, rest = append(dst, rest[:i]...), rest[i+1:]
		if len(rest) == 0 || rest[0] != d.quote {
			break
		}
		dst, rest = append(dst, d.quote), rest[1:]
	}
	if len(bytes.TrimLeft(rest, " ")) == 0 {
		return dst, true
	}
	// Tab-separated files often quote nothing, so that a value may start with a quotation.
	if d.delimiter == '\t' && !bytes.ContainsAny(field, "\t\r\n\\") && field[len(field)-1] != d.quote {
		return append(dst[:start], field...), true
	}
	return dst, false
}

// isBlank reports whether a row's text holds nothing but delimiters and white space.
func (d dialect) isBlank(row []byte) bool {
	for _, c := range row {
		if c != d.delimiter && c != ' ' && c != '\t' && c != ctrlZ[0] {
			return false
		}
	}
	return true
}
