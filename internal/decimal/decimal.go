// Package decimal writes decimal numbers as text, exactly and without an
// exponent. Arrow's ValueStr goes through a float, and drops trailing zeros.
//
// The text names partition folders and is stored in tables, so it must not change.
package decimal

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Format returns unscaled × 10^-scale, with scale digits after the point.
func Format(unscaled *big.Int, scale int32) string {
	return string(placePoint(unscaled.Append(nil, 10), 0, int(scale)))
}

// Append appends what Format returns. It allocates nothing for a number of up to 18 digits.
func Append(to []byte, unscaled decimal128.Num, scale int32) []byte {
	start := len(to)
	if low := int64(unscaled.LowBits()); decimal128.FromI64(low) == unscaled {
		to = strconv.AppendInt(to, low, 10)
	} else {
		to = unscaled.BigInt().Append(to, 10)
	}
	return placePoint(to, start, int(scale))
}

// placePoint scales the integer that is written at text[start:].
func placePoint(text []byte, start, scale int) []byte {
	if text[start] == '-' {
		start++
	}
	if scale <= 0 {
		if text[start] == '0' {
			return text
		}
		return append(text, slices.Repeat([]byte{'0'}, -scale)...)
	}
	for len(text)-start <= scale {
		text = slices.Insert(text, start, '0')
	}
	return slices.Insert(text, len(text)-scale, '.')
}
