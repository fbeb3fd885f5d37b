package engine

import (
	"time"

	"github.com/robfig/cron/v3"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

// firingTime is how long a firing may take before its date is late, in a pipeline without a deadline.
const firingTime = time.Hour

// lateSince returns when a date should have been published, if that has passed and it has not been.
func (j *Job) lateSince(date period.Period, entry ledger.Entry) time.Time {
	if entry.Current != nil || entry.Held || j.whyExpired(date)+j.whyMissed(date) != "" || j.beforeStart(date) {
		return time.Time{}
	}
	if due := j.due(date, entry.Failure); !due.After(j.Now()) {
		return due
	}
	return time.Time{}
}

// due returns when a date has to be published, or the zero time if nothing says.
func (j *Job) due(date period.Period, failure *ledger.Failure) time.Time {
	p := j.pipeline
	if p.Alerts.Deadline > 0 {
		return date.End.Add(p.Alerts.Deadline)
	}
	if p.Schedule == nil {
		return time.Time{}
	}
	schedule, err := cron.ParseStandard(p.Schedule.Cron)
	if err != nil { // the pipeline only follows, and what it waits for is late in its place
		return time.Time{}
	}
	due := schedule.Next(date.End.Add(-time.Second).In(j.calendar.Zone)).Add(p.Source.Wait + firingTime)
	// A run that did not find the input, although the wait for it was over, is proof enough.
	if failure != nil && failure.NotArrived && !failure.At.Before(date.End.Add(p.Source.Wait)) && failure.At.Before(due) {
		return failure.At
	}
	return due
}

func (j *Job) beforeStart(date period.Period) bool {
	start := j.pipeline.Start
	first, _, err := j.calendar.ParseRange(start, start, time.Time{})
	return start != "" && err == nil && period.Compare(date, first) < 0
}
