package postgres

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

const copyChunkBytes = 60 << 10

var errNUL = errors.New("PostgreSQL's text cannot hold the NUL character that a value has")

// Load streams the rows with COPY. The table must be new in this transaction.
func (*dialect) Load(tx *database.Tx, into database.Load, rows iter.Seq2[arrow.RecordBatch, error]) (err error) {
	data, feed := io.Pipe()
	copied := make(chan error)
	go func() {
		// FREEZE spares every later reader of the table from rewriting its pages.
		statement := database.Build("COPY %s FROM STDIN (FREEZE)", into.Table)
		err := tx.WithDriver(func(ctx context.Context, conn any) error {
			_, err := conn.(*session).Conn.Conn().PgConn().CopyFrom(ctx, data, statement.String())
			return err
		})
		_ = data.Close()
		copied <- err
	}()
	// Unless all the rows are written, the pipe ends with an error, which makes the server give the COPY up.
	ending := errors.New("the rows broke off")
	defer func() {
		_ = feed.CloseWithError(ending)
		if refusal := <-copied; refusal != nil && (err == nil || errors.Is(err, io.ErrClosedPipe)) {
			err = refusal
		}
	}()
	var chunk []byte
	for b, err := range rows {
		if err != nil {
			return err
		}
		if chunk, err = encode(into.Constants, b, chunk, feed); err != nil {
			return err
		}
	}
	_, err = feed.Write(chunk)
	if err == nil {
		ending = nil
	}
	return err
}

// encode appends a batch to chunk in COPY's text format, and writes out each chunk that is full.
func encode(constants []string, b arrow.RecordBatch, chunk []byte, w io.Writer) (_ []byte, err error) {
	if b.NumRows() == 0 {
		return chunk, nil
	}
	var tail []byte
	for _, constant := range constants {
		start := len(tail)
		if tail, err = escape(append(tail, constant...), start); err != nil {
			return nil, fault.Errorf(fault.Settings, "sink.scope: %w", err)
		}
		tail = append(tail, '\t')
	}
	fields := make([]database.Speller, b.NumCols())
	for i, values := range b.Columns() {
		fields[i] = copyField(values)
	}
	for row := range int(b.NumRows()) {
		for i, field := range fields {
			if chunk, err = field(chunk, row); err != nil {
				return nil, &database.Misfit{Column: i, Err: err}
			}
			chunk = append(chunk, '\t')
		}
		chunk = append(chunk, tail...)
		chunk[len(chunk)-1] = '\n'
		if len(chunk) >= copyChunkBytes {
			if _, err := w.Write(chunk); err != nil {
				return nil, err
			}
			chunk = chunk[:0]
		}
	}
	return chunk, nil
}

// copyField spells a column's values for COPY. It looks at each of them for nulls
// and for characters to escape only if the column may have any.
func copyField(values arrow.Array) database.Speller {
	spell := database.SpellerFor(values, time.Microsecond)
	if bare := spell; !isPlain(values) {
		spell = func(to []byte, row int) ([]byte, error) {
			spelt, err := bare(to, row)
			if err != nil {
				return nil, err
			}
			return escape(spelt, len(to))
		}
	}
	if values.NullN() == 0 {
		return spell
	}
	valid, offset := values.NullBitmapBytes(), values.Data().Offset()
	return func(to []byte, row int) ([]byte, error) {
		if len(valid) == 0 || bitutil.BitIsNotSet(valid, offset+row) { // the null type has no bitmap
			return append(to, '\\', 'N'), nil
		}
		return spell(to, row)
	}
}

// isPlain reports whether no value of a column is spelt with a character that COPY escapes.
func isPlain(values arrow.Array) bool {
	switch a := values.(type) {
	case *array.Int64, *array.Float64, *array.Boolean, *array.Decimal128, *array.Date32, *array.Timestamp:
		return true
	case *array.String:
		text := a.ValueBytes()
		return !slices.ContainsFunc([]byte("\x00\\\t\n\r"), func(c byte) bool { return bytes.IndexByte(text, c) >= 0 })
	}
	return false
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
