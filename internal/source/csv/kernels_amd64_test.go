package csv

import "testing"

// TestWithoutAVX2 holds the portable code to the same tests as the assembly.
func TestWithoutAVX2(t *testing.T) {
	defer func(was bool) { useAVX2 = was }(useAVX2)
	useAVX2 = false
	t.Run("WrittenRowsReadBack", TestWrittenRowsReadBack)
	t.Run("PlainRowsReadBack", TestPlainRowsReadBack)
}
