package cli

import (
	"fmt"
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

func grouped[N int | int64](n N) string { return text.Grouped(n) }

func count[N int | int64](n N, noun string) string { return text.Count(n, noun) }

// commandLine writes a call of this program as a shell must be given it.
func (a *app) commandLine(args ...string) string { return text.Command(a.program, args...) }

func pathArgument(path string) string { return text.PathArgument(path) }
