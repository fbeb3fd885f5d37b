package duck

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

type decimal = decimal128.Num

func narrow[T int16 | int32 | int64](out []T, in []decimal) {
	for i, v := range in {
		out[i] = T(v.LowBits())
	}
}

// halfScale is the ratio between a 16-bit float and the 32-bit float with the
// same exponent bits. Converting by it keeps subnormal values, which Arrow's own functions lose.
const halfScale = 0x1p112

func halfToFloat(half uint16) float32 {
	sign, rest := uint32(half&0x8000)<<16, uint32(half&0x7fff)<<13
	if half&0x7c00 == 0x7c00 { // infinite or not a number
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	return math.Float32frombits(sign|rest) * halfScale
}

// floatToHalf undoes halfToFloat.
func floatToHalf(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&0x7f800000 != 0x7f800000 {
		bits = math.Float32bits(f / halfScale)
	}
	return uint16(bits>>16)&0x8000 | uint16(bits>>13)&0x7fff
}
