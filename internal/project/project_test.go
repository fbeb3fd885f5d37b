package project

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/pipeline"
)

const newYork = "America/New_York"

func reader(name, unit, zone string, source pipeline.Source) *pipeline.Pipeline {
	return &pipeline.Pipeline{Name: name, Period: unit, Timezone: zone, Start: "2025-01-01", Source: source}
}

func span(t *testing.T, n *Node, from, to string) period.Span {
	t.Helper()
	first, last, err := n.Calendar.ParseRange(from, to, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return period.Span{First: first, Last: last}
}

func TestADayTakesTheHoursThatItHas(t *testing.T) {
	g := New([]*pipeline.Pipeline{reader("hours", "hour", "", pipeline.Source{}), reader("days", "", newYork, pipeline.Source{Pipeline: "hours"})})
	days := g.Node("days")
	for day, want := range map[string]int{"2025-03-09": 23, "2025-06-01": 24, "2025-11-02": 25} {
		needed := days.Inputs[0].Needs(span(t, days, day, day))
		if got := period.Count(needed.First, needed.Last); got != want {
			t.Errorf("%s takes %d hours, want %d", day, got, want)
		}
	}
}

func TestAffectsIsTheInverseOfNeeds(t *testing.T) {
	for _, units := range [][2]string{{"hour", "day"}, {"day", "hour"}, {"day", "day"}, {"day", "month"}, {"month", "day"}} {
		for _, zone := range []string{"", newYork, "Asia/Kolkata", "America/Santiago"} {
			for _, window := range []string{"", "-2..0", "-1..-1", "0..1"} {
				g := New([]*pipeline.Pipeline{
					reader("up", units[0], "Europe/Berlin", pipeline.Source{}),
					reader("down", units[1], zone, pipeline.Source{Pipeline: "up", Window: window, DateColumn: "at"}),
				})
				in := g.Node("down").Inputs[0]
				for up := range span(t, in.Upstream, "2025-03-29", "2025-04-07").All() {
					affected := in.Affects(period.Span{First: up, Last: up})
					for down := range (period.Span{First: affected.First.Prev(), Last: affected.Last.Next()}).All() {
						if needs := in.Needs(period.Span{First: down, Last: down}).Has(up); needs != affected.Has(down) && !down.Start.Before(in.Reader.First.Start) {
							t.Fatalf("%v, %q, %q: %s needs %s: %t, but is affected: %t", units, zone, window, down, up, needs, !needs)
						}
					}
				}
			}
		}
	}
}

func TestCheckNamesWhatCannotWork(t *testing.T) {
	for want, pipelines := range map[string][]*pipeline.Pipeline{
		`source.pipeline: unknown pipeline "b"`: {reader("a", "", "", pipeline.Source{Pipeline: "b"})},
		"a -> b -> c -> a": {
			reader("a", "", "", pipeline.Source{Pipeline: "b"}), reader("b", "", "", pipeline.Source{Pipeline: "c"}), reader("c", "", "", pipeline.Source{Pipeline: "a"}),
		},
		"set source.date_column": {reader("a", "", newYork, pipeline.Source{Pipeline: "b"}), reader("b", "", "", pipeline.Source{})},
		"2025-03-30":             {reader("a", "", "Europe/London", pipeline.Source{Pipeline: "b"}), reader("b", "", "", pipeline.Source{})},
		"the limit is":           {reader("a", "", "", pipeline.Source{Pipeline: "b", Window: "-999..0"}), reader("b", "hour", "", pipeline.Source{})},
		"[]":                     {reader("a", "", "", pipeline.Source{Pipeline: "b"}), reader("b", "month", "", pipeline.Source{})},
	} {
		g := New(pipelines)
		var got []string
		for _, p := range g.Check(g.Node("a")) {
			got = append(got, p.Key+": "+p.Message)
		}
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
