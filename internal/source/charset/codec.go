package charset

import (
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

// Decode returns a piece as UTF-8, and the ascending offsets in the result at
// which it could not be read. Bytes there are left as they were. The result is
// the piece itself if it has the same length.
func (c Codec) Decode(piece []byte) (text []byte, flaws []int) {
	if c.western {
		return c.decodeWestern(piece)
	}
	if utf8.Valid(piece) {
		return piece, nil
	}
	for i := asciiPrefix(piece); i < len(piece); i += asciiPrefix(piece[i:]) {
		_, size := utf8.DecodeRune(piece[i:])
		if size == 1 {
			flaws = append(flaws, i)
		}
		i += size
	}
	return piece, flaws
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
			flaws = append(flaws, len(text))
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
