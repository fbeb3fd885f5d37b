package raw

import (
	"context"
	"io"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/idemdata/idem/internal/fault"
)

// Recover, when deferred, turns a panic into an error that fails the run. A file
// must not bring down the worker that reads it, and another attempt would panic again.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fault.Errorf(fault.Data, "reading the input panicked, which is a bug in idem: %v\n%s", cause, debug.Stack())
	}
}

// Parallel decodes a stream's pieces on all cores, and gives the results in the stream's order.
type Parallel[T any] struct {
	ctx     context.Context
	cancel  context.CancelFunc
	ordered chan *task[T]
	running sync.WaitGroup
	release func(T)
}

// Work makes a result from a chunk, which it then owns. guesses are the stream's, as of that chunk.
type Work[T any] func(chunk *Chunk, guesses map[string]string) (T, error)

type task[T any] struct {
	piece   Piece
	guesses map[string]string
	done    chan struct{}
	result  T
	err     error
}

// Start begins to read a stream, with at most ahead results waiting for Next.
// release frees those that are never asked for. The caller must call Stop.
func Start[T any](ctx context.Context, stream Stream, ahead int, work Work[T], release func(T)) *Parallel[T] {
	p := &Parallel[T]{ordered: make(chan *task[T], ahead), release: release}
	p.ctx, p.cancel = context.WithCancel(ctx)
	todo := make(chan *task[T], ahead+1)
	for range runtime.GOMAXPROCS(0) {
		p.running.Go(func() {
			for t := range todo {
				t.err = t.run(p.ctx, work)
				close(t.done)
			}
		})
	}
	p.running.Go(func() {
		defer close(todo)
		for p.ctx.Err() == nil {
			t := &task[T]{done: make(chan struct{})}
			t.err = t.take(stream)
			// An error waits its turn too, so that the first fault in the input is the one reported.
			select {
			case p.ordered <- t:
			case <-p.ctx.Done():
				return
			}
			if t.err != nil {
				close(t.done)
				return
			}
			todo <- t
		}
	})
	return p
}

func (t *task[T]) take(stream Stream) (err error) {
	defer Recover(&err)
	t.piece, err = stream.Next()
	t.guesses = stream.Guesses()
	return err
}

func (t *task[T]) run(ctx context.Context, work Work[T]) (err error) {
	defer Recover(&err)
	if err := ctx.Err(); err != nil {
		return err
	}
	chunk, err := t.piece()
	if err == nil {
		t.result, err = work(chunk, t.guesses)
	}
	if err == io.EOF { //nolint:errorlint // only the stream may say that the rows have ended
		return io.ErrUnexpectedEOF
	}
	return err
}

// Next returns the next result, or the zero value after the last. It is not to be called after that, or after an error.
func (p *Parallel[T]) Next() (result T, err error) {
	select {
	case t := <-p.ordered:
		<-t.done
		if t.err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			return result, nil
		}
		return t.result, t.err
	case <-p.ctx.Done():
		return result, p.ctx.Err()
	}
}

// Stop waits until nothing uses the stream any more.
func (p *Parallel[T]) Stop() {
	p.cancel()
	p.running.Wait()
	for len(p.ordered) > 0 {
		if t := <-p.ordered; t.err == nil {
			p.release(t.result)
		}
	}
}
