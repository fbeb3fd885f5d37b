package sinktest

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink"
)

// rivalSilence is how long a rival may be silent before it counts as waiting for
// the lock. Guessing wrong only makes a race of the case, which a sink must survive too.
const rivalSilence = 150 * time.Millisecond

func pauses(t *testing.T, newPlace func(*testing.T) Place) {
	t.Run("WhileANewerRunGoes", func(t *testing.T) {
		atEveryCheckpoint(t, func(t *testing.T, n int64) bool {
			b := newBench(t, newPlace)
			b.publish(1, rowsA)
			attempts := []*Attempt{newAttempt(1, rowsB), newAttempt(1, rowsC)}
			errs, paused := b.overtake(attempts[0], attempts[1], n)
			b.latestWon(attempts, errs)
			old := b.entry(1).Retired
			if len(old) != 1 || old[0].Damaged || old[0].Unmanaged {
				b.Fatalf("the retired versions are %+v, want one that was committed", old)
			}
			b.scan(1, old[0].Home)
			return paused
		})
	})
	t.Run("WhileItsRetryGoes", func(t *testing.T) {
		atEveryCheckpoint(t, func(t *testing.T, n int64) bool {
			b := newBench(t, newPlace)
			b.publish(1, rowsA)
			a := newAttempt(1, rowsB)
			errs, paused := b.overtake(a, a.retry(), n)
			for _, err := range errs {
				if kind := fault.KindOf(err); err != nil && kind != fault.Moved && kind != fault.Superseded {
					b.Fatal(err)
				}
			}
			if errs[0] != nil && errs[1] != nil {
				b.Fatalf("neither attempt succeeded: %q", errs)
			}
			b.settled(1, rowsB)
			b.retired(1, rowsA)
			b.must(b.sink.Sweep(b.Context(), Day(1)))
			b.noGarbage(1)
			return paused
		})
	})
}

// overtake pauses slow at its nth Checkpoint until rival has finished or is
// waiting, and returns how each ended. Readers saw rowsA before.
func (b *bench) overtake(slow, rival *Attempt, n int64) (errs []error, paused bool) {
	b.Helper()
	errs = make([]error, 2)
	var running sync.WaitGroup
	reached, release := make(chan string, 1), make(chan struct{})
	resume := sync.OnceFunc(func() { close(release) })
	defer running.Wait()
	defer resume()
	start := func(i int, a *Attempt, observer func(string)) <-chan struct{} {
		s, ended := b.open(pipelineName), make(chan struct{})
		running.Go(func() {
			defer close(ended)
			errs[i] = a.Run(sink.Observe(b.Context(), observer), s)
		})
		return ended
	}

	var passed atomic.Int64
	slowEnded := start(0, slow, func(step string) {
		if at := passed.Add(1); at >= n { // its other goroutines stop too
			if at == n {
				reached <- step
			}
			<-release
		}
	})
	select {
	case step := <-reached:
		b.Logf("paused after %q", step)
		paused = true
	case <-slowEnded:
	}
	b.showsOneOf(slow.Day, rowsA, slow.Rows)

	steps := make(chan string, 1024)
	rivalEnded := start(1, rival, func(step string) {
		select {
		case steps <- step:
		default:
		}
	})
	for going := true; going; {
		select {
		case step := <-steps:
			going = !strings.HasPrefix(step, "waiting")
		case <-rivalEnded:
			going = false
		case <-time.After(rivalSilence):
			going = false
		}
	}
	return errs, paused
}
