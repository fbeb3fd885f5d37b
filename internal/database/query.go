package database

import (
	"regexp"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
)

const (
	word        = `[\pL_][\pL\d_$]*`
	plainTokens = `'[^']*'|"[^"]*"|--[^\n]*|/\*|` + word + `|\$\w+|(?s:.)`
)

var (
	tokenSyntax = map[Dialect]*regexp.Regexp{
		Postgres: regexp.MustCompile(`^(?:[eE]'(?s:[^'\\]|\\.|'')*'|\$(?:[\pL_][\pL\d_]*)?\$|` + plainTokens + `)`),
		SQLite:   regexp.MustCompile("^(?:`[^`]*`|\\[[^\\]]*\\]|" + plainTokens + `)`),
	}
	commentMark = regexp.MustCompile(`/\*|\*/`)
)

// Bind turns a user's query into a named subquery, with parameters for
// $run_date, $period_start and $period_end outside quotes and comments.
func (d Dialect) Bind(query string, p period.Period) (SQL, error) {
	var bound SQL
	ended := false
	for rest := query; rest != ""; {
		token := d.nextToken(rest)
		rest = rest[len(token):]
		switch {
		case strings.TrimSpace(token) == "":
			bound = append(bound, Raw(token)...)
		case strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*"):
			bound = append(bound, Raw(" ")...)
		case token == ";":
			ended = true
		case ended:
			return nil, fault.Errorf(fault.Settings, "the query goes on after its semicolon: give one SELECT")
		case token[0] == '$' && !strings.HasSuffix(token, "$"):
			value, err := d.variable(token, p)
			if err != nil {
				return nil, err
			}
			bound = append(bound, value...)
		default:
			bound = append(bound, Raw(token)...)
		}
	}
	return Build("(%s) AS query", bound), nil
}

func (d Dialect) nextToken(text string) string {
	token := tokenSyntax[d].FindString(text)
	switch {
	case token == "/*":
		depth := 1
		for _, at := range commentMark.FindAllStringIndex(text[2:], -1) {
			if text[2+at[0]] == '*' {
				depth--
			} else if d == Postgres {
				depth++
			}
			if depth == 0 {
				return text[:2+at[1]]
			}
		}
		return "/" // never closed, which the database will say
	case len(token) > 1 && token[0] == '$' && token[len(token)-1] == '$':
		if end := strings.Index(text[len(token):], token); end >= 0 {
			return text[:end+2*len(token)]
		}
	}
	return token
}

func (d Dialect) variable(name string, p period.Period) (SQL, error) {
	at := p.Start
	switch name {
	case "$run_date":
		if d == SQLite {
			return Value(at.Format(time.DateOnly)), nil
		}
		return Build("(%s::date)", Value(at.Format(time.DateOnly))), nil
	case "$period_start":
	case "$period_end":
		at = p.End
	default:
		return nil, fault.Errorf(fault.Settings, "the query uses %q, which idem does not set: use $run_date, $period_start or $period_end", Cut(name, 40))
	}
	if d == Postgres {
		return Build("(%s::timestamptz)", Value(at.UTC().Format(InstantLayout))), nil
	}
	// SQLite compares text, and a bare day sorts before every spelling of its midnight.
	return Value(strings.TrimSuffix(clockReached(at).Format(time.DateTime), " 00:00:00")), nil
}
