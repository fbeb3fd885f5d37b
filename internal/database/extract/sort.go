package extract

import (
	"bufio"
	"bytes"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
)

// runBytes is how much of an extract is sorted in memory at once.
var runBytes = 32 << 20

// sorter orders any number of rows in bounded memory. What does not fit goes to
// one scratch file, as sorted runs.
type sorter struct {
	data  []byte
	rows  []span
	spill *os.File
	// ends holds the offset in spill at which each run ends.
	ends []int64
}

type span struct{ from, to int }

func (s *sorter) add(row []byte) error {
	s.rows = append(s.rows, span{len(s.data), len(s.data) + len(row)})
	s.data = append(s.data, row...)
	const spanBytes = 16
	if len(s.data)+spanBytes*len(s.rows) < runBytes {
		return nil
	}
	return s.spillRun()
}

func (s *sorter) writeRun(w *bufio.Writer) {
	slices.SortFunc(s.rows, func(a, b span) int { return bytes.Compare(s.data[a.from:a.to], s.data[b.from:b.to]) })
	for _, row := range s.rows {
		writeRecord(w, s.data[row.from:row.to])
	}
	s.data, s.rows = s.data[:0], s.rows[:0]
}

func (s *sorter) spillRun() (err error) {
	if s.spill == nil {
		if s.spill, err = Scratch(); err != nil {
			return err
		}
	}
	w := bufio.NewWriterSize(s.spill, bufferBytes)
	s.writeRun(w)
	if err := w.Flush(); err != nil {
		return err
	}
	end, err := s.spill.Seek(0, io.SeekCurrent)
	s.ends = append(s.ends, end)
	return err
}

// writeAll writes every row in order. Errors of w show when it is flushed.
func (s *sorter) writeAll(ctx context.Context, w *bufio.Writer) error {
	if s.spill == nil {
		s.writeRun(w)
		return nil
	}
	if err := s.spillRun(); err != nil {
		return err
	}
	// Each run starts on an empty row, which sorts first and is not written.
	var open runs
	var start int64
	for _, end := range s.ends {
		open = append(open, &run{rest: bufio.NewReaderSize(io.NewSectionReader(s.spill, start, end-start), bufferBytes)})
		start = end
	}
	for len(open) > 0 && ctx.Err() == nil {
		least := open[0]
		if len(least.row) > 0 {
			writeRecord(w, least.row)
		}
		var err error
		least.row, err = readRecord(least.rest, least.row[:0])
		switch {
		case err == nil:
			heap.Fix(&open, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		default:
			return err
		}
	}
	return ctx.Err()
}

func (s *sorter) close() {
	if s.spill != nil {
		_ = s.spill.Close()
	}
}

type run struct {
	row  []byte
	rest *bufio.Reader
}

// runs is a heap, ordered by each run's next row.
type runs []*run

func (r runs) Len() int           { return len(r) }
func (r runs) Less(i, j int) bool { return bytes.Compare(r[i].row, r[j].row) < 0 }
func (r runs) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(x any)        { *r = append(*r, x.(*run)) }

func (r *runs) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

func writeRecord(w *bufio.Writer, record []byte) {
	_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(record))))
	_, _ = w.Write(record)
}

// readRecord appends the next record to into.
func readRecord(r *bufio.Reader, into []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return into, err
	}
	from := len(into)
	into = slices.Grow(into, int(size))[:from+int(size)]
	_, err = io.ReadFull(r, into[from:])
	return into, err
}
