package worker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/workflows"
)

func (s *site) setSchedule() starter.ScheduleChange {
	s.Helper()
	change, err := s.starter.SetSchedule(s.ctx, s.load())
	s.must(err)
	return change
}

// fire takes the Schedule's actions between two times, and returns their runs in order.
func (s *site) fire(from, to string, count int) []client.WorkflowRun {
	s.Helper()
	start, _ := time.Parse(time.RFC3339, from)
	end, _ := time.Parse(time.RFC3339, to)
	handle := s.client.ScheduleClient().GetHandle(s.ctx, s.name)
	s.must(handle.Backfill(s.ctx, client.ScheduleBackfillOptions{Backfill: []client.ScheduleBackfill{{Start: start, End: end}}}))
	var runs []client.WorkflowRun
	s.eventually("the firings", func() bool {
		described, err := handle.Describe(s.ctx)
		s.must(err)
		runs = nil
		for _, action := range described.Info.RecentActions {
			if !action.ScheduleTime.Before(start) && !action.ScheduleTime.After(end) {
				runs = append(runs, s.client.GetWorkflow(s.ctx, action.StartWorkflowResult.WorkflowID, ""))
			}
		}
		return len(runs) >= count
	})
	equal(s, "firings", len(runs), count)
	slices.SortFunc(runs, func(a, b client.WorkflowRun) int { return strings.Compare(a.GetID(), b.GetID()) })
	return runs
}

func (s *site) resultOf(run client.WorkflowRun) (result workflows.ScheduledResult) {
	s.Helper()
	s.must(run.Get(s.ctx, &result))
	return result
}

// scheduledSite has a Schedule that fires only when told to.
func scheduledSite(t *testing.T, extra ...string) *site {
	s := newSite(t, extra...)
	s.setSchedule()
	s.must(s.starter.PauseSchedule(s.ctx, s.name))
	s.startWorker()
	return s
}

func TestScheduleLifeCycle(t *testing.T) {
	s := newSite(t, "timezone: Asia/Tokyo", "schedule: {cron: '0,30 2 1 * mon'}")
	equal(t, "first set", s.setSchedule(), starter.ScheduleCreated)
	equal(t, "second set", s.setSchedule(), starter.ScheduleUnchanged)
	s.must(s.starter.PauseSchedule(s.ctx, s.name))
	s.define("schedule: {cron: '0 3 1 1 *'}")
	equal(t, "set after an edit", s.setSchedule(), starter.ScheduleUpdated)

	var listed starter.Schedule
	s.eventually("the listing", func() bool {
		all, err := s.starter.Schedules(s.ctx)
		s.must(err)
		for _, schedule := range all {
			if schedule.Pipeline == s.name {
				listed = schedule
			}
		}
		return listed.Cron == "0 3 1 1 *"
	})
	equal(t, "still paused", listed.Paused && listed.Next.IsZero(), true)
	equal(t, "set again", s.setSchedule(), starter.ScheduleUnchanged)
	s.must(s.starter.ResumeSchedule(s.ctx, s.name))
	resumed, err := s.starter.Schedule(s.ctx, s.name)
	s.must(err)
	equal(t, "resumed", !resumed.Paused && resumed.Next.UTC().Format("01-02T15") == "01-01T03", true)
	s.must(s.starter.DeleteSchedule(s.ctx, s.name))
	s.eventually("the deletion", func() bool { return errors.Is(s.starter.PauseSchedule(s.ctx, s.name), starter.ErrSettings) })
}

func TestAnotherProgramsScheduleIsLeftAlone(t *testing.T) {
	s := newSite(t, "schedule: {cron: '0 2 * * *'}")
	_, err := s.client.ScheduleClient().Create(s.ctx, client.ScheduleOptions{ID: s.name, Action: &client.ScheduleWorkflowAction{Workflow: "Billing", TaskQueue: "billing"}})
	s.must(err)
	_, err = s.starter.SetSchedule(s.ctx, s.load())
	mentions(t, err, "another workflow")
	mentions(t, s.starter.DeleteSchedule(s.ctx, s.name), "another workflow")
}

func TestAFiringThatDaylightSavingSkipsLosesNoDate(t *testing.T) {
	s := scheduledSite(t, "timezone: America/New_York", "schedule: {cron: '30 2 * * *'}")
	s.input(1, "2024-03-07", "2024-03-08", "2024-03-09", "2024-03-10", "2024-03-11")
	runs := s.fire("2024-03-09T00:00:00-05:00", "2024-03-11T12:00:00-04:00", 2)
	equal(t, "before", s.resultOf(runs[0]).Date, "2024-03-08")
	after := s.resultOf(runs[1])
	equal(t, "after", after.Date+" "+after.CatchUp.From, "2024-03-10 2024-03-09")
	equal(t, "published", s.published(), "2024-03-08 2024-03-09 2024-03-10")
}

func TestTheRepeatedHourIsTwoDates(t *testing.T) {
	s := scheduledSite(t, "period: hour", "timezone: America/New_York", "schedule: {cron: '5 * * * *'}")
	hours := []string{"2024-11-03T00", "2024-11-03T01", "2024-11-03T01-0500"}
	s.input(1, hours...)
	for i, run := range s.fire("2024-11-03T01:00:00-04:00", "2024-11-03T02:30:00-05:00", 3) {
		equal(t, "date", s.resultOf(run).Date, hours[i])
	}
	equal(t, "published", s.published(), strings.Join(hours, " "))
}

