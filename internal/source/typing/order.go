package typing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

// separatorOf returns the mark between the numbers of a date whose order is open or settled, or 0.
func separatorOf(pattern string) byte {
	for _, second := range []string{"%2", "%m"} {
		if i := strings.Index(pattern, second); i >= 0 && i+2 < len(pattern) {
			return pattern[i+2]
		}
	}
	return 0
}

// settledFor returns the order that formats lay down for a pattern. That
// 03/04/2024 was March says nothing about 03.04.2024, which another program wrote.
func settledFor(formats []string, pattern string) order {
	for i, format := range formats {
		if o := orderOf(formats[i : i+1]); o != noOrder && separatorOf(format) == separatorOf(pattern) {
			return o
		}
	}
	return noOrder
}

// settleOrder picks the one order of a column's dates: the one that earlier
// dates had, or else the one that most values fit. noOrder means that it makes no difference.
func (q *momentProfile) settleOrder(name string, given schema.Column) (order, error) {
	if q.open == nil {
		return noOrder, nil
	}
	for _, pattern := range q.patterns {
		if o := settledFor(given.Formats, pattern); o != noOrder && strings.Contains(pattern, "%1") {
			return o, nil
		}
	}
	fewest := slices.Min(q.misses[:])
	var best []order
	for o, misses := range q.misses {
		if misses == fewest {
			best = append(best, order(o))
		}
	}
	if len(best) == 1 {
		return best[0], nil
	}
	if fewest == 0 && q.doubtful == nil {
		return noOrder, nil
	}
	at := cmp.Or(q.doubtful, q.open)
	var choices strings.Builder
	for _, o := range best {
		column := schema.Column{Name: name, Type: q.narrowest(), Formats: q.formats(o)}
		if isMoment(given.Type) {
			column.Type = given.Type
		}
		fmt.Fprintf(&choices, "\n    %s  # %s first", ColumnLine(column), [...]string{"day", "month", "year"}[o])
	}
	return noOrder, &fault.Error{Kind: fault.Data, Err: &openOrder{name, at, choices.String()}}
}

// openOrder asks for the order of day and month, of every column that needs it at once.
type openOrder struct {
	first   string // the column that at is from
	at      *example
	choices string
}

func (o *openOrder) and(next *openOrder) *openOrder {
	if o == nil {
		return next
	}
	o.choices += next.choices
	return o
}

func (o *openOrder) Error() string {
	return fmt.Sprintf("%scolumn %q: the order of day and month in %q is ambiguous, and no other value settles it. "+
		"Give the format under source, with one of these lines for each column:\n  columns:%s",
		o.at.place(), cut(o.first), cut(o.at.value), o.choices)
}

func (e *example) place() string {
	if e.file == "" {
		return ""
	}
	return fmt.Sprintf("%s, line %d, ", e.file, e.line)
}

// formats returns the patterns to record: none for ISO 8601, or while the order is open.
func (q *momentProfile) formats(o order) []string {
	if q.open != nil && o == noOrder || !slices.ContainsFunc(q.patterns, func(p string) bool { return !isoPattern.MatchString(p) }) {
		return nil
	}
	formats := slices.Clone(q.patterns)
	if o != noOrder {
		for i, pattern := range formats {
			formats[i] = directives[o].Replace(pattern)
		}
	}
	return formats
}
