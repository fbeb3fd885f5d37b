package calendar

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/period"
)

func report(t *testing.T, unit, from string, states ...string) Report {
	t.Helper()
	c, _ := period.NewCalendar(unit, "America/New_York")
	date, err := c.Parse(from, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	var r Report
	for _, state := range states {
		r.Dates, date = append(r.Dates, Date{Period: date, Name: date.String(), State: state}), date.Next()
	}
	return r
}

func TestEveryDateHasItsOwnCell(t *testing.T) {
	for want, r := range map[string]Report{
		"2024-02" + strings.Repeat(" ", 58) + "#\n2024-03  F .\n": report(t, "day", "2024-02-29", "ok", "failed", "missing"),
		"2024-11-03  # H\n2024-11-03    X #\n":                    report(t, "hour", "2024-11-03T00", "ok", "held", "damaged", "ok"),
		"2023" + strings.Repeat(" ", 24) + "I\n2024  D\n":         report(t, "month", "2023-12", "input-changed", "definition-changed"),
	} {
		if got := r.Draw(false); !strings.Contains(got, want) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestProblemsGroupNeighbours(t *testing.T) {
	got := report(t, "day", "2024-03-01", "missing", "ok", "failed", "failed", "ok").Problems()
	if want := []Problem{{"2024-03-03 to 2024-03-04", "failed", ""}, {"2024-03-01", "missing", ""}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