func TestLookbackRepairsLateDataUnderGuards(t *testing.T) {
	s := scheduledSite(t, "start: 2024-02-28", "schedule: {cron: '0 2 * * *', lookback: 2}")
	s.input(1, "2024-02-28", d1, d3, d4)
	s.write("out/"+d2+"/theirs.parquet", "not ours")
	s.input(1, d2)
	result := s.resultOf(s.fire("2024-03-04T00:00:00Z", "2024-03-04T12:00:00Z", 1)[0])
	equal(t, "own date", result.Date+" "+string(result.Outcome), d3+" published")
	equal(t, "looked back", [2]int{result.Lookback.Published, result.Lookback.Skipped}, [2]int{1, 1})
	mentions(t, result.Lookback.Warnings, "unmanaged")

	s.define("start: 2024-02-28", "schedule: {cron: '0 2 * * *', lookback: stale}")
	s.input(2, d1)
	back := s.resultOf(s.fire("2024-03-05T00:00:00Z", "2024-03-05T12:00:00Z", 1)[0]).Lookback
	equal(t, "stale range", back.From+" "+back.To, "2024-02-28 "+d3)
	equal(t, "stale, published, skipped", [3]int{back.Total, back.Published, back.Skipped}, [3]int{4, 2, 2})
}

func TestAScheduledRunWaitsForItsInput(t *testing.T) {
	s := scheduledSite(t, "  wait: 1h", "schedule: {cron: '0 2 * * *'}")
	run := s.fire("2024-03-02T00:00:00Z", "2024-03-02T12:00:00Z", 1)[0]
	s.await(run.GetID(), ofType(enumspb.EVENT_TYPE_TIMER_STARTED))
	s.input(1, d1)
	equal(t, "outcome", s.resultOf(run).Outcome, workflows.Published)

	s.define("  wait: 1s", "schedule: {cron: '0 2 * * *'}")
	err := s.fire("2024-03-03T00:00:00Z", "2024-03-03T12:00:00Z", 1)[0].Get(s.ctx, nil)
	app, ok := errors.AsType[*temporal.ApplicationError](err)
	equal(t, "gave up as not arrived", ok && app.Type() == "NotArrived", true)
}

func TestAFiringGuardsItsOwnDate(t *testing.T) {
	s := scheduledSite(t, "schedule: {cron: '0 2,14 * * *'}")
	s.input(2, d1, d2)
	equal(t, "first firing", s.resultOf(s.fire("2024-03-02T00:00:00Z", "2024-03-02T12:00:00Z", 1)[0]).RowsWritten, 2)
	s.input(0, d1)
	again := s.resultOf(s.fire("2024-03-02T12:00:00Z", "2024-03-02T23:00:00Z", 1)[0])
	equal(t, "once the input is emptied", again.Date+" "+string(again.Outcome), d1+" skipped")
	mentions(t, again.Warnings, "input-gone")

	s.write("out/"+d2+"/theirs.parquet", "not ours")
	mentions(t, s.resultOf(s.fire("2024-03-03T00:00:00Z", "2024-03-03T12:00:00Z", 1)[0]).Warnings, "unmanaged")
}

func TestAFiringOnTimeTakesItsDateOver(t *testing.T) {
	now, zone := time.Now().UTC(), "UTC"
	if now.Add(time.Hour).Month() != now.Month() { // the month must not end during the test
		now, zone = now.Add(-12*time.Hour), "Etc/GMT+12"
	}
	s := newSite(t, "period: month", "timezone: "+zone)
	last := now.AddDate(0, 0, -now.Day()).Format("2006-01")
	s.input(1, last)
	s.write("out/"+last+"/theirs.parquet", "not ours")
	s.startWorker()
	equal(t, "outcome", s.resultOf(s.execute(s.name, workflows.Scheduled, workflows.ScheduledInput{Pipeline: s.name})).Outcome, workflows.Published)
}

func TestOneRollbackUndoesAFiringAndOneBackfillRedoesIt(t *testing.T) {
	s := newSite(t, "schedule: {cron: '0 2 * * *', lookback: 2}")
	s.setSchedule()
	s.must(s.starter.PauseSchedule(s.ctx, s.name))
	p, in := s.serve(), workflows.BackfillInput{From: d1, To: d3}
	s.input(1, d1, d2, d3)
	s.finish(s.backfill(p, in))
	s.input(2, d1, d2, d3)
	firing := s.resultOf(s.fire("2024-03-04T00:00:00Z", "2024-03-04T12:00:00Z", 1)[0])

	undone, err := p.Rollback(s.ctx, workflows.RollbackInput{Backfill: firing.Backfill}, nil)
	s.must(err)
	equal(t, "restored dates and rows", [2]int{undone.Published, int(undone.RowsWritten)}, [2]int{3, 3})
	equal(t, "held", s.finish(s.backfill(p, in)).Skipped, 3)
	in.Force = true
	equal(t, "rows when forced", s.finish(s.backfill(p, in)).RowsWritten, 6)
}

func TestAFiringRemovesExpiredDates(t *testing.T) {
	s := newSite(t)
	s.input(1, d1, d2)
	s.finish(s.backfill(s.serve(), workflows.BackfillInput{From: d1, To: d2}))
	s.write(s.name+".yaml", "source: {path: 'in/{date}.csv', optional: true}\nsink: {path: 'out/{date}', retain: 5}")
	result := s.resultOf(s.execute(s.name, workflows.Scheduled, workflows.ScheduledInput{Pipeline: s.name}))
	equal(t, "its own date, which has no input", result.Outcome, workflows.Published)
	equal(t, "expired", result.Expired, 2)
}
