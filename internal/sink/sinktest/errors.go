package sinktest

import (
	"context"
	"sync"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink"
)

// failure describes how storage goes on once one step has failed.
type failure struct {
	name string
	kind fault.Kind
	// fails reports whether a later step fails too.
	fails func(first, step string) bool
}

var failures = []failure{
	{"once", fault.Transient, func(_, _ string) bool { return false }},
	{"refused every time", fault.Storage, func(first, step string) bool { return step == first }},
	{"from then on", fault.Transient, func(_, _ string) bool { return true }},
}

// word is what a run tells its user.
type word string

const (
	published word = "published"
	failed    word = "failed"
	pending   word = "pending"
)

// storageErrors fails a rerun at each of its storage steps. What the run says
// must be what readers see, then and after gc, and the next run must get through.
func storageErrors(t *testing.T, newPlace func(*testing.T) Place) {
	atEveryCheckpoint(t, func(t *testing.T, n int64) (reached bool) {
		b := newBench(t, newPlace)
		b.publish(1, rowsA)
		old, last := rowsA, rowsC
		for _, f := range failures {
			reached = b.failAt(n, f, old, last) || reached
			old, last = last, old
		}
		return reached
	})
}

// failAt tries to replace the rows old while the nth step fails, and then publishes last.
func (b *bench) failAt(n int64, f failure, old, last []Row) (reached bool) {
	next := rowsB
	var mu sync.Mutex
	var passed int64
	var first string
	ctx := sink.Inject(b.Context(), func(step string) error {
		mu.Lock()
		defer mu.Unlock()
		if passed++; passed == n {
			first = step
		}
		if passed == n || passed > n && f.fails(first, step) {
			return fault.Errorf(f.kind, "the step %q failed", step)
		}
		return nil
	})
	a := newAttempt(1, next)
	said := a.runToItsWord(ctx, b.sink)
	b.Logf("%q failed %s, and the run says %s", first, f.name, said)
	if said != published && f.name == "once" {
		b.Fatal("one transient error has ended the run")
	}
	want := map[word][]Row{published: next, failed: old}[said]
	if said == pending {
		b.showsOneOf(1, old, next)
	} else {
		b.shows(1, want)
	}

	// gc ends what is pending, and publishes nothing that readers do not see yet.
	seen := b.Read(Day(1))
	b.abortOpenIntent(1)
	if said == pending {
		if want = old; sameRows(seen, next) && sameRows(b.Read(Day(1)), next) {
			want = next
		}
	}
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	b.settled(1, want)

	b.publish(1, last)
	b.retired(1, want)
	b.noGarbage(1)
	return first != ""
}

// runToItsWord takes the steps as the workflow does: it retries transient errors, and aborts a commit that fails.
func (a *Attempt) runToItsWord(ctx context.Context, s sink.Sink) word {
	retried := func(step func(context.Context, sink.Sink) error) (err error) {
		for range 3 {
			if err = step(ctx, s); err == nil || fault.KindOf(err) != fault.Transient {
				break
			}
		}
		return err
	}
	if retried(a.Begin) != nil || retried(a.Stage) != nil {
		return failed
	}
	if retried(a.Clear) == nil && retried(a.Write) == nil {
		return published
	}
	switch entry, err := s.Abort(ctx, Day(a.Day), a.Plan.Fence); {
	case err != nil:
		return pending
	case entry.Done(a.Plan.Fence):
		return published
	}
	return failed
}
