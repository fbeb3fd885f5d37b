package decimal

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

func expect(t *testing.T, unscaled *big.Int, scale int32, want string) {
	t.Helper()
	if got := Format(unscaled, scale); got != want {
		t.Errorf("Format(%v, %d) = %s, want %s", unscaled, scale, got, want)
	}
	if unscaled.BitLen() > 127 {
		return
	}
	if got := string(Append([]byte("-0,"), decimal128.FromBigInt(unscaled), scale)); got != "-0,"+want {
		t.Errorf("Append(%v, %d) = %s, want -0,%s", unscaled, scale, got, want)
	}
}

// Published folders have these spellings in their names.
func TestSpellings(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for _, c := range []struct {
		unscaled string
		scale    int32
		want     string
	}{
		{"0", 0, "0"},
		{"0", 2, "0.00"},
		{"0", -2, "0"},
		{"-12", -2, "-1200"},
		{"-5", 2, "-0.05"},
		{"50", 2, "0.50"},
		{"1200", 2, "12.00"},
		{"1", 10, "0.0000000001"},
		{"9223372036854775808", 1, "922337203685477580.8"},
		{"-9223372036854775808", 1, "-922337203685477580.8"},
		{"-9223372036854775809", 1, "-922337203685477580.9"},
		{"18446744073709551615", 0, "18446744073709551615"},
		{"-" + nines, 38, "-0." + nines},
		{nines + nines, 38, nines + "." + nines},
	} {
		unscaled, _ := new(big.Int).SetString(c.unscaled, 10)
		expect(t, unscaled, c.scale, c.want)
	}
}

func TestAgreesWithExactFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		unscaled := decimal128.New(random.Int64()>>1, random.Uint64()).BigInt()
		unscaled.Rsh(unscaled, random.UintN(127))
		if random.IntN(2) == 0 {
			unscaled.Neg(unscaled)
		}
		scale := random.IntN(39)
		exact := new(big.Rat).SetFrac(unscaled, decimal128.GetScaleMultiplier(scale).BigInt())
		expect(t, unscaled, int32(scale), exact.FloatString(scale))
	}
}
