//go:build !amd64

package csv

func classify(out []classes, text []byte, delimiter, quote byte) (ascii bool) {
	return classifyPortable(out, text, delimiter, quote)
}

func listBounds(bounds []uint32, blocks []blockBits) { listBoundsPortable(bounds, blocks) }

func locate(starts *[tileRows]uint32, offsets []int32, bounds, rows []uint32) (valid uint64, lengths uint32) {
	return locatePortable(starts, offsets, bounds, rows)
}

func copyFields(values []byte, offsets []int32, text []byte, starts *[tileRows]uint32, lengths uint32) {
	copyPortable(values, offsets, text, starts, lengths)
}
