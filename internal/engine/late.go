package engine

import (
	"context"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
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
// Readers are the jobs that have asked on the way here, which a cycle would meet again.
func (j *Job) due(date period.Period, failure *ledger.Failure, readers ...*Job) time.Time {
	p := j.pipeline
	switch {
	case p.Alerts.Deadline > 0:
		return date.End.Add(p.Alerts.Deadline)
	case p.Schedule == nil || slices.Contains(readers, j):
		return time.Time{}
	}
	schedule, err := cron.ParseStandard(p.Schedule.Cron)
	if err != nil { // the pipeline only follows
		return j.dueAsFollower(date, append(readers, j))
	}
	due := schedule.Next(date.End.Add(-time.Second).In(j.calendar.Zone)).Add(p.Source.Wait + firingTime)
	// A run that did not find the input, although the wait for it was over, is proof enough.
	if failure != nil && failure.NotArrived && !failure.At.Before(date.End.Add(p.Source.Wait)) && failure.At.Before(due) {
		return failure.At
	}
	return due
}

// dueAsFollower returns the time a firing's length after the last of the dates that a date needs is due.
func (j *Job) dueAsFollower(date period.Period, readers []*Job) (due time.Time) {
	for _, settings := range project.Sources(j.pipeline) {
		if settings.Pipeline == "" || settings.Pipeline == j.pipeline.Name || j.Upstream == nil {
			continue
		}
		up, err := j.Upstream(settings.Pipeline)
		if err != nil { // the date's state tells of that
			continue
		}
		window, _ := period.ParseWindow(settings.Window)
		needed := up.calendar.Overlapping(window.Around(period.Span{First: date, Last: date}))
		at := up.due(needed.Last, nil, readers...)
		if at.IsZero() { // nothing says when that pipeline runs
			return at
		}
		due = slices.MaxFunc([]time.Time{due, at.Add(firingTime), date.End.Add(firingTime)}, time.Time.Compare)
	}
	return due
}

func (j *Job) beforeStart(date period.Period) bool {
	start := j.pipeline.Start
	first, _, err := j.calendar.ParseRange(start, start, time.Time{})
	return start != "" && err == nil && period.Compare(date, first) < 0
}

// commitTime is how long after its run's last sign of life an open commit counts as interrupted.
const commitTime = 10 * time.Minute

// commitIsAlive reports whether an entry's open commit began a short while ago, and has met no error.
func (j *Job) commitIsAlive(entry ledger.Entry) bool {
	seen := entry.Intent.Next.At // a rollback's version is old, so its ticket has to tell
	for _, t := range entry.Tickets {
		if at := time.Unix(t.Seen, 0); t.N == entry.Intent.Fence.N && at.After(seen) {
			seen = at
		}
	}
	failed := entry.Failure != nil && !entry.Failure.NotArrived && !entry.Failure.At.Before(seen)
	return !failed && j.Now().Sub(seen) < commitTime
}

// WatchedRange is KnownRange for a monitor. The range of a scheduled pipeline goes on
// to the last period that has ended, so that it holds the dates for which no firing ran.
func (j *Job) WatchedRange(ctx context.Context, from, to string, now time.Time) (first, last period.Period, ok bool, err error) {
	first, last, ok, err = j.KnownRange(ctx, from, to, now)
	if err != nil || to != "" || j.pipeline.Schedule == nil {
		return first, last, ok, err
	}
	ended := j.calendar.At(now).Prev()
	if !ok { // nothing has ever run, and there is no start
		first, ok = j.lastDue(ended, now)
		return first, ended, ok, nil
	}
	if period.Compare(last, ended) < 0 {
		last = ended
	}
	return first, last, true, nil
}

// lastDue returns the latest date that is due by now, looking back from a date over a month of hours at most.
func (j *Job) lastDue(date period.Period, now time.Time) (period.Period, bool) {
	for range 31 * 24 {
		if due := j.due(date, nil); !due.After(now) {
			return date, !due.IsZero()
		}
		date = date.Prev()
	}
	return date, false
}
