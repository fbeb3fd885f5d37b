package typing

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/idemdata/idem/internal/iso8601"
	"github.com/idemdata/idem/internal/schema"
)

// Whatever type is inferred, each value must come out as the same rational number.
func TestNumbersSurvive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = "00123456789"[random.IntN(11)]
		}
		return string(b)
	}
	seen := map[schema.Type]bool{}
	for range 1500 {
		whole, fraction, exponent := 1+random.IntN(21), max(random.IntN(30)-10, 0), random.IntN(6) == 0
		values := make([]string, 6)
		for i := range values {
			values[i] = pick(random.IntN(3) == 0, "-", "") + strconv.Itoa(1+random.IntN(9)) + digits(random.IntN(whole))
			if fraction > 0 {
				values[i] += "." + digits(1+random.IntN(fraction))
			}
			if exponent {
				values[i] += "e-" + strconv.Itoa(random.IntN(12))
			}
		}
		out := readAll(t, of(untyped("v", values...)).open, nil, Options{})
		if out.err != nil {
			t.Fatal(values, out.err)
		}
		seen[out.columns[0].Type[:3]] = true
		for i, value := range values {
			want, _ := new(big.Rat).SetString(value)
			if got, ok := new(big.Rat).SetString(out.values["v"][i]); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%s became the %s %s", value, out.columns[0].Type, out.values["v"][i])
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("only %v were tried", seen)
	}
}

func TestPrintedFloatsAreReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var n number
	for range 20_000 {
		want := math.Float64frombits(random.Uint64())
		if math.IsNaN(want) || math.IsInf(want, 0) {
			continue
		}
		s := strconv.FormatFloat(want, 'e', -1, 64)
		if !n.scan(s, '.') {
			t.Fatalf("%s is not a number", s)
		}
		if got, survives := n.float(); got != want || !survives {
			t.Fatalf("%s became %v, %v", s, got, survives)
		}
	}
}

// The quick readers must agree with the thorough ones, and a recorded pattern must read its value.
func FuzzValue(f *testing.F) {
	for _, s := range []string{"-12345678901", "1,234.5", "0.5e-3", "2024-03-01T10:00:00.5+05:30", "Fri, 1st Mar 2024 1:00 PM", "25/03/24", "20240301T100000Z"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		var n number
		isNumber := n.scan(s, '.') && !n.loose
		if quick, ok := plainFloat(s, '.'); ok {
			if want, survives := n.float(); !isNumber || !survives || quick != want {
				t.Errorf("%q is %v quickly, and %v", s, quick, want)
			}
		}
		column := textsOf(untyped("v", s, "123456789"), nil)
		defer column.release()
		quick, thorough, out := conversion{target: &target{point: '.'}}, conversion{target: &target{point: '.'}}, make([]int64, 2)
		if quick.ints(column, out); s != "" && (out[0] != thorough.slowInt(0, column) || len(quick.mismatches) != len(thorough.mismatches)) {
			t.Errorf("%q is %d quickly", s, out[0])
		}
		var date dateScanner
		var iso iso8601.DateTime
		isDate := date.scan(s)
		if rest, ok := iso.Scan(s); ok && (rest == "" || scanZone(&iso, rest)) &&
			(!isDate || iso != date.DateTime || !isoPattern.Match(date.pattern())) {
			t.Errorf("%q is %+v quickly, and %+v as %s", s, iso, date.DateTime, date.pattern())
		}
		for o := dayFirst; o < noOrder && isDate; o++ {
			if want, ok := date.in(o); ok {
				l, err := compileFormat(directives[o].Replace(string(date.pattern())))
				if got, ok := l.parse(s); err != nil || !ok || got != want {
					t.Errorf("%q is %+v, but %+v by %q: %v", s, want, got, l, err)
				}
			}
		}
	})
}
