package charset

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Codec finishes the decoding of pieces, on any goroutine.
type Codec struct {
	name    string
	western bool
	guessed bool
}

// Decode returns a piece as UTF-8, leaving bytes that cannot be read as they
// are. For each line that has some, flaws holds the offset of one in the result.
// A result as long as the piece is equal to it.
func (c Codec) Decode(piece []byte) (text []byte, flaws []int) {
	if c.western {
		return c.decodeWestern(piece)
	}
	if validUTF8(piece) {
		return piece, nil
	}
	for i := asciiPrefix(piece); i < len(piece); i += asciiPrefix(piece[i:]) {
		_, size := utf8.DecodeRune(piece[i:])
		if size == 1 {
			flaws = addFlaw(flaws, piece[:i])
		}
		i += size
	}
	return piece, flaws
}

// addFlaw notes a flaw after the given text. One for each line is enough, and
// keeps a long run of bad bytes from filling memory.
func addFlaw(flaws []int, before []byte) []int {
	if len(flaws) == 0 {
		return append(flaws, len(before))
	}
	last := &flaws[len(flaws)-1]
	if bytes.ContainsAny(before[*last:], "\r\n") {
		return append(flaws, len(before))
	}
	*last = len(before)
	return flaws
}

// Complaint is the reason to give for a row that has a flaw.
func (c Codec) Complaint() string {
	if c.guessed {
		return "the file is not UTF-8, and this text does not look like windows-1252; set encoding, or save the whole file as UTF-8"
	}
	return fmt.Sprintf("some bytes are not valid %s; set encoding, or save the whole file as UTF-8", c.name)
}

func (c Codec) decodeWestern(piece []byte) (text []byte, flaws []int) {
	if asciiPrefix(piece) == len(piece) {
		return piece, nil
	}
	text = make([]byte, 0, len(piece)+len(piece)/8)
	for len(piece) > 0 {
		n := asciiPrefix(piece)
		text, piece = append(text, piece[:n]...), piece[n:]
		for n = 0; n < len(piece) && piece[n] >= utf8.RuneSelf; {
			n++
		}
		run := piece[:n]
		piece = piece[n:]
		if c.guessed && !plausiblyWestern(run) {
			flaws = addFlaw(flaws, text)
			text = append(text, run...)
			continue
		}
		for _, b := range run {
			r := charmap.Windows1252.DecodeByte(b)
			if r == utf8.RuneError {
				r = rune(b) // as Windows and Latin-1 read the five unassigned bytes
			}
			text = utf8.AppendRune(text, r)
		}
	}
	return text, flaws
}

// plausiblyWestern judges a run of bytes beyond ASCII. Western languages have
// few accented letters in a row; Cyrillic, Greek and East Asian encodings have
// little else, and must not pass as a string of accents.
func plausiblyWestern(run []byte) bool {
	letters := 0
	for i, b := range run {
		if startsUTF8(run[i:]) || charmap.Windows1252.DecodeByte(b) == utf8.RuneError {
			return false
		}
		if b != 0xa0 && (i == 0 || b != run[i-1]) {
			letters++
		}
	}
	return letters < 4
}

// Printable returns text with each byte that is not UTF-8 spelt as \xNN.
func Printable(text []byte) string {
	if utf8.Valid(text) {
		return string(text)
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, `\x%02x`, text[0])
		} else {
			b.Write(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}
