package charset

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

var (
	replacement = []byte("\ufffd")
	notUTF8     = []byte{0xff}
)

// strict wraps a decoder of x/text, which writes U+FFFD for input that it cannot read. That would
// pass as a value, so strict writes a byte that no UTF-8 holds, and Decoder.Decode rejects the row.
type strict struct {
	transform.Transformer
	// literal is U+FFFD in the file's encoding, if the file may really hold one. The decoder must then keep no state.
	literal []byte
}

func strictUnicode(e encoding.Encoding) strict {
	literal, _ := e.NewEncoder().Bytes(replacement) // UTF-16 and UTF-32 encode every character
	return strict{e.NewDecoder(), literal}
}

func (s strict) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = s.Transformer.Transform(dst, src, atEOF)
	if !bytes.Contains(dst[:written], replacement) {
		return written, read, err
	}
	var out []byte
	for _, part := range bytes.SplitAfter(bytes.Clone(dst[:written]), replacement) {
		before, replaced := bytes.CutSuffix(part, replacement)
		if replaced && s.literal != nil {
			// Decoding again, with room for just this much, shows which input became the U+FFFD.
			_, start, _ := s.Transformer.Transform(dst[:len(before)], src, atEOF)
			_, end, _ := s.Transformer.Transform(dst[:len(part)], src, atEOF)
			replaced, src = !bytes.Equal(src[start:end], s.literal), src[end:]
		}
		if replaced {
			part = append(before, notUTF8...)
		}
		out = append(out, part...)
	}
	return copy(dst, out), read, err
}
