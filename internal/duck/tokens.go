package duck

import (
	"regexp"
	"strings"
)

// token is a word, parameter, quoted text or sign of SQL. DuckDB does the
// parsing: tokens serve the few edits that come before it.
type token struct {
	text  string
	start int
	depth int // of brackets; a bracket itself lies outside its pair
}

func (t token) end() int { return t.start + len(t.text) }

func (t token) is(words ...string) bool {
	for _, word := range words {
		if strings.EqualFold(t.text, word) {
			return true
		}
	}
	return false
}

var (
	// Quotes that are never closed run to the end, for DuckDB to complain of.
	tokenSyntax = regexp.MustCompile(`(?s)^(?:[eE]'(?:[^'\\]|\\.|'')*'?|'[^']*'?|"[^"]*"?|\$[\pL\pN_]+|[\pL\pN_][\pL\pN_$]*|.)`)
	spaceSyntax = regexp.MustCompile(`^(?:[\s\pZ\x{FEFF}]+|--[^\r\n]*)`)
	dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\pN_]*)?\$`)
)

func tokenize(text string) []token {
	var tokens []token
	for at, depth := 0, 0; at < len(text); {
		rest := text[at:]
		if skipped := max(len(spaceSyntax.FindString(rest)), commentLength(rest)); skipped > 0 {
			at += skipped
			continue
		}
		t := token{tokenSyntax.FindString(rest), at, depth}
		if tag := dollarQuote.FindString(rest); tag != "" {
			_, after, _ := strings.Cut(rest[len(tag):], tag)
			t.text = rest[:len(rest)-len(after)]
		}
		switch t.text {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
			t.depth = depth
		}
		tokens, at = append(tokens, t), t.end()
	}
	return tokens
}

// commentLength measures the block comment that text starts with, if it is a whole one. They nest.
func commentLength(text string) int {
	if !strings.HasPrefix(text, "/*") {
		return 0
	}
	for at, depth := 0, 0; at+1 < len(text); at++ {
		switch text[at : at+2] {
		case "/*":
			depth++
			at++
		case "*/":
			if depth--; depth == 0 {
				return at + 2
			}
			at++
		}
	}
	return 0
}

// listPivotValues gives a made-up list of values to each PIVOT column that has
// none. DuckDB shows no parse tree for a query whose columns depend on the data.
func listPivotValues(text string) string {
	tokens := tokenize(text + "\n;")
	needsList := map[int]bool{}
	for i, pivot := range tokens {
		if !pivot.is("pivot", "pivot_wider") {
			continue
		}
		inColumns, listed, joins := false, false, 0
		for _, t := range tokens[i+1:] {
			if t.depth > pivot.depth {
				continue
			}
			last := t.depth < pivot.depth || t.is(";", "group", "order", "limit", "offset", "union", "except", "intersect", "where") ||
				t.is("using") && joins == 0
			if inColumns && !listed && (last || t.is(",")) {
				needsList[t.start] = true
			}
			if last {
				break
			}
			switch {
			case t.is("join"):
				joins++
			case t.is("on", "using") && joins > 0:
				joins--
			case t.is("on"):
				inColumns = true
			case t.is("in", ","):
				listed = t.is("in")
			}
		}
	}
	var edited strings.Builder
	for at, b := range []byte(text + "\n;") {
		if needsList[at] {
			edited.WriteString(" IN (0) ")
		}
		edited.WriteByte(b)
	}
	return edited.String()
}
