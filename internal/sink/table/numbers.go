package table

import (
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

func appendFloat(to []byte, f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(to, "Infinity"...)
	case math.IsInf(f, -1):
		return append(to, "-Infinity"...)
	case f != 0 && (math.Abs(f) < 1e-6 || math.Abs(f) >= 1e21):
		return strconv.AppendFloat(to, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(to, f, 'f', -1, bits)
}

// appendDecimal uses integers alone; Arrow's own spelling goes through a float.
func appendDecimal(to []byte, n decimal128.Num, scale int) []byte {
	if n.Sign() < 0 {
		to, n = append(to, '-'), n.Negate()
	}
	start := len(to)
	if n.HighBits() == 0 {
		to = strconv.AppendUint(to, n.LowBits(), 10)
	} else {
		to = n.BigInt().Append(to, 10)
	}
	if scale <= 0 {
		return append(to, slices.Repeat([]byte{'0'}, -scale)...)
	}
	for len(to)-start <= scale {
		to = slices.Insert(to, start, '0')
	}
	return slices.Insert(to, len(to)-scale, '.')
}
