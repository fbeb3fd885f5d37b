package parquet

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/idemdata/idem/internal/batch"
)

// maxWorkers bounds the working memory on a machine with many cores.
const maxWorkers = 8

// workersFor returns how many goroutines to use on so many values.
func workersFor(values int) int {
	const worthwhile = 8192
	return min(runtime.GOMAXPROCS(0), maxWorkers, 1+values/worthwhile)
}

// inParallel runs the tasks 0 to n-1 on the caller's goroutine and up to workers-1
// others, and returns the error of the first that failed. It never waits for a
// goroutine to start: while the other cores are busy, the caller does it all.
func inParallel(n, workers int, task func(worker, i int) error) error {
	var next atomic.Int64
	var left sync.WaitGroup
	left.Add(n)
	errs := make([]error, n)
	work := func(worker int) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = batch.CatchPanic("work on a Parquet column", func() error { return task(worker, i) })
			left.Done()
		}
	}
	for worker := 1; worker < min(workers, n); worker++ {
		go work(worker)
	}
	work(0)
	left.Wait()
	return cmp.Or(errs...)
}
