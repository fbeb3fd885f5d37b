package database

import (
	"strings"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sqltoken"
	"github.com/idemdata/idem/internal/text"
)

var tokenSyntax = map[Dialect]sqltoken.Syntax{
	Postgres: {EscapeStrings: true, DollarQuotes: true, NestedComments: true},
	SQLite:   {BracketNames: true},
}

// Bind turns a user's query into a named subquery, with parameters for
// $run_date, $period_start and $period_end outside quotes and comments.
func (d Dialect) Bind(query string, p period.Period) (SQL, error) {
	var bound SQL
	ended := false
	for _, token := range tokenSyntax[d].Split(query) {
		switch {
		case token.Kind == sqltoken.Space:
			bound = append(bound, Raw(token.Text)...)
		case token.Kind == sqltoken.Comment:
			bound = append(bound, Raw(" ")...)
		case token.Is(";"):
			ended = true
		case ended:
			return nil, fault.Errorf(fault.Settings, "the query goes on after its semicolon: give one SELECT")
		case token.Kind == sqltoken.Parameter:
			value, err := d.variable(token.Text, p)
			if err != nil {
				return nil, err
			}
			bound = append(bound, value...)
		default:
			bound = append(bound, Raw(token.Text)...)
		}
	}
	return Build("(%s) AS query", bound), nil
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
		return nil, fault.Errorf(fault.Settings, "the query uses %q, which idem does not set: use $run_date, $period_start or $period_end", text.Shorten(name, 40))
	}
	if d == Postgres {
		return Build("(%s::timestamptz)", Value(at.UTC().Format(InstantLayout))), nil
	}
	// SQLite compares text, and a bare day sorts before every spelling of its midnight.
	return Value(strings.TrimSuffix(clockReached(at).Format(time.DateTime), " 00:00:00")), nil
}
