package typing

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
)

// piece is a chunk with what has been worked out about it.
type piece struct {
	decode    raw.Piece
	delimiter string
	done      chan struct{}
	err       error

	chunk    *raw.Chunk
	keys     []string   // the columns' folded names
	profiles []*profile // nil for the columns that told nothing new
	sampled  bool       // the census has counted its values already

	batch      arrow.RecordBatch
	bad        []badRow
	misfitting []string // the keys of the columns that refused a value
}

func (p *piece) release() {
	if p.batch != nil {
		p.batch.Release()
	}
	if p.chunk != nil {
		p.chunk.Release()
	}
	p.batch, p.chunk = nil, nil
}

// pump decodes a stream's pieces and works on them on all cores, a bounded way ahead of its reader.
type pump struct {
	ctx     context.Context
	cancel  context.CancelFunc
	ordered chan *piece
	running sync.WaitGroup
}

func startPump(ctx context.Context, stream raw.Stream, r *rules, work func(*piece) error) *pump {
	workers := runtime.GOMAXPROCS(0)
	// Enough to keep the workers busy while the reader is at work on a row group.
	ahead := workers + 8
	p := &pump{ordered: make(chan *piece, ahead)}
	p.ctx, p.cancel = context.WithCancel(ctx)
	todo := make(chan *piece, ahead+1)
	for range workers {
		p.running.Go(func() {
			for next := range todo {
				if next.err = p.ctx.Err(); next.err == nil {
					next.err = process(next, r, work)
				}
				close(next.done)
			}
		})
	}
	p.running.Go(func() {
		defer close(todo)
		for p.ctx.Err() == nil {
			next := &piece{done: make(chan struct{}), delimiter: r.Source.Delimiter}
			if next.decode, next.err = stream.Next(); next.err != nil {
				close(next.done)
			} else if next.delimiter == "" {
				next.delimiter = stream.Guesses()["delimiter"]
			}
			last := next.err != nil
			select {
			case p.ordered <- next:
			case <-p.ctx.Done():
				return
			}
			if last {
				return
			}
			todo <- next
		}
	})
	return p
}

// process turns a panic into an error, because a file must not bring down the worker that reads it.
func process(p *piece, r *rules, work func(*piece) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &fault.Error{Kind: fault.Data, Err: fmt.Errorf("reading the input panicked, which is a bug in idem: %v\n%s", cause, debug.Stack())}
		}
	}()
	if p.chunk, err = p.decode(); err != nil {
		p.chunk = nil
		return err
	}
	r.prepare(p)
	return work(p)
}

// next returns the next piece, which the caller releases, or nil after the last.
func (p *pump) next() (*piece, error) {
	select {
	case next := <-p.ordered:
		if <-next.done; next.err == nil {
			return next, nil
		}
		next.release()
		if next.decode == nil && next.err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			return nil, nil
		}
		if next.err == io.EOF { //nolint:errorlint // it must not pass for the end of the rows
			return nil, io.ErrUnexpectedEOF
		}
		return nil, next.err
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}

// stop waits until nothing uses the stream any more.
func (p *pump) stop() {
	p.cancel()
	p.running.Wait()
	for len(p.ordered) > 0 {
		(<-p.ordered).release()
	}
}
