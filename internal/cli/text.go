package cli

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/idemdata/idem/internal/text"
)

// escapeControls spells out the characters with which data could drive a terminal or
// reorder a line. Inside a JSON string, the escapes mean what they replace.
func escapeControls(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func indent(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+by)
}

// grouped writes 1000 as 1,000.
func grouped[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// count writes "1 row" or "1,000 rows".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// commandLine writes a call of this program as a shell must be given it.
func (a *app) commandLine(args ...string) string {
	words := append([]string{a.program}, args...)
	for i, word := range words {
		words[i] = text.ShellWord(word)
	}
	return strings.Join(words, " ")
}

// pathArgument spells a path so that a printed command does not take it for a flag.
func pathArgument(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}
