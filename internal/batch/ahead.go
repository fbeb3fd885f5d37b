package batch

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

const aheadBatches = 4

var errClosed = errors.New("the rows have been closed")

// Ahead reads a stream on a goroutine of its own, a few batches ahead, from the
// first Next on. Close calls interrupt, which should cut a slow Next of from
// short, and then closes from.
func Ahead(from Reader, interrupt func()) Reader {
	return &ahead{from: from, schema: from.Schema(), interrupt: interrupt, closing: make(chan struct{}), err: errClosed}
}

type ahead struct {
	from      Reader // nil once closed
	schema    *arrow.Schema
	interrupt func()
	batches   chan arrow.RecordBatch
	closing   chan struct{}
	// err is set before batches is closed.
	err error
}

func (a *ahead) Schema() *arrow.Schema { return a.schema }

func (a *ahead) Next() (arrow.RecordBatch, error) {
	if a.from == nil {
		return nil, errClosed
	}
	if a.batches == nil {
		a.batches = make(chan arrow.RecordBatch, aheadBatches)
		go func() {
			defer close(a.batches)
			a.err = CatchPanic("making the rows", a.fill)
		}()
	}
	if b, ok := <-a.batches; ok {
		return b, nil
	}
	return nil, a.err
}

// fill sends batches until the stream ends or is closed.
func (a *ahead) fill() error {
	for {
		b, err := a.from.Next()
		if err != nil {
			return err
		}
		select {
		case a.batches <- b:
		case <-a.closing:
			b.Release()
			return errClosed
		}
	}
}

func (a *ahead) Close() error {
	from := a.from
	if from == nil {
		return nil
	}
	close(a.closing)
	a.interrupt()
	if a.batches != nil {
		for b := range a.batches {
			b.Release()
		}
	}
	a.from = nil
	return from.Close()
}
