package engine

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/idemdata/idem/internal/cache"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

// These signs of life only help gc to guess which runs are dead. A wrong guess
// costs a run its work so far and nothing else, so their errors are ignored.

// showAlive notes in the ledger each minute that the run is alive, until stop is called.
func (j *Job) showAlive(ctx context.Context, date period.Period, fence ledger.Fence) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-time.After(time.Minute):
				_, _ = j.sink.Update(ctx, date, func(e *ledger.Entry) error {
					e.Touch(fence, now)
					return e.Admit(fence)
				})
			}
		}
	})
	return func() {
		cancel()
		done.Wait()
	}
}

// markAttempt holds a locked file while this process stages. Only a killed process leaves it behind.
func markAttempt(staging ledger.Handle) (unmark func()) {
	dir, err := cache.Dir("attempts")
	if err != nil {
		return func() {}
	}
	mark := flock.New(filepath.Join(dir, string(staging)))
	_, _ = mark.TryLock()
	return func() {
		_ = os.Remove(mark.Path())
		_ = mark.Close()
	}
}

// killedHere reports whether a process on this machine died while it wrote the staging.
func killedHere(staging ledger.Handle) bool {
	dir, err := cache.Dir("attempts")
	if err != nil {
		return false
	}
	mark := flock.New(filepath.Join(dir, string(staging)), flock.SetFlag(os.O_RDONLY))
	defer mark.Close()
	free, _ := mark.TryLock()
	return free
}
