package definition

import (
	"regexp"
	"strings"
)

var (
	// Quoted text, or a run of space and comments.
	sqlToken = regexp.MustCompile(`'[^']*'|"[^"]*"|(?:\s|--[^\r\n]*|/\*[^*]*\*/)+`)
	// Escape strings, dollar quotes and comments that hold a star, which sqlToken could misjudge.
	sqlSubtle = regexp.MustCompile(`\b[eE]'|\$\w*\$|/\*[^*]*\*[^/]`)
)

// plainSQL drops the comments and the spacing that cannot change a query's meaning.
func plainSQL(sql string) string {
	if !sqlSubtle.MatchString(sql) {
		sql = sqlToken.ReplaceAllStringFunc(sql, func(token string) string {
			if token[0] == '\'' || token[0] == '"' {
				return token
			}
			return " "
		})
	}
	return strings.TrimSpace(sql)
}
