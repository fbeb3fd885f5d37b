package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"os"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/parquet/column"
)

// piece is the rows that one segment gave to one row group. It starts with
// 32-bit numbers: its rows, its size, and the bounds of its parts, one part for each leaf.
type piece []byte

func (p piece) number(i int) int { return int(binary.LittleEndian.Uint32(p[i*4:])) }
func (p piece) size() int        { return p.number(1) }

func (p piece) part(leaf int) column.Part {
	return column.Part{Rows: p.number(0), Bytes: p[p.number(2+leaf):p.number(3+leaf)]}
}

// rowGroup is a row group whose rows are not yet encoded.
type rowGroup struct {
	rows, weight int
	// Its pieces are those in the spill file, and then those held in memory.
	spilled   []extent
	held      []*memory.Buffer
	heldBytes int
	// fresh counts its rows in the segment, where it has the given index.
	fresh int
	index int32
}

// extent is a run of pieces in the spill file.
type extent struct {
	offset int64
	size   int
}

// extentBytes keeps the buffers that extents are read into small enough to be reused.
const extentBytes = 4 << 20

// spill keeps pieces: in memory, or in a temporary file that has no name, so that not even a kill leaves it behind.
type spill struct {
	held atomic.Int64
	file *os.File
	out  *bufio.Writer
	size int64
}

// newPiece adds a piece to a row group. Its parts have the given sizes, and are still to be filled.
func (s *spill) newPiece(g *rowGroup, rows int, sizes []int) piece {
	start := 4 * (3 + len(sizes))
	total := start
	for _, size := range sizes {
		total += size
	}
	buffer := s.hold(g, total)
	header := buffer.Bytes()[:0]
	for _, n := range []int{rows, total, start} {
		header = binary.LittleEndian.AppendUint32(header, uint32(n))
	}
	for _, size := range sizes {
		start += size
		header = binary.LittleEndian.AppendUint32(header, uint32(start))
	}
	return buffer.Bytes()
}

// moveOut moves pieces to the file. It leaves up to spare bytes of those that will be written soonest.
func (s *spill) moveOut(partitions []*partition, spare int) error {
	if s.file == nil {
		file, err := os.CreateTemp("", "idem-rows-")
		if err != nil {
			return spillFailure(err)
		}
		s.file, s.out = file, bufio.NewWriterSize(file, 256<<10)
		if err := os.Remove(file.Name()); err != nil {
			return spillFailure(err)
		}
	}
	busiest := slices.MaxFunc(partitions, func(a, b *partition) int { return cmp.Compare(a.groups[0].heldBytes, b.groups[0].heldBytes) })
	for _, p := range partitions {
		for _, g := range p.groups {
			if p == busiest && p.streams && g.heldBytes <= spare {
				continue
			}
			for i, buffer := range g.held {
				if i == 0 || g.spilled[len(g.spilled)-1].size+buffer.Len() > extentBytes {
					g.spilled = append(g.spilled, extent{offset: s.size})
				}
				_, _ = s.out.Write(buffer.Bytes()) // Flush reports the error
				g.spilled[len(g.spilled)-1].size += buffer.Len()
				s.size += int64(buffer.Len())
			}
			s.drop(g)
		}
	}
	if err := s.out.Flush(); err != nil {
		return spillFailure(err)
	}
	return nil
}

// load returns a row group's pieces in order. They are valid until drop.
func (s *spill) load(g *rowGroup) ([]piece, error) {
	var pieces []piece
	held := g.held
	for _, run := range g.spilled {
		buffer := s.hold(g, run.size)
		if _, err := s.file.ReadAt(buffer.Bytes(), run.offset); err != nil {
			return nil, spillFailure(err)
		}
		for rest := piece(buffer.Bytes()); len(rest) > 0; rest = rest[rest.size():] {
			pieces = append(pieces, rest)
		}
	}
	for _, buffer := range held {
		pieces = append(pieces, buffer.Bytes())
	}
	return pieces, nil
}

func (s *spill) hold(g *rowGroup, size int) *memory.Buffer {
	buffer := batch.NewBuffer(size)
	g.held = append(g.held, buffer)
	g.heldBytes += cap(buffer.Buf())
	s.held.Add(int64(cap(buffer.Buf())))
	return buffer
}

// drop frees the memory of a row group's pieces.
func (s *spill) drop(g *rowGroup) {
	for _, buffer := range g.held {
		buffer.Release()
	}
	s.held.Add(-int64(g.heldBytes))
	g.held, g.heldBytes = nil, 0
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}

func spillFailure(err error) error {
	return fault.Errorf(fault.Storage, "keeping rows in a temporary file: %w; set TMPDIR to a folder with room", err)
}
