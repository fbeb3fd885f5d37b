package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Tally counts stored versions, stagings or files.
type Tally struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

func (t *Tally) add(s sink.Stored) { t.Count, t.Bytes = t.Count+1, t.Bytes+s.Bytes }

// Collected is what GC removed, and what it left.
type Collected struct {
	// Dates counts the dates in the ledger.
	Dates int `json:"-"`

	Freed Tally `json:"freed"`
	// Live is staging whose runs may still be going.
	Live Tally `json:"live"`
	// Orphaned is what a lost ledger entry kept. It may be retired versions, so only people delete it.
	Orphaned Tally `json:"orphaned"`
	// Strays is the files of unfinished commits that were removed besides.
	Strays Tally `json:"strays"`

	// Expired lists the dates that were removed for sink.retain.
	Expired []string `json:"expired,omitempty"`
	// Spared lists the dates past sink.retain that stay, because they hold data that the ledger does not know.
	Spared []string `json:"spared,omitempty"`
	// Abandoned lists the dates whose unfinished commit was undone, so that the old version stays.
	Abandoned []string `json:"abandoned,omitempty"`
	// Recorded lists those whose commit readers could already see, and only the ledger lacked.
	Recorded []string `json:"recorded,omitempty"`
	// Pending lists those that were left alone, because their commit may still be under way.
	Pending []string `json:"pending,omitempty"`
}

// GC removes the dates beyond retain, the retired versions beyond keep, and the staging of runs that are
// shut out, were killed on this machine, or have been silent for idle. It goes
// on past what it cannot remove, and then returns the first few errors with its result.
func (j *Job) GC(ctx context.Context, idle time.Duration, dryRun bool) (Collected, error) {
	var c Collected
	dates, err := j.knownDates(ctx)
	if err != nil {
		return c, err
	}
	c.Dates = len(dates)
	var failures []error
	for _, date := range dates {
		err := j.collect(ctx, date, time.Now().Add(-idle), dryRun, &c)
		if ctx.Err() != nil {
			return c, ctx.Err()
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", date, err))
		}
	}
	const shown = 5
	if more := len(failures) - shown; more > 0 {
		failures = append(failures[:shown], fmt.Errorf("and %d more dates", more))
	}
	if tidier, ok := j.sink.(sink.Tidier); ok {
		c.Strays.Count, c.Strays.Bytes, err = tidier.Tidy(ctx, dryRun)
	}
	return c, errors.Join(append(failures, err)...)
}

func (j *Job) collect(ctx context.Context, date period.Period, silentSince time.Time, dryRun bool, c *Collected) error {
	stored, err := j.sink.Stored(ctx, date)
	if err != nil {
		return err
	}
	entry, err := j.sink.Entry(ctx, date)
	if err != nil {
		return err
	}

	// End the commit of a dead run, without publishing it.
	if open := entry.Intent; open != nil {
		if entry, err = j.endCommit(ctx, date, entry, silentSince, dryRun); err != nil {
			return err
		}
		switch {
		case entry.Intent != nil:
			c.Pending = append(c.Pending, date.String())
		case entry.Done(open.Fence):
			c.Recorded = append(c.Recorded, date.String())
		default:
			c.Abandoned = append(c.Abandoned, date.String())
		}
	}

	if j.whyExpired(date) != "" && entry.Live() != nil {
		switch removed, err := j.expire(ctx, date, dryRun); {
		case removed:
			c.Expired = append(c.Expired, date.String())
			c.Freed.add(sink.Stored{Bytes: entry.Current.Output.Bytes})
			for _, s := range stored {
				if ownedBy(entry, s.Handle) && s.Handle != entry.Current.Home {
					c.Freed.add(s)
				}
			}
			return err
		case errors.Is(err, errNotIdems):
			c.Spared = append(c.Spared, date.String())
		case err != nil:
			return err
		}
	}

	// Work out on a copy of the entry what would be left. A date in mid-commit is its run's to tidy.
	condemn := func(e *ledger.Entry) error {
		if e.Intent == nil {
			e.Trim(j.keep())
			reap(e, stored, silentSince)
		}
		return nil
	}
	_ = condemn(&entry)
	left := slices.DeleteFunc(slices.Clone(stored), func(s sink.Stored) bool { return entry.Garbage(s.Handle) })

	// Do it, and see what is really left. A sweep also finds what no handle names.
	var sweepErr error
	removable := func(s sink.Stored) bool { return entry.Garbage(s.Handle) || !ownedBy(entry, s.Handle) }
	if !dryRun && entry.Lost == "" {
		if slices.ContainsFunc(stored, removable) {
			if entry, err = j.sink.Update(ctx, date, condemn); err != nil {
				return err
			}
		}
		sweepErr = j.sink.Sweep(ctx, date)
		if left, err = j.sink.Stored(ctx, date); err != nil {
			return errors.Join(sweepErr, err)
		}
	}
	for _, s := range stored {
		switch {
		case !slices.ContainsFunc(left, func(l sink.Stored) bool { return l.Handle == s.Handle }):
			c.Freed.add(s)
		case !ownedBy(entry, s.Handle):
			c.Orphaned.add(s)
		case !slices.Contains(entry.Homes(), s.Handle) && !entry.Garbage(s.Handle):
			c.Live.add(s)
		}
	}
	return sweepErr
}

// endCommit aborts the open intent if its run is dead, and returns the entry as it is then.
func (j *Job) endCommit(ctx context.Context, date period.Period, e ledger.Entry, silentSince time.Time, dryRun bool) (ledger.Entry, error) {
	fence := e.Intent.Fence
	if heardFrom(&e, fence.N, silentSince) {
		return e, nil
	}
	if !dryRun {
		return j.sink.Abort(ctx, date, fence)
	}
	found, err := j.sink.Inspect(ctx, date, &e.Intent.Next, sink.Trust)
	if found.Occupied && found.Damage == nil {
		e.Commit()
	} else {
		e.Abandon()
		e.Reap(fence)
	}
	return e, err
}

func heardFrom(e *ledger.Entry, n int64, since time.Time) bool {
	return slices.ContainsFunc(e.Tickets, func(t ledger.Ticket) bool { return t.N == n && t.Seen > since.Unix() })
}

func ownedBy(e ledger.Entry, h ledger.Handle) bool {
	fence, _ := h.Fence()
	return fence.Ledger == e.ID
}

// reap fences out dead runs that have staging, oldest first, up to the first that may be alive.
func reap(e *ledger.Entry, stored []sink.Stored, silentSince time.Time) {
	for n := max(e.Floor, e.Reaped+1); n <= e.Issued; n++ {
		var attempts, killed int
		for _, s := range stored {
			if fence, _ := s.Handle.Fence(); fence == (ledger.Fence{Ledger: e.ID, N: n}) {
				attempts++
				if killedHere(s.Handle) {
					killed++
				}
			}
		}
		if attempts == 0 {
			continue // it may be alive, but has no work to lose
		}
		if heardFrom(e, n, silentSince) && killed < attempts {
			return
		}
		e.Reaped = n
	}
}
