package sinktest

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Day returns a day of March 2024 in UTC.
func Day(n int) period.Period {
	return calendar.At(time.Date(2024, time.March, n, 0, 0, 0, 0, time.UTC))
}

var calendar = period.Calendar{Unit: period.Day, Zone: time.UTC}

// Attempt takes a sink through a run's steps, as the engine does. Attempts
// with one RunID are retries of one run.
type Attempt struct {
	RunID   string
	Day     int
	Rows    []Row
	Rejects string
	Keep    int
	// Restore makes the run a rollback to this version.
	Restore *ledger.Version

	// Plan is filled in by Begin and Stage.
	Plan ledger.Plan
	done bool
}

// Begin claims the sink, takes the run's fence, and recovers an interrupted commit.
func (a *Attempt) Begin(ctx context.Context, s sink.Sink) error {
	if err := s.UpdateHead(ctx, func(*ledger.Head) error { return nil }); err != nil {
		return err
	}
	e, err := s.Update(ctx, Day(a.Day), func(e *ledger.Entry) error {
		a.Plan.Fence = e.Issue(a.RunID)
		return nil
	})
	if err == nil && e.Intent != nil {
		e, err = s.Recover(ctx, Day(a.Day))
	}
	if a.done = e.Done(a.Plan.Fence); a.done || err != nil {
		return err
	}
	return e.Admit(a.Plan.Fence)
}

// Stage stages the run's content under a new handle.
func (a *Attempt) Stage(ctx context.Context, s sink.Sink) (err error) {
	fence := a.Plan.Fence
	next := ledger.Version{Fence: fence, Home: fence.NewStaging(), Run: ledger.Run{ID: a.RunID}}
	a.Plan.Keep = a.Keep
	if a.Restore != nil {
		a.Plan.Restores = a.Restore.Home
		next.Output, err = s.Restage(ctx, Day(a.Day), next.Home, *a.Restore)
	} else {
		content := sink.Content{Rows: Batches(Day(a.Day), a.Rows)}
		defer content.Rows.Close()
		if a.Rejects != "" {
			content.Rejects = func() (io.ReadSeeker, error) { return strings.NewReader(a.Rejects), nil }
		}
		next.Output, err = s.Stage(ctx, Day(a.Day), next.Home, content)
	}
	a.Plan.Next = next
	return err
}

// Clear records the run's intent.
func (a *Attempt) Clear(ctx context.Context, s sink.Sink) error {
	return s.Clear(ctx, Day(a.Day), a.Plan)
}

// Write commits the run's intent.
func (a *Attempt) Write(ctx context.Context, s sink.Sink) error {
	_, err := s.Write(ctx, Day(a.Day), a.Plan.Fence)
	return err
}

// Run takes every step, unless the run has finished already.
func (a *Attempt) Run(ctx context.Context, s sink.Sink) error {
	for _, step := range []func(context.Context, sink.Sink) error{a.Begin, a.Stage, a.Clear, a.Write} {
		if err := step(ctx, s); err != nil || a.done {
			return err
		}
	}
	return nil
}
