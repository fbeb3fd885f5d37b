package transform

import (
	"bufio"
	"io"
	"math"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/duck"
)

// spoolMemory is how many bytes of rows a spool holds before it moves to disk.
const spoolMemory = 16 << 20

// spool keeps a stream for a query that reads it more than once.
type spool struct {
	schema  *arrow.Schema
	batches []arrow.RecordBatch
	file    *os.File
}

// fill keeps the needed columns of all of in.
func (s *spool) fill(in batch.Reader, needs func(column string) bool, tempFile func() (*os.File, error)) error {
	var kept []int
	var fields []arrow.Field
	for i, name := range duck.Names(in.Schema()) {
		if i == 0 || needs(name) { // count(*) reads the first
			kept, fields = append(kept, i), append(fields, in.Schema().Field(i))
		}
	}
	s.schema = arrow.NewSchema(fields, nil)
	var size uint64
	var buffer *bufio.Writer
	var writer *ipc.Writer
	for b, err := range batch.All(in) {
		if err != nil {
			return err
		}
		columns := make([]arrow.Array, len(kept))
		for i, column := range kept {
			columns[i] = b.Column(column)
			size += columns[i].Data().SizeInBytes()
		}
		narrow := array.NewRecordBatch(s.schema, columns, b.NumRows())
		s.batches = append(s.batches, narrow)
		if size <= spoolMemory {
			continue
		}
		if writer == nil {
			if s.file, err = tempFile(); err != nil {
				return err
			}
			buffer = bufio.NewWriterSize(s.file, 1<<18)
			writer = ipc.NewWriter(buffer, ipc.WithSchema(s.schema))
		}
		for _, b := range s.batches {
			if err := writer.Write(b); err != nil {
				return err
			}
		}
		s.release()
	}
	if writer == nil {
		return nil
	}
	if err := writer.Close(); err != nil {
		return err
	}
	return buffer.Flush()
}

func (s *spool) scan() (batch.Reader, error) {
	if s.file == nil {
		return batch.Of(s.schema, s.batches...), nil
	}
	r, err := ipc.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	return &spoolReader{s.schema, r}, nil
}

func (s *spool) release() {
	for _, b := range s.batches {
		b.Release()
	}
	s.batches = nil
}

func (s *spool) close() error {
	s.release()
	file := s.file
	if file == nil {
		return nil
	}
	s.file = nil
	return file.Close()
}

// spoolReader has nothing to close: its memory is the garbage collector's, and its file the spool's.
type spoolReader struct {
	schema *arrow.Schema
	stream *ipc.Reader
}

func (r *spoolReader) Schema() *arrow.Schema { return r.schema }
func (r *spoolReader) Close() error          { return nil }

func (r *spoolReader) Next() (arrow.RecordBatch, error) {
	b, err := r.stream.Read()
	if err != nil {
		return nil, err
	}
	b.Retain()
	return b, nil
}
