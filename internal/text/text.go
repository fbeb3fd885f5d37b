// Package text prepares text of any length and content for a message.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Shorten keeps at most the first limit bytes of s, and adds "…", which is three
// more, if it left any out. It does not split a character.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// ShortenRunes is Shorten with a limit in characters.
func ShortenRunes(s string, limit int) string {
	count := 0
	for at := range s {
		if count == limit {
			return s[:at] + "…"
		}
		count++
	}
	return s
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// ShellWord writes a word as a shell must be given it.
func ShellWord(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Printable spells out the characters that could disturb a terminal.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '\t':
			b.WriteByte(' ')
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
	}
	return b.String()
}
