package period

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func calendar(t *testing.T, unit, zone string) Calendar {
	t.Helper()
	c, err := NewCalendar(unit, zone)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPeriodsTileTimeAndTheirNamesReadBack(t *testing.T) {
	for zone, year := range map[string]int{
		"UTC": 2024, "America/New_York": 2024, "Europe/Berlin": 2024, "Asia/Kathmandu": 2024,
		"America/Sao_Paulo":   2018, // skips midnight
		"America/Havana":      2024, // repeats midnight
		"Australia/Lord_Howe": 2024, // moves by thirty minutes
		"Pacific/Apia":        2011, // skips a day
		"Europe/London":       2040, // beyond the listed transitions, in a leap year
	} {
		for _, unit := range []string{"hour", "day", "month"} {
			c := calendar(t, unit, zone)
			seen := map[string]bool{}
			for p := c.At(time.Date(year, 1, 1, 12, 0, 0, 0, time.UTC)); p.Start.Year() <= year; p = p.Next() {
				if !p.End.After(p.Start) || !p.Next().Start.Equal(p.End) || !p.Next().Prev().Start.Equal(p.Start) {
					t.Fatalf("%s: %v to %v is followed by %v", zone, p.Start, p.End, p.Next().Start)
				}
				for _, name := range []string{p.String(), p.RunID()} {
					if got, err := c.Parse(name, time.Time{}); err != nil || !got.Start.Equal(p.Start) || seen[name] {
						t.Fatalf("%s: %s reads back as %v, %v; seen before: %v", zone, name, got, err, seen[name])
					}
					seen[name] = true
				}
			}
		}
	}
}

func TestRanges(t *testing.T) {
	now := time.Date(2024, 3, 2, 3, 0, 0, 0, time.UTC) // still the 1st in New York
	for _, tc := range []struct{ unit, from, to, want string }{
		{"month", "2024-01-31", "2024-04-30", "2024-01 2024-02 2024-03 2024-04"},
		{"day", "yesterday", "today", "2024-02-29 2024-03-01"},
		{"hour", "2024-11-03T00", "2024-11-03T02", "2024-11-03T00 2024-11-03T01 2024-11-03T01-0500 2024-11-03T02"},
		{"hour", "2024031001", "2024-03-10T07:30:00Z", "2024-03-10T01 2024-03-10T03"},
	} {
		first, last, err := calendar(t, tc.unit, "America/New_York").ParseRange(tc.from, tc.to, now)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for p := range Range(first, last) {
			names = append(names, p.String())
		}
		if !slices.Equal(names, strings.Fields(tc.want)) {
			t.Errorf("%s to %s gives %v, want %s", tc.from, tc.to, names, tc.want)
		}
	}
}

func TestBadRangesNameTheCause(t *testing.T) {
	for _, tc := range []struct{ unit, from, to, want string }{
		{"day", "2024-03-02", "2024-03-01", "swap"},
		{"day", "", "2024-03-01", "not a date"},
		{"day", "2024-02-30", "2024-03-01", "not a date"},
		{"day", "202403010", "2024-03-01", "not a date"},
		{"hour", "2024-03-10T02", "2024-03-11", "clocks skip it"},
		{"hour", "1900-01-01", "9000-01-01", "limit is 100000"},
	} {
		_, _, err := calendar(t, tc.unit, "America/New_York").ParseRange(tc.from, tc.to, time.Time{})
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q to %q: got %v, want %q", tc.from, tc.to, err, tc.want)
		}
	}
}

func TestTemplates(t *testing.T) {
	p := calendar(t, "hour", "UTC").At(time.Date(2021, 5, 19, 13, 5, 0, 0, time.UTC))
	if got := p.Expand("{run_id}/{date}/{yyyy}.{mm}.{dd}/{hh}/{a,b}"); got != "2021051913/2021-05-19/2021.05.19/13/{a,b}" {
		t.Errorf("expanded to %s", got)
	}
	if root, rest := SplitTemplate("data/out/dt={date}/x"); root != "data/out" || rest != "dt={date}/x" {
		t.Errorf("split into %s and %s", root, rest)
	}
	for template, distinct := range map[string]bool{"o": false, "o/{dd}": false, "o/{mm}/{dd}": false, "o/{yyyy}/{mm}/{dd}": true, "o/{date}": true} {
		if err := Day.CheckDistinct(template); (err == nil) != distinct {
			t.Errorf("%s: %v", template, err)
		}
	}
	if Hour.CheckDistinct("o/{date}") == nil || CheckPlaceholders("o/{day}") == nil {
		t.Error("a template that cannot work was accepted")
	}
}
