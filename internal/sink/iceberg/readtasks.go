package iceberg

import (
	"cmp"
	"context"
	"io"
	"iter"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/batch"
)

// selection says which rows of a file are wanted: the date's, or all others.
type selection bool

const (
	ofDate       selection = true
	ofOtherDates selection = false
)

// funcReader is a batch.Reader over a function.
type funcReader struct {
	schema *arrow.Schema
	next   func() (arrow.RecordBatch, error)
	stop   func()
}

func (p funcReader) Schema() *arrow.Schema            { return p.schema }
func (p funcReader) Next() (arrow.RecordBatch, error) { return p.next() }

func (p funcReader) Close() error {
	if p.stop != nil {
		p.stop()
	}
	return nil
}

// readTasks streams rows of the table's files, less those that delete files take away. The columns include the date's.
func (st *dateState) readTasks(t *table.Table, tasks []table.FileScanTask, wanted selection, columns []string) (batch.Reader, error) {
	dates, err := st.dateRange(t.Schema())
	if err != nil {
		return nil, err
	}
	files, err := t.FS(st.files.ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(files.(*storage).ctx)
	// One file at a time, because the library holds back every batch that arrives early.
	options := []table.ScanOption{table.WithMaxConcurrency(1)}
	if columns != nil {
		options = append(options, table.WithSelectedFields(columns...))
	}
	schema, records, err := t.Scan(options...).ReadTasks(ctx, tasks)
	if err != nil {
		cancel()
		return nil, err
	}
	next, stop := pull(records)
	at := schema.FieldIndices(dates.field.Name)[0]
	return funcReader{schema: schema, stop: func() { cancel(); stop() }, next: func() (arrow.RecordBatch, error) {
		for {
			r, more := next()
			b, err := r.batch, r.err
			if !more {
				err = cmp.Or(ctx.Err(), io.EOF)
			}
			if err != nil {
				return nil, err
			}
			keep := make([]byte, b.NumRows())
			for row := range keep {
				if selection(dates.contains(b.Column(at), row)) == wanted {
					keep[row] = 1
				}
			}
			kept, err := batch.Filter(b, keep)
			b.Release()
			if err != nil || kept.NumRows() > 0 {
				return kept, err
			}
			kept.Release()
		}
	}}, nil
}

// pull is iter.Pull2 for callers on any thread. DuckDB asks for rows from cgo callbacks, which are
// locked to their threads, and resuming a coroutine from one of those ends the process.
func pull(records iter.Seq2[arrow.RecordBatch, error]) (next func() (record, bool), stop func()) {
	ahead := make(chan record)
	unwanted := make(chan struct{})
	go func() {
		defer close(ahead)
		for b, err := range records {
			select {
			case ahead <- record{b, err}:
			case <-unwanted:
				record{batch: b}.discard()
				return
			}
		}
	}()
	next = func() (record, bool) {
		r, more := <-ahead
		return r, more
	}
	return next, sync.OnceFunc(func() {
		close(unwanted)
		for r := range ahead {
			r.discard()
		}
	})
}

// record is one step of the library's iterator. Whoever receives it releases its batch.
type record struct {
	batch arrow.RecordBatch
	err   error
}

func (r record) discard() {
	if r.batch != nil {
		r.batch.Release()
	}
}
