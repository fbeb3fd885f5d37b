package transform

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
)

// input is the stream that a step reads. It skips empty batches, repeats the error that
// ended the stream, and leaves closing the stream to its owner.
type input struct {
	batch.Reader
	ctx     context.Context
	hasRows bool
	err     error
}

func (f *input) Next() (arrow.RecordBatch, error) {
	for f.err == nil {
		if f.err = f.ctx.Err(); f.err != nil {
			break
		}
		var b arrow.RecordBatch
		if b, f.err = f.Reader.Next(); f.err != nil {
			break
		}
		if b.NumRows() > 0 {
			f.hasRows = true
			return b, nil
		}
		b.Release()
	}
	return nil, f.err
}

func (f *input) Close() error { return nil }

// empty reports whether the whole stream has no rows. It may use up a batch to find out.
func (f *input) empty() bool {
	if b, err := f.Next(); err == nil {
		b.Release()
	}
	return !f.hasRows && batch.IsEnd(f.err)
}

// drain reads to the end, where a source checks that its input has not changed, and finishes its counts.
func (f *input) drain() error {
	for _, err := range batch.All(f) {
		if err != nil {
			return err
		}
	}
	return nil
}
