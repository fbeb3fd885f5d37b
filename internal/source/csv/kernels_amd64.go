package csv

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Each function here does what its portable namesake does.

var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT

func classify(out []classes, text []byte, delimiter, quote byte) (ascii bool) {
	if !useAVX2 || len(out) == 0 {
		return classifyPortable(out, text, delimiter, quote)
	}
	_ = text[len(out)*blockBytes-1]
	return classifyAVX2(&out[0], &text[0], len(out), delimiter, quote)
}

// bitBounds lists, for each byte, the places after its set bits.
var bitBounds = func() (table [256][8]uint32) {
	for b := range table {
		listBoundsPortable(table[b][:], []blockBits{{separators: uint64(b)}})
	}
	return table
}()

// listBounds needs slack after bounds.
func listBounds(bounds []uint32, blocks []blockBits) {
	if !useAVX2 || len(blocks) == 0 {
		listBoundsPortable(bounds, blocks)
		return
	}
	listBoundsAVX2(&bounds[:len(bounds)+8][0], &blocks[0], len(blocks), &bitBounds)
}

func locate(starts *[tileRows]uint32, offsets []int32, bounds, rows []uint32) (valid uint64, lengths uint32) {
	if !useAVX2 || len(rows) < tileRows {
		return locatePortable(starts, offsets, bounds, rows)
	}
	return locateAVX2(starts, (*[tileRows + 1]int32)(offsets), &bounds[0], (*[tileRows]uint32)(rows))
}

func copyFields(values []byte, offsets []int32, text []byte, starts *[tileRows]uint32, lengths uint32) {
	if !useAVX2 || len(offsets) <= tileRows || lengths == 0 {
		copyPortable(values, offsets, text, starts, lengths)
		return
	}
	copyAVX2(unsafe.SliceData(values), (*[tileRows + 1]int32)(offsets), unsafe.SliceData(text), starts, lengths)
}

//go:noescape
func classifyAVX2(out *classes, text *byte, blocks int, delimiter, quote byte) (ascii bool)

//go:noescape
func listBoundsAVX2(bounds *uint32, blocks *blockBits, count int, table *[256][8]uint32)

//go:noescape
func locateAVX2(starts *[tileRows]uint32, offsets *[tileRows + 1]int32, bounds *uint32, rows *[tileRows]uint32) (valid uint64, lengths uint32)

//go:noescape
func copyAVX2(values *byte, offsets *[tileRows + 1]int32, text *byte, starts *[tileRows]uint32, lengths uint32)
