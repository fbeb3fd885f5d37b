//go:build !amd64

package csv

func classify(out []classes, text []byte, delimiter, quote byte) (ascii bool) {
	return classifyPortable(out, text, delimiter, quote)
}
