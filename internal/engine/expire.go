package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// Expire is a firing's part of GC: it removes the dates that have passed
// sink.retain since the last time, oldest first. What it cannot remove is a warning.
func (j *Job) Expire(ctx context.Context) (wire.Expiry, error) {
	var out wire.Expiry
	dates, err := j.knownDates(ctx)
	if err != nil {
		return out, err
	}
	var due []period.Period
	for _, date := range slices.Backward(dates) {
		if j.whyExpired(date) == "" {
			continue
		}
		entry, err := j.sink.Entry(ctx, date)
		if err != nil {
			return out, err
		}
		// Years of dates that are long gone need no second look on every firing.
		if entry.Current != nil && entry.Current.Expired && j.age(date) >= *j.pipeline.Sink.Retain+expiryRechecks {
			break
		}
		if entry.Live() != nil {
			due = append(due, date)
		}
	}
	const shown = 5
	for _, date := range slices.Backward(due) {
		removed, err := j.expire(ctx, date, false)
		if ctx.Err() != nil {
			return out, ctx.Err()
		}
		if removed {
			out.Removed++
		}
		if err != nil && len(out.Warnings) < shown {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s has expired, but: %s", date, fault.Message(err)))
		}
	}
	return out, nil
}

// expiryRechecks is for how many periods firings try again to remove a date. After that only gc does.
const expiryRechecks = 30

var errNotIdems = errors.New("it was not removed, because it holds data that the ledger does not know: remove that by hand")

// expire replaces a published date by a version without rows, and keeps no retired one.
func (j *Job) expire(ctx context.Context, date period.Period, dryRun bool) (removed bool, err error) {
	entry, err := j.sink.Entry(ctx, date)
	if err != nil || entry.Live() == nil || entry.Intent != nil {
		return false, err
	}
	if found, err := j.sink.Inspect(ctx, date, entry.Current, sink.Trust); err != nil {
		return false, err
	} else if found.Occupied && len(found.Damage) > 0 {
		return false, fmt.Errorf("%w (%s)", errNotIdems, found.Damage[0])
	}
	if dryRun {
		return true, nil
	}

	var fence ledger.Fence
	run := rand.Text()
	if _, err := j.sink.Update(ctx, date, func(e *ledger.Entry) error {
		fence = e.Issue(run)
		e.Touch(fence, time.Now())
		return nil
	}); err != nil {
		return false, err
	}
	next := ledger.Version{Fence: fence, Home: fence.NewStaging(), At: time.Now().UTC().Truncate(time.Second), Expired: true}
	next.Was = entry.Current.Content()
	defer markAttempt(next.Home)()
	if next.Output, err = j.sink.Stage(ctx, date, next.Home, sink.Content{Rows: batch.Of(arrow.NewSchema(nil, nil)), Expired: true}); err != nil {
		return false, err
	}
	var written sink.Written
	if err = j.sink.Clear(ctx, date, ledger.Plan{Fence: fence, Next: next}); err == nil {
		written, err = j.sink.Write(ctx, date, fence)
	}
	if err == nil {
		return true, written.CleanUp
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	if entry, abortErr := j.sink.Abort(ctx, date, fence); abortErr == nil && entry.Published(fence) == nil {
		return true, nil
	}
	return false, err
}
