package sqltoken

import (
	"strings"
	"testing"
)

func TestEachSyntaxHasItsOwnQuotesAndComments(t *testing.T) {
	extended := Syntax{EscapeStrings: true, DollarQuotes: true, NestedComments: true, ReturnEndsComment: true}
	brackets := Syntax{BracketNames: true}
	for _, c := range []struct{ text, extended, brackets string }{
		{`a$b 'c;' "d;" $e`, `a$b|'c;'|"d;"|$e`, `a$b|'c;'|"d;"|$e`},
		{`E'\'' x`, `E'\''|x`, `E|'\'|' x`},
		{"$q$ ; $q$", "$q$ ; $q$", "$q|$|;|$q|$"},
		{"[a b] `c d`", "[|a|b|]|`|c|d|`", "[a b]|`c d`"},
		{"/* /* */ a */ b", "b", "a|*|/|b"},
		{"/* /*/ a", "/|*|/|*|/|a", "a"},
		{"-- a\rb\nc", "b|c", "c"},
	} {
		for syntax, want := range map[Syntax]string{extended: c.extended, brackets: c.brackets} {
			var got []string
			for _, token := range syntax.Significant(c.text) {
				got = append(got, c.text[token.Start:token.End()])
			}
			if strings.Join(got, "|") != want {
				t.Errorf("%+v splits %q into %q, want %q", syntax, c.text, got, want)
			}
		}
	}
}
