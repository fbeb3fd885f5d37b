package engine

import (
	"context"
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
	Freed Tally `json:"freed"`
	// Live is staging whose runs may still be going.
	Live Tally `json:"live"`
	// Orphaned is what a lost ledger entry kept. It may be retired versions, so only people delete it.
	Orphaned Tally `json:"orphaned"`
	// Strays is the files of unfinished commits that were removed besides.
	Strays Tally `json:"strays"`
}

// GC removes the retired versions beyond keep, and the staging of runs that are
// shut out, were killed on this machine, or have been silent for idle.
func (j *Job) GC(ctx context.Context, idle time.Duration, dryRun bool) (Collected, error) {
	var c Collected
	dates, err := j.knownDates(ctx)
	for _, date := range dates {
		if err == nil {
			err = j.collect(ctx, date, time.Now().Add(-idle), dryRun, &c)
		}
	}
	if tidier, ok := j.sink.(sink.Tidier); ok && err == nil {
		c.Strays.Count, c.Strays.Bytes, err = tidier.Tidy(ctx, dryRun)
	}
	return c, err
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
	tidy := func(e *ledger.Entry) error {
		e.Trim(j.keep())
		reap(e, stored, silentSince)
		return nil
	}
	_ = tidy(&entry)
	left := slices.DeleteFunc(slices.Clone(stored), func(s sink.Stored) bool { return entry.Garbage(s.Handle) })
	tidyNow := !dryRun && entry.Lost == "" && slices.ContainsFunc(stored, func(s sink.Stored) bool {
		return entry.Intent != nil || entry.Garbage(s.Handle) || !ownedBy(entry, s.Handle)
	})
	if tidyNow {
		if entry, err = j.sink.Update(ctx, date, tidy); err != nil {
			return err
		}
		if err := j.sink.Sweep(ctx, date); err != nil {
			return err
		}
		if left, err = j.sink.Stored(ctx, date); err != nil {
			return err
		}
	}
	for _, s := range stored {
		switch {
		case !slices.ContainsFunc(left, func(l sink.Stored) bool { return l.Handle == s.Handle }):
			c.Freed.add(s)
		case !ownedBy(entry, s.Handle):
			c.Orphaned.add(s)
		case !slices.Contains(entry.Homes(), s.Handle):
			c.Live.add(s)
		}
	}
	return nil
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
		heard := slices.ContainsFunc(e.Tickets, func(t ledger.Ticket) bool { return t.N == n && t.Seen > silentSince.Unix() })
		if heard && killed < attempts {
			return
		}
		e.Reaped = n
	}
}
