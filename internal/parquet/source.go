package parquet

import (
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// Open reads any Parquet file as a source. The name is for messages. Closing
// the stream does not close the file.
func Open(name string, file io.ReaderAt, size int64) (raw.Stream, error) {
	r, err := openFile(name, file, size, asSource)
	if err != nil {
		return nil, err
	}
	s := &stream{file: r, size: size, rows: r.left, names: distinctNames(r.fields)}
	for i := range r.fields {
		s.all = append(s.all, i)
	}
	return s, nil
}

type stream struct {
	file  *fileReader
	names []string
	all   []int // the index of every field

	size, rows         int64
	doneSize, doneRows int64
	started            bool
}

func (s *stream) Guesses() map[string]string { return nil }

func (s *stream) Close() error {
	s.file.close()
	return nil
}

// Next does the decoding itself, because a column's pages can only be read in order.
func (s *stream) Next() (raw.Piece, error) {
	values, rows, err := s.read()
	if err != nil {
		return nil, err
	}
	first, before := s.doneRows+1, s.doneSize
	s.started, s.doneSize = true, s.size
	s.doneRows += int64(rows)
	if s.doneRows < s.rows {
		s.doneSize = int64(float64(s.size) * float64(s.doneRows) / float64(s.rows))
	}
	chunk := &raw.Chunk{
		File:  s.file.name,
		Rows:  rows,
		Line:  func(row int) int64 { return first + int64(row) },
		Bytes: s.doneSize - before,
	}
	for i, field := range s.file.fields {
		column := raw.Column{Name: s.names[i], Kind: raw.Typed, Values: values[i], Meaning: meaningOf(field)}
		if c := s.file.conversions[i]; c.instant || c.int96 && s.file.spark.wrote {
			column.Stated = schema.TimestampTZ
		} else if c.hasInt96() {
			column.Stated = schema.Timestamp
		}
		if s.file.spark.julian && hasOldDates(values[i]) {
			chunk.Warn(fmt.Sprintf(julianWarning, column.Name))
		}
		chunk.Columns = append(chunk.Columns, column)
	}
	return func() (*raw.Chunk, error) { return chunk, nil }, nil
}

func (s *stream) read() (values []arrow.Array, rows int, err error) {
	if s.rows > 0 || s.started {
		return s.file.next(s.all)
	}
	for _, field := range s.file.fields {
		values = append(values, array.MakeArrayOfNull(memory.DefaultAllocator, field.Type, 0))
	}
	return values, 0, nil
}

// distinctNames numbers the names that are empty, or that fold like an earlier one.
func distinctNames(fields []arrow.Field) []string {
	owner := make(map[string]int, len(fields))
	for i := len(fields) - 1; i >= 0; i-- {
		owner[schema.Fold(fields[i].Name)] = i
	}
	names := make([]string, len(fields))
	for i, field := range fields {
		base := field.Name
		if schema.Fold(base) == "" {
			base = fmt.Sprintf("column_%d", i+1)
		}
		name := base
		for n := 2; ; n++ {
			if holder, taken := owner[schema.Fold(name)]; !taken || holder == i {
				break
			}
			name = fmt.Sprintf("%s_%d", base, n)
		}
		owner[schema.Fold(name)], names[i] = i, name
	}
	return names
}
