package csv

import "golang.org/x/sys/cpu"

func classify(out []classes, text []byte, delimiter, quote byte) (ascii bool) {
	if !cpu.X86.HasAVX2 || len(out) == 0 {
		return classifyPortable(out, text, delimiter, quote)
	}
	_ = text[len(out)*blockBytes-1]
	return classifyAVX2(&out[0], &text[0], len(out), delimiter, quote)
}

//go:noescape
func classifyAVX2(out *classes, text *byte, blocks int, delimiter, quote byte) (ascii bool)
