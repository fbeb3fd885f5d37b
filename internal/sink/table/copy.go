package table

import (
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

const copyChunkBytes = 60 << 10

var errNUL = errors.New("PostgreSQL's text cannot hold the NUL character that a value has")

// copyIn streams rows into PostgreSQL's staging table.
func (t *session) copyIn(l *layout, rows batch.Reader) (err error) {
	data, feed := io.Pipe()
	copied := make(chan error)
	go func() {
		// FREEZE spares every later reader of the table from rewriting its pages.
		err := t.Copy(database.Build("COPY %s FROM STDIN (FREEZE)", t.own(l.Table)), data)
		_ = data.Close()
		copied <- err
	}()
	ending := errors.New("the rows broke off")
	defer func() {
		_ = feed.CloseWithError(ending)
		if refusal := <-copied; refusal != nil && (err == nil || errors.Is(err, io.ErrClosedPipe)) {
			err = refusal
		}
	}()
	var chunk []byte
	for b, err := range batch.All(rows) {
		if err != nil {
			return err
		}
		if chunk, err = t.encode(l, b, chunk, feed); err != nil {
			return err
		}
	}
	if _, err = feed.Write(chunk); err == nil {
		ending = nil
	}
	return err
}

// encode appends a batch to chunk in COPY's text format, and writes out each chunk that is full.
func (t *session) encode(l *layout, b arrow.RecordBatch, chunk []byte, w io.Writer) (_ []byte, err error) {
	if b.NumRows() == 0 {
		return chunk, nil
	}
	if err := t.refuseStrangers(l.strangers); err != nil {
		return nil, err
	}
	var tail []byte
	for _, constant := range l.constants {
		start := len(tail)
		if tail, err = escape(append(tail, constant...), start); err != nil {
			return nil, fault.Errorf(fault.Settings, "sink.scope: %w", err)
		}
		tail = append(tail, '\t')
	}
	columns := b.Columns()
	spellers := make([]speller, len(columns))
	for i, values := range columns {
		spellers[i] = spellerFor(values, database.Postgres)
	}
	for row := range int(b.NumRows()) {
		for i, values := range columns {
			if isNull(values, row) {
				chunk = append(chunk, '\\', 'N', '\t')
				continue
			}
			start := len(chunk)
			if chunk, err = spellers[i](chunk, row); err == nil {
				chunk, err = escape(chunk, start)
			}
			if err != nil {
				return nil, t.misfitBecause(l.Written[i], err)
			}
			chunk = append(chunk, '\t')
		}
		chunk = append(chunk, tail...)
		if chunk[len(chunk)-1] = '\n'; len(chunk) >= copyChunkBytes {
			if _, err := w.Write(chunk); err != nil {
				return nil, err
			}
			chunk = chunk[:0]
		}
	}
	return chunk, nil
}

// isNull also knows the null type, whose arrays have no bitmap to say so.
func isNull(values arrow.Array, row int) bool {
	return values.IsNull(row) || values.NullN() == values.Len()
}

var copyEscapes = [256]byte{0: '0', '\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// escape escapes the field that starts at start.
func escape(chunk []byte, start int) ([]byte, error) {
	first := slices.IndexFunc(chunk[start:], func(c byte) bool { return copyEscapes[c] != 0 })
	if first < 0 {
		return chunk, nil
	}
	rest := slices.Clone(chunk[start+first:])
	chunk = chunk[:start+first]
	for _, c := range rest {
		switch {
		case c == 0:
			return nil, errNUL
		case copyEscapes[c] != 0:
			chunk = append(chunk, '\\', copyEscapes[c])
		default:
			chunk = append(chunk, c)
		}
	}
	return chunk, nil
}
