// Package csv reads delimited text into columns of strings.
//
// Open works out the dialect and the header from a sample. Then the stream, in
// order, marks the separators that lie outside quotes, one bit a byte, and cuts
// after a row's end. Each piece turns those bits into rows and gathers them into
// Arrow arrays.
package csv

import (
	"bytes"
	"io"
	"maps"
	"sync"

	"github.com/idemdata/idem/internal/source/charset"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

const (
	// A piece and its columns should stay in the processor's cache.
	pieceBytes = 512 << 10
	// Wide files get larger pieces, so that each column's arrays are worth making.
	pieceBytesPerColumn = 1 << 10
	// slack lets fields be copied in whole words, past the end of the text.
	slack = 64
	ctrlZ = "\x1a"
)

// Open reads the header of a CSV file, which name stands for in messages. The
// stream does not close r.
func Open(name string, r io.Reader, settings pipeline.Source) (raw.Stream, error) {
	s, err := open(name, r, settings)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func open(name string, r io.Reader, settings pipeline.Source) (*stream, error) {
	text, err := charset.Open(name, r, settings.Encoding)
	if err != nil {
		return nil, err
	}
	l, err := readStructure(name, text, settings)
	if err != nil {
		return nil, err
	}
	size := max(pieceBytes, len(l.names)*pieceBytesPerColumn) / blockBytes * blockBytes
	return &stream{structure: l, text: text, size: size, line: l.firstLine, ended: len(l.names) == 0}, nil
}

type stream struct {
	*structure
	text  *charset.Reader
	size  int    // of a piece; a multiple of blockBytes
	rest  []byte // read, but past the last cut
	line  int64  // on which rest starts
	ended bool
	err   error
}

var pieces = sync.Pool{New: func() any { return new(piece) }}

func (s *stream) Next() (raw.Piece, error) {
	if s.err != nil {
		return nil, s.err
	}
	if s.ended {
		return nil, io.EOF
	}
	p := pieces.Get().(*piece)
	if s.err = s.cut(p); s.err != nil {
		return nil, s.err
	}
	return p.decode, nil
}

// cut fills p with whole rows, the last one with its line end.
func (s *stream) cut(p *piece) error {
	p.structure, p.line = s.structure, s.line
	p.text = append(p.text[:0], s.rest...)
	p.bitmaps.reset(s.dialect)
	end := 0
	for size := s.size; end == 0; size += s.size {
		p.text = withRoom(p.text, size+1+slack)
		n, ended, err := s.text.Fill(p.text[len(p.text):size])
		if err != nil {
			return err
		}
		p.text, s.ended = p.text[:len(p.text)+n], ended
		if ended {
			p.text = p.text[:max(p.bitmaps.scanned(), len(bytes.TrimRight(p.text, ctrlZ)))]
			p.text = append(p.text, '\n')
		}
		p.bitmaps.scan(p.text)
		if ended && p.bitmaps.quoted() {
			field := p.bitmaps.lastField()
			return p.fail(field, p.explain(unclosedQuote, p.text[field:]))
		}
		if end = p.bitmaps.lastRowEnd(p.text); ended && end < len(p.text) {
			return p.fail(end, "the file ends with its escape character; check that it was written in full")
		} else if end == 0 {
			if err := p.checkUnfinishedRow(); err != nil {
				return err
			}
		}
	}
	s.rest = append(s.rest[:0], p.text[end:]...)
	s.line += p.bitmaps.lines - charset.CountLines(s.rest)
	p.text = p.text[:end]
	p.bitmaps.truncate(end)
	p.bytes = s.text.Progress()
	if !p.bitmaps.ascii {
		s.text.Detect(p.text)
	}
	p.decoder = s.text.Decoder()
	return nil
}

func (s *stream) Guesses() map[string]string {
	guesses := s.text.Guesses()
	maps.Copy(guesses, s.guesses)
	return guesses
}

func (s *stream) Close() error {
	s.ended = true
	return nil
}

// withRoom returns s with a capacity of at least n.
func withRoom[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s
	}
	return append(make([]T, 0, max(n, 2*cap(s))), s...)
}
