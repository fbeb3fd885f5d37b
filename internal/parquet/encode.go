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

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// largeChunk is the size from which a chunk takes one of the writer's own few
// encoders. From the pool, each core would come to keep that much memory.
const largeChunk = 4 << 20

func (w *writer) borrowEncoder(size int) (e *encoder, giveBack func()) {
	if size < largeChunk {
		e = encoders.Get().(*encoder)
		return e, func() { encoders.Put(e) }
	}
	select {
	case e = <-w.largeEncoders:
	default:
		e = new(encoder)
	}
	return e, func() {
		select {
		case w.largeEncoders <- e:
		default:
		}
	}
}

// encode encodes and compresses a row group's columns side by side, and frees its fragments.
func (w *writer) encode(g *rowGroup, leaves []column.Dictionary) (encodedGroup, error) {
	defer w.spill.drop(g)
	fragments, err := w.spill.load(g)
	if err != nil {
		return encodedGroup{}, err
	}
	group := encodedGroup{int64(g.rows), make([]*memory.Buffer, len(leaves)), make([]format.ColumnChunk, len(leaves))}
	err = inParallel(len(leaves), workersFor(g.rows*len(leaves)/8), func(_, leaf int) error {
		size := 0
		for _, p := range fragments {
			size += len(p.part(leaf).Bytes)
		}
		e, giveBack := w.borrowEncoder(size)
		e.parts = resized(e.parts, len(fragments))
		for i, p := range fragments {
			e.parts[i] = p.part(leaf)
		}
		pages, meta, err := e.Encode(leaves[leaf], e.parts)
		group.pages[leaf], group.columns[leaf].MetaData = batch.NewBuffer(len(pages)), meta
		copy(group.pages[leaf].Bytes(), pages)
		clear(e.parts)
		giveBack()
		return err
	})
	return group, err
}
