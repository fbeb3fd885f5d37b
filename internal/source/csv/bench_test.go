package csv

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/idemdata/idem/pipeline"
)

// shapes write one row each of the kinds of file that the reader is tuned for.
var shapes = []struct {
	name string
	row  func(*rand.Rand) []string
}{
	{"wide", func(r *rand.Rand) (row []string) {
		for i := range 43 {
			row = append(row, letters(r, r.IntN(1+i%5*3)+i%2))
		}
		return row
	}},
	{"narrow", func(r *rand.Rand) []string {
		return []string{fmt.Sprint(r.IntN(1e7)), fmt.Sprint(r.IntN(100)), fmt.Sprintf("%.3f", r.Float64()*1000)}
	}},
	{"quoted", func(r *rand.Rand) (row []string) {
		for range 8 {
			inner := []string{" ", " ", " ", ", ", ", ", `""`, "\n"}[r.IntN(7)]
			row = append(row, `"`+letters(r, r.IntN(16))+inner+letters(r, r.IntN(16))+`"`)
		}
		return row
	}},
	{"accented", func(r *rand.Rand) (row []string) {
		for range 8 {
			row = append(row, letters(r, r.IntN(16))+[]string{"", "", "é", "東京"}[r.IntN(4)])
		}
		return row
	}},
}

func letters(r *rand.Rand, n int) string {
	word := make([]byte, n)
	for i := range word {
		word[i] = byte('a' + r.IntN(26))
	}
	return string(word)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRead measures the whole decoder, and as "cut" the part that runs in order.
func BenchmarkRead(b *testing.B) {
	for _, shape := range shapes {
		random := rand.New(rand.NewPCG(1, 2))
		var text bytes.Buffer
		text.WriteString(strings.Join(distinctNames(make([]string, len(shape.row(random)))), ",") + "\n")
		for text.Len() < 32<<20 {
			text.WriteString(strings.Join(shape.row(random), ",") + "\n")
		}
		b.Run(shape.name, func(b *testing.B) { benchmark(b, text.Bytes(), true) })
		b.Run(shape.name+"/cut", func(b *testing.B) { benchmark(b, text.Bytes(), false) })
	}
}

func benchmark(b *testing.B, text []byte, decode bool) {
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		s, err := open("in.csv", bytes.NewReader(text), pipeline.Source{})
		if err != nil {
			b.Fatal(err)
		}
		for !s.ended {
			p := pieces.Get().(*piece)
			if err := s.cut(p); err != nil {
				b.Fatal(err)
			}
			if !decode {
				p.recycle()
				continue
			}
			chunk, err := p.decode()
			if err != nil || len(chunk.Rejects) > 0 {
				b.Fatal(err, chunk)
			}
			chunk.Release()
		}
	}
	b.ReportMetric(float64(b.N*len(text))/1e6/(cpuTime(b)-start).Seconds(), "MB/cpu-s")
}
