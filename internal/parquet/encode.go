package parquet

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/parquet/column"
)

// encodedGroup is a row group that is ready for a file. Its offsets count from each chunk's start.
type encodedGroup struct {
	rows    int64
	pages   []*memory.Buffer
	columns []format.ColumnChunk
}

type encoder struct {
	column.Encoder
	parts []column.Part
}

// largestKept stops each core's encoder from keeping the memory of the largest chunk that it has met.
const largestKept = 6 << 20

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode encodes and compresses a row group's columns side by side, and frees its pieces.
func (w *writer) encode(g *rowGroup) (encodedGroup, error) {
	defer w.spill.drop(g)
	pieces, err := w.spill.load(g)
	if err != nil {
		return encodedGroup{}, err
	}
	buffers := w.segment.buffers
	group := encodedGroup{int64(g.rows), make([]*memory.Buffer, len(buffers)), make([]format.ColumnChunk, len(buffers))}
	err = each(len(buffers), workersFor(g.rows*len(buffers)/8), func(_, leaf int) error {
		e := encoders.Get().(*encoder)
		e.parts = resized(e.parts, len(pieces))
		size := 0
		for i, p := range pieces {
			e.parts[i] = p.part(leaf)
			size += len(e.parts[i].Bytes)
		}
		pages, meta, err := e.Encode(&buffers[leaf], e.parts)
		group.pages[leaf], group.columns[leaf].MetaData = batch.NewBuffer(len(pages)), meta
		copy(group.pages[leaf].Bytes(), pages)
		if clear(e.parts); meta.TotalUncompressedSize+int64(size) < largestKept {
			encoders.Put(e)
		}
		return err
	})
	return group, err
}
