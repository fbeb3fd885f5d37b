// Package calendar shows the states of a pipeline's dates, as JSON or on a terminal.
package calendar

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/period"
)

// Report is what status found. It is also the JSON that status and verify print.
type Report struct {
	Pipeline string `json:"pipeline"`
	// Dates are consecutive, and in order.
	Dates   []Date   `json:"dates"`
	Repairs []Repair `json:"repairs"`
	Notes   []Note   `json:"notes,omitempty"`
	// Error says why the pipeline, as one of several, could not be looked at.
	Error string `json:"error,omitempty"`
}

// Date is one date's state.
type Date struct {
	Period period.Period `json:"-"`
	Name   string        `json:"date"`
	State  string        `json:"state"`
	Reason string        `json:"reason,omitempty"`
	// Rows is nil if the ledger knows no published rows.
	Rows        *int64    `json:"rows,omitempty"`
	PublishedAt time.Time `json:"published_at,omitzero"`
	Workflow    string    `json:"workflow,omitempty"`
	Recomputed  string    `json:"recomputed,omitempty"`
	// LateSince is when the date should have been published, if it is late.
	LateSince time.Time `json:"late_since,omitzero"`
	// Committing says that a failed date has only an open commit, whose run seems to be alive.
	Committing bool `json:"committing,omitempty"`
}

// Repair is a command that mends some of the dates.
type Repair struct {
	Purpose string `json:"purpose"`
	Command string `json:"command"`
	// These let the repairs of several pipelines be joined.
	Force       bool          `json:"-"`
	First, Last period.Period `json:"-"`
}

// Note tells of dates that need a person's decision. Its command, if any, is right only if its text applies.
type Note struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func (n Note) String() string {
	if n.Command == "" {
		return n.Text
	}
	return n.Text + ":\n  " + n.Command
}

// style is how a state is drawn. Its mark alone tells it from the others.
type style struct {
	State, Mark string
	// colour is an ANSI colour code.
	colour string
}

var styles = []style{
	{"ok", "#", "32"}, {"missing", ".", "2"}, {"failed", "F", "1;31"},
	{"input-changed", "I", "1;33"}, {"definition-changed", "D", "33"}, {"damaged", "X", "1;31"},
	{"input-gone", "G", "35"}, {"unmanaged", "U", "36"}, {"held", "H", "34"},
	{"waiting", "W", "36"}, {"upstream-stale", "S", "33"}, {"frozen", "=", "32"}, {"expired", "-", "2"},
}

func styleOf(state string) style {
	if i := slices.IndexFunc(styles, func(l style) bool { return l.State == state }); i >= 0 {
		return styles[i]
	}
	return style{State: state, Mark: "?", colour: "0"}
}

// Mark returns the character that stands for a state.
func Mark(state string) string { return styleOf(state).Mark }

type stateCount struct {
	style
	Count int
}

// stateCounts counts the states that occur.
func (r Report) stateCounts() []stateCount {
	counts := map[string]int{}
	for _, d := range r.Dates {
		counts[d.State]++
	}
	var stateCounts []stateCount
	for _, l := range styles {
		if counts[l.State] > 0 {
			stateCounts = append(stateCounts, stateCount{l, counts[l.State]})
		}
	}
	return stateCounts
}

// Summary counts the dates by state: "30 ok, 1 failed".
func (r Report) Summary() string {
	var parts []string
	for _, t := range r.stateCounts() {
		parts = append(parts, fmt.Sprintf("%d %s", t.Count, t.State))
	}
	return strings.Join(parts, ", ")
}

// Late lists the late dates, with neighbours joined: "2024-03-01 to 2024-03-03".
func (r Report) Late() (runs []string) {
	for i := 0; i < len(r.Dates); i++ {
		if r.Dates[i].LateSince.IsZero() {
			continue
		}
		run, first := r.Dates[i].Name, i
		for i+1 < len(r.Dates) && !r.Dates[i+1].LateSince.IsZero() {
			i++
		}
		if i > first {
			run += " to " + r.Dates[i].Name
		}
		runs = append(runs, run)
	}
	return runs
}

// Problem is a run of dates that are wrong in the same way.
type Problem struct{ Dates, State, Reason string }

// Problems groups the dates that need attention. Missing ones come last.
func (r Report) Problems() []Problem {
	var problems, missing []Problem
	for i := 0; i < len(r.Dates); {
		first := r.Dates[i]
		// A missing date's reason names its own input, which would keep all of them apart.
		for i++; i < len(r.Dates) && r.Dates[i].State == first.State && (r.Dates[i].Reason == first.Reason || first.State == "missing" || first.State == "waiting"); {
			i++
		}
		p := Problem{Dates: first.Name, State: first.State, Reason: first.Reason}
		if last := r.Dates[i-1]; last.Name != first.Name {
			p.Dates += " to " + last.Name
		}
		switch first.State {
		case "ok", "frozen", "expired":
		case "missing", "waiting":
			missing = append(missing, p)
		default:
			problems = append(problems, p)
		}
	}
	return append(problems, missing...)
}

// grid lays dates out in lines: a month of days, a day of hours, or a year of months.
type grid struct {
	Headings []string
	Lines    []line
}

type line struct {
	Label string
	// Cells holds places in Report.Dates, and -1 where there is no date.
	Cells []int
}

func (r Report) grid() grid {
	var g grid
	if len(r.Dates) == 0 {
		return g
	}
	label, first, count, column := "2006-01", 1, 31, time.Time.Day
	switch r.Dates[0].Period.Unit {
	case period.Hour:
		label, first, count, column = time.DateOnly, 0, 24, time.Time.Hour
	case period.Month:
		label, first, count, column = "2006", 1, 12, func(t time.Time) int { return int(t.Month()) }
	case period.Day:
	}
	for i := range count {
		g.Headings = append(g.Headings, fmt.Sprint(first+i))
	}
	for i, d := range r.Dates {
		name, at := d.Period.Start.Format(label), column(d.Period.Start)-first
		// An hour that comes twice starts another line.
		if n := len(g.Lines); n == 0 || g.Lines[n-1].Label != name || g.Lines[n-1].Cells[at] >= 0 {
			g.Lines = append(g.Lines, line{name, slices.Repeat([]int{-1}, count)})
		}
		g.Lines[len(g.Lines)-1].Cells[at] = i
	}
	return g
}
