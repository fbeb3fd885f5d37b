package database

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestRowsSortAndDecode(t *testing.T) {
	var previous Row
	for _, value := range []any{
		nil, int64(math.MinInt64), int64(-1), int64(0), int64(256), math.Inf(-1), -1.5, math.Copysign(0, -1), 0.0, 2.5,
		"", "\x00", "\x00\x00\xff", "a", "a\x00b", "ab", []byte{}, []byte{0xff, 0},
	} {
		var row Row
		if err := errors.Join(row.Scan(value), row.Scan(int64(7))); err != nil {
			t.Fatal(err)
		}
		if bytes.Compare(previous, row) >= 0 {
			t.Errorf("%q sorts too early", value)
		}
		previous = slices.Clone(row)
		cell, rest := row.Next()
		got := []any{nil, cell.Int, cell.Real, string(cell.Data), append([]byte{}, cell.Data...)}[cell.Class]
		if last, _ := rest.Next(); fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", value) || last.Int != 7 || !bytes.Equal(row, previous) {
			t.Errorf("%#v comes back as %#v, followed by %d", value, got, last.Int)
		}
	}
}
