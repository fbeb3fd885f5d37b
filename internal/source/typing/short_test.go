package typing

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestShortFloatAgreesWithPlainFloat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = "00112345678999...,--e/: "
	accepted := 0
	for range 500_000 {
		data := make([]byte, 20)
		for i := range data {
			data[i] = alphabet[random.IntN(len(alphabet))]
		}
		end, point := random.Int32N(11), ".,\x00"[random.IntN(3)]
		if got, ok := shortFloat(data, 0, end, point); ok {
			accepted++
			if want, ok := plainFloat(string(data[:end]), point); !ok || math.Float64bits(got) != math.Float64bits(want) {
				t.Fatalf("%q gives %v, want %v, %v", data[:end], got, want, ok)
			}
		}
	}
	if accepted < 50_000 {
		t.Errorf("only %d values took the short way", accepted)
	}
}
