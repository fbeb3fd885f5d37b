package engine

import (
	"fmt"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source"
)

// age counts the later periods that have ended. It is 0 for the latest period
// that has ended, -1 for the running one, and less for those that have not begun.
func (j *Job) age(date period.Period) int { return period.Between(date, j.calendar.At(j.Now())) - 1 }

// whyExpired says why the date is past sink.retain, if it is.
func (j *Job) whyExpired(date period.Period) string {
	if n := j.pipeline.Sink.Retain; n != nil && j.age(date) >= *n {
		return fmt.Sprintf("it is older than sink.retain: %d keeps", *n)
	}
	return ""
}

// whyFrozen says why the date is frozen if it is published.
func (j *Job) whyFrozen(date period.Period) string {
	if j.pipeline.Source.Snapshot {
		return "it is a snapshot, which is taken once"
	}
	if n := j.pipeline.FreezeAfter; n != nil && j.age(date) >= *n {
		return fmt.Sprintf("it is past freeze_after: %d", *n)
	}
	return ""
}

// whyMissed says why the date's snapshot cannot be taken now, if it cannot.
func (j *Job) whyMissed(date period.Period) string {
	switch age := j.age(date); {
	case !j.pipeline.Source.Snapshot, age == 0, age == -1:
		return ""
	case age < 0:
		return "its period has not begun, and the source shows only the present"
	}
	return "no snapshot was taken in its time, and the source shows only the present"
}

// needsInput reports whether the state of a date, or a run of it, depends on its input.
func (j *Job) needsInput(date period.Period, published, force bool) bool {
	if published {
		return force || j.whyExpired(date)+j.whyFrozen(date) == ""
	}
	return force || j.whyExpired(date)+j.whyMissed(date) == ""
}

// mayBeAbsent reports whether an input that does not exist counts as one without rows by now.
func (j *Job) mayBeAbsent(input string, date period.Period) bool {
	return source.IsOptional(j.settings(input), date) && !j.Now().Before(date.End.Add(j.pipeline.Source.Wait))
}
