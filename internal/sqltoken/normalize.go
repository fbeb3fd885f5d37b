package sqltoken

import (
	"regexp"
	"strings"
)

var (
	// Quoted text, or a run of space and comments.
	quoteOrGap = regexp.MustCompile(`'[^']*'|"[^"]*"|(?:\s|--[^\r\n]*|/\*[^*]*\*/)+`)
	// Escape strings, dollar quotes and comments that hold a star, which quoteOrGap could misjudge.
	subtle = regexp.MustCompile(`\b[eE]'|\$\w*\$|/\*[^*]*\*[^/]`)
)

// Normalize drops the comments and the spacing that cannot change a query's meaning.
// Ledgers store digests of the result, so it must never change for any text. That
// is why it has patterns of its own, and does not follow a Syntax.
func Normalize(sql string) string {
	if !subtle.MatchString(sql) {
		sql = quoteOrGap.ReplaceAllStringFunc(sql, func(token string) string {
			if token[0] == '\'' || token[0] == '"' {
				return token
			}
			return " "
		})
	}
	return strings.TrimSpace(sql)
}
