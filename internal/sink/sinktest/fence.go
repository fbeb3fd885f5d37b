package sinktest

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
)

func olderRunIsShutOut(b *bench) {
	older, newer := newAttempt(1, rowsA), newAttempt(1, rowsB)
	b.do(older.Begin, older.Stage, newer.Run)
	b.noGarbage(1)
	b.fails(fault.Superseded, older.Clear(b.Context(), b.sink))
	b.fails(fault.Superseded, older.Write(b.Context(), b.sink))
	b.fails(fault.Superseded, older.retry().Run(b.Context(), b.sink))
	b.settled(1, rowsB)

	older = newAttempt(1, rowsA)
	b.do(older.Begin, older.Stage)
	b.update(1, func(e *ledger.Entry) { e.Finish(e.Issue("a run that finds the date unchanged")) })
	b.fails(fault.Superseded, older.Clear(b.Context(), b.sink))
	b.settled(1, rowsB)
	b.retired(1)
}

func openIntent(b *bench) {
	b.publish(1, rowsA)
	a := newAttempt(1, rowsB)
	b.do(a.Begin, a.Stage, a.Clear)

	// Neither a change to the entry nor a sweep publishes it, or takes it from its run.
	b.update(1, func(e *ledger.Entry) { e.Issue("another run") })
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	if e := b.entry(1); !e.Intends(a.Plan.Fence) {
		b.Fatalf("the entry is %+v, want the run's intent", e)
	}
	b.shows(1, rowsA)
	b.do(a.Write)
	b.settled(1, rowsB)

	older, newer := newAttempt(1, rowsA), newAttempt(1, rowsC)
	b.do(older.Begin, newer.Begin, older.Stage, newer.Stage, older.Clear, newer.Clear)
	replaced := b.Read(Day(1))
	b.do(newer.Write)
	b.fails(fault.Superseded, older.Write(b.Context(), b.sink))
	b.settled(1, rowsC)
	b.retired(1, replaced)
	b.noGarbage(1)
}

func abortedCommitNeverLands(b *bench) {
	b.publish(1, rowsA)
	untouched := b.untouched(1)
	a := newAttempt(1, rowsB)
	b.do(a.Begin, a.Stage, a.Clear)
	for range 2 {
		e, err := b.sink.Abort(b.Context(), Day(1), a.Plan.Fence)
		if b.must(err); e.Done(a.Plan.Fence) {
			b.Fatal("aborting has committed the run")
		}
		b.noGarbage(1)
		b.fails(fault.Moved, a.Write(b.Context(), b.sink))
		b.fails(fault.Moved, a.Clear(b.Context(), b.sink))
	}
	b.do(newAttempt(1, rowsC).Begin)
	b.settled(1, rowsA)
	untouched()
}

func repeatAfterALaterRunIsSuperseded(b *bench) {
	a := newAttempt(1, rowsA)
	b.do(a.Run)
	b.publish(1, rowsB)
	b.do(a.Clear)
	b.fails(fault.Superseded, a.Write(b.Context(), b.sink))
	b.settled(1, rowsB)
}

func sweepSparesLiveRuns(b *bench) {
	b.publish(1, rowsA)
	b.publish(1, rowsB)
	live := newAttempt(1, rowsC)
	b.do(live.Begin, live.Stage)
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	b.holds(1, live.Plan.Next.Home, rowsC)
	b.retired(1, rowsA)

	b.update(1, func(e *ledger.Entry) { shutOutAll(e); e.Trim(0) })
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	b.noGarbage(1)
	b.fails(fault.Superseded, live.Clear(b.Context(), b.sink))
	b.settled(1, rowsB)
	b.publish(1, rowsC)
	b.retired(1, rowsB)
}

func datesAtOnce(b *bench) {
	contents := [][]Row{rowsA, rowsB, rowsC, rowsA, rowsB}
	var group errgroup.Group
	for i := range 4 {
		s := b.sink
		if i >= 2 {
			s = b.open(pipelineName)
		}
		group.Go(func() error {
			if err := newAttempt(i+1, contents[i+1]).Run(b.Context(), s); err != nil {
				return err
			}
			return newAttempt(i+1, contents[i]).Run(b.Context(), s)
		})
	}
	b.must(group.Wait())
	for i := range 4 {
		b.settled(i+1, contents[i])
		b.retired(i+1, contents[i+1])
	}
}

func runsOfOneDateAtOnce(b *bench) {
	for range 3 { // first on an empty date
		attempts := []*Attempt{newAttempt(1, rowsA), newAttempt(1, rowsB), newAttempt(1, rowsC)}
		errs := make([]error, len(attempts))
		var group errgroup.Group
		for i, a := range attempts {
			s := b.open(pipelineName)
			group.Go(func() error { errs[i] = a.Run(b.Context(), s); return nil })
		}
		b.must(group.Wait())
		b.latestWon(attempts, errs)
	}
}

// latestWon checks the end of runs that overlapped.
func (b *bench) latestWon(attempts []*Attempt, errs []error) {
	b.Helper()
	latest := slices.MaxFunc(attempts, func(a, b *Attempt) int { return int(a.Plan.Fence.N - b.Plan.Fence.N) })
	for i, err := range errs {
		// A run that is shut out may find its staging swept before it finds the fence.
		if kind := fault.KindOf(err); err != nil && (attempts[i] == latest || kind != fault.Superseded && kind != fault.Moved) {
			b.Fatalf("run %d failed, and the latest is run %d: %v", attempts[i].Plan.Fence.N, latest.Plan.Fence.N, err)
		}
	}
	b.settled(latest.Day, latest.Rows)
	b.must(b.sink.Sweep(b.Context(), Day(latest.Day)))
	b.noGarbage(latest.Day)
}

// shutOutAll fences out every run so far, as a later run would.
func shutOutAll(e *ledger.Entry) { e.Floor = e.Issued + 1 }
