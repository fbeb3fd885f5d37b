package activities

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

func at(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text+":00Z")
	return t
}

func mustTick(t *testing.T, p *pipeline.Pipeline, in wire.TickRequest) (wire.Tick, period.Calendar) {
	t.Helper()
	calendar, err := period.NewCalendar(p.Period, p.Timezone)
	if err != nil {
		t.Fatal(err)
	}
	tick, err := tickOf(p, calendar, in)
	if err != nil {
		t.Fatal(err)
	}
	return tick, calendar
}

func TestTheDatesOfAFiring(t *testing.T) {
	every := func(cron string, lookback pipeline.Lookback) *pipeline.Schedule {
		return &pipeline.Schedule{Cron: cron, Lookback: lookback}
	}
	for name, tc := range map[string]struct {
		p    pipeline.Pipeline
		in   wire.TickRequest
		want string
	}{
		"lookback": {pipeline.Pipeline{Schedule: every("0 2 * * *", 3)}, wire.TickRequest{At: at("2024-03-05T02:00")},
			"2024-03-04 {  0} {2024-03-01 2024-03-03 3}"},
		"the pipeline's zone": {pipeline.Pipeline{Timezone: "Asia/Tokyo"}, wire.TickRequest{At: at("2024-03-05T17:00")},
			"2024-03-05 {  0} {  0}"},
		"weekly, clipped at start": {pipeline.Pipeline{Start: "2024-03-01", Schedule: every("0 2 * * mon", 2)}, wire.TickRequest{At: at("2024-03-04T02:00")},
			"2024-03-03 {2024-03-01 2024-03-02 2} {  0}"},
		"stale": {pipeline.Pipeline{Period: "month", Start: "2023-11-15", Schedule: every("0 0 1 * *", pipeline.LookbackStale)}, wire.TickRequest{At: at("2024-03-01T00:00")},
			"2024-02 {  0} {2023-11 2024-01 3}"},
		"classic cron, created a day before it fires": {pipeline.Pipeline{}, wire.TickRequest{Cron: "0 2 * * *", Created: at("2024-03-04T02:01"), At: at("2024-03-05T02:00")},
			"2024-03-04 {  0} {  0}"},
		"classic cron after workers were down": {pipeline.Pipeline{}, wire.TickRequest{Cron: "0 2 * * *", Created: at("2024-03-01T02:01"), At: at("2024-03-05T01:00")},
			"2024-03-03 {2024-03-01 2024-03-02 2} {  0}"},
		"classic cron after a slow run": {pipeline.Pipeline{}, wire.TickRequest{Cron: "0 2 * * *", Covered: at("2024-03-02T02:00"), Created: at("2024-03-04T09:00"), At: at("2024-03-05T02:00")},
			"2024-03-04 {2024-03-02 2024-03-03 2} {  0}"},
		"classic cron with a zone": {pipeline.Pipeline{Timezone: "America/New_York"}, wire.TickRequest{Cron: "CRON_TZ=America/New_York 0 2 * * *", Created: at("2024-03-09T07:01"), At: at("2024-03-11T06:00")},
			"2024-03-10 {2024-03-09 2024-03-09 1} {  0}"},
	} {
		tick, _ := mustTick(t, &tc.p, tc.in)
		span := func(s wire.Span) string { return fmt.Sprintf("{%s %s %d}", s.First, s.Last, s.Count) }
		if got := tick.Date + " " + span(tick.CatchUp) + " " + span(tick.Lookback); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestAYearOfFiringsLosesNoDateAndCatchesUpOnNoneTwice(t *testing.T) {
	for _, zone := range []string{"UTC", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"} {
		for _, unit := range []string{"hour", "day", "month"} {
			for _, expression := range []string{"15 2 * * *", "0 0 * * *", "30 1 * * *", "10 */6 * * *", "0 2 * * sun", "0 3 31 * fri"} {
				checkYear(t, &pipeline.Pipeline{Period: unit, Timezone: zone, Schedule: &pipeline.Schedule{Cron: expression}})
			}
		}
	}
}

func checkYear(t *testing.T, p *pipeline.Pipeline) {
	// On a clock with no daylight saving, the library tells which readings match.
	schedule, _ := cron.ParseStandard(p.Schedule.Cron)
	matches := map[time.Time]bool{}
	for wall := at("2023-12-30T00:00"); wall.Year() < 2026; wall = schedule.Next(wall) {
		matches[wall] = true
	}
	zone, _ := time.LoadLocation(p.Timezone)
	var last period.Period
	for now := at("2024-01-01T00:00"); now.Year() == 2024; now = now.Add(5 * time.Minute) {
		if _, offset := now.In(zone).Zone(); !matches[now.Add(time.Duration(offset)*time.Second)] {
			continue
		}
		tick, calendar := mustTick(t, p, wire.TickRequest{At: now})
		date := calendar.At(now).Prev()
		var want wire.Span
		if !last.Start.IsZero() && last.Next().Start.Before(date.Start) {
			want = wire.Span{First: last.Next().String(), Last: date.Prev().String(), Count: period.Count(last, date) - 2}
		}
		if !last.Start.IsZero() && !reflect.DeepEqual(tick.CatchUp, want) || tick.Date != date.String() {
			t.Fatalf("%q by %s in %s, at %v after %s: got %+v, want %s and %v", p.Schedule.Cron, p.Period, p.Timezone, now, last, tick, date, want)
		}
		last = date
	}
}
