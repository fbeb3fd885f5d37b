package charset

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// invalid stands for input that a decoder could not read. No UTF-8 holds it, so
// Codec.Decode finds it, whereas U+FFFD would pass as a value.
const invalid = 0xff

var wideEncodings = map[string]wide{
	"utf-16le": {size: 2},
	"utf-16be": {size: 2, bigEndian: true},
	"utf-32le": {size: 4},
	"utf-32be": {size: 4, bigEndian: true},
}

// wide decodes UTF-16 and UTF-32. With the decoders of x/text, a broken
// character could not be told from a U+FFFD that the file really holds.
type wide struct {
	transform.NopResetter
	size      int
	bigEndian bool
}

func (w wide) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		if len(rest) < 4 && !atEOF {
			return written, read, transform.ErrShortSrc
		}
		r, size := rune(-1), len(rest)
		if size >= w.size {
			r, size = w.unit(rest), w.size
		}
		if w.size == 2 && utf16.IsSurrogate(r) && len(rest) >= 4 {
			if pair := utf16.DecodeRune(r, w.unit(rest[2:])); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		if utf8.ValidRune(r) {
			written += utf8.EncodeRune(dst[written:], r)
		} else {
			dst[written] = invalid
			written++
		}
		read += size
	}
	return written, read, nil
}

func (w wide) unit(b []byte) rune {
	switch {
	case w.size == 2 && w.bigEndian:
		return rune(binary.BigEndian.Uint16(b))
	case w.size == 2:
		return rune(binary.LittleEndian.Uint16(b))
	case w.bigEndian:
		return rune(binary.BigEndian.Uint32(b))
	}
	return rune(binary.LittleEndian.Uint32(b))
}

// unreplace turns the U+FFFD that a legacy decoder gives for a bad byte into invalid.
type unreplace struct{ transform.NopResetter }

func (unreplace) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for ; read < len(src); written++ {
		switch rest := src[read:]; {
		case written == len(dst):
			return written, read, transform.ErrShortDst
		case rest[0] == 0xef && len(rest) < 3 && !atEOF:
			return written, read, transform.ErrShortSrc
		case rest[0] == 0xef && bytes.HasPrefix(rest, []byte("\ufffd")):
			dst[written] = invalid
			read += 3
		default:
			dst[written] = rest[0]
			read++
		}
	}
	return written, read, nil
}
