package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The oracle of projects has its own calendar and windows, and calls nothing of idem's.

// stage is a pipeline of a project. One without edges is a root, which copies a file for each date.
type stage struct {
	name, unit string
	zone       *time.Location
	start      time.Time
	sink       sinkKind
	// place is the sink's folder or bucket.
	place string
	// edges are the source and then the lookups, whose sums are added to each value.
	edges []edge
	// fold is "sum" or "max", or empty for a filter.
	fold  string
	edits int
}

type edge struct {
	from        *stage
	first, last int
	cut         bool
}

// slot is a date of a stage, by the Unix time at which it begins.
type slot struct {
	*stage
	began int64
}

// point is a row: a Unix time and a value.
type point struct{ at, value int64 }

// slotAt returns the date that holds an instant.
func (s *stage) slotAt(t time.Time) slot {
	t = t.In(s.zone)
	switch s.unit {
	case "hour":
		return slot{s, t.Unix() - int64(t.Minute()*60+t.Second())}
	case "day":
		return slot{s, time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, s.zone).Unix()}
	}
	return slot{s, time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, s.zone).Unix()}
}

func (d slot) time() time.Time { return time.Unix(d.began, 0).In(d.zone) }

func (d slot) plus(n int) slot {
	switch d.unit {
	case "hour":
		return slot{d.stage, d.began + int64(n)*3600}
	case "day":
		return d.slotAt(d.time().AddDate(0, 0, n))
	}
	return d.slotAt(d.time().AddDate(0, n, 0))
}

func (d slot) String() string { return d.name + " " + d.time().Format(time.RFC3339) }

// ended returns the dates that are over by now.
func (s *stage) ended(now time.Time) (dates []slot) {
	for d := s.slotAt(s.start); d.plus(1).began <= now.Unix(); d = d.plus(1) {
		dates = append(dates, d)
	}
	return dates
}

// window returns the instants that a date reads along an edge, and the upstream dates that overlap them.
func (d slot) window(e edge) (from, to int64, needs []slot) {
	from, to = d.plus(e.first).began, d.plus(e.last+1).began
	for up := e.from.slotAt(time.Unix(max(from, e.from.start.Unix()), 0)); up.began < to; up = up.plus(1) {
		needs = append(needs, up)
	}
	return from, to, needs
}

func (d slot) needs() (all []slot) {
	for _, e := range d.edges {
		_, _, needs := d.window(e)
		all = append(all, needs...)
	}
	return all
}

// build returns a date's rows from its file, or from the rows of upstream dates. It reports false if any is lacking.
func (p *projectHistory) build(d slot, upstream func(slot) ([]point, bool)) ([]point, bool) {
	if d.edges == nil {
		rows, ok := p.delivered[d]
		return rows, ok
	}
	var input []point
	added := int64(d.edits)
	for i, e := range d.edges {
		from, to, needs := d.window(e)
		for _, up := range needs {
			rows, ok := upstream(up)
			if !ok {
				return nil, false
			}
			for _, r := range rows {
				switch {
				case e.cut && (r.at < from || r.at >= to):
				case i == 0:
					input = append(input, r)
				default:
					added += r.value
				}
			}
		}
	}
	var rows []point
	var sum, top int64
	for _, r := range input {
		if sum, top = sum+r.value, max(top, r.value); r.value%3 != 0 {
			rows = append(rows, point{r.at, r.value + added})
		}
	}
	switch d.fold {
	case "sum":
		return []point{{d.began, sum + added}}, true
	case "max":
		return []point{{d.began, top + added}}, true
	}
	return rows, true
}

// fresh returns a build from the present files, all the way upstream. Only dates that were rolled back stay as they are.
func (p *projectHistory) fresh() map[slot][]point {
	all := map[slot][]point{}
	for _, d := range p.dates {
		if rows, ok := p.build(d, within(all)); p.rolledBack[d] {
			all[d] = p.holds[d]
		} else if ok {
			all[d] = rows
		}
	}
	return all
}

func within(dates map[slot][]point) func(slot) ([]point, bool) {
	return func(d slot) ([]point, bool) {
		rows, ok := dates[d]
		return rows, ok
	}
}

// recipe is all that a run of the date would go by now.
func (p *projectHistory) recipe(d slot) string {
	text := fmt.Sprint(d.edits, p.delivered[d])
	for _, up := range d.needs() {
		text += fmt.Sprint(p.holds[up])
	}
	return text
}

// reachable returns the dates that have never run, or whose recipe has changed since, and all that need those.
func (p *projectHistory) reachable() map[slot]bool {
	reached := map[slot]bool{}
	for _, d := range p.dates {
		reached[d] = !p.rolledBack[d] && (p.recipes[d] != p.recipe(d) || slices.ContainsFunc(d.needs(), func(up slot) bool { return reached[up] }))
	}
	return reached
}

func spell(rows []point) string {
	return fmt.Sprint(slices.SortedFunc(slices.Values(rows), func(a, b point) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.value, b.value))
	}))
}
