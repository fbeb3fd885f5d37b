package parquet

import (
	"cmp"
	"context"

	"github.com/idemdata/idem/internal/batch"
)

// delivery is a full row group that is encoded and written while more rows arrive.
type delivery struct {
	encoded, written chan struct{}
	// err is set before written is closed. It may be an earlier delivery's.
	err error
}

// send adds a row group to the backlog. One group is encoded at a time, while the one before it is written.
func (w *writer) send(ctx context.Context, p *partition, g *rowGroup) {
	var before *delivery
	if n := len(w.backlog); n > 0 {
		before = w.backlog[n-1]
	}
	d, leaves := &delivery{encoded: make(chan struct{}), written: make(chan struct{})}, w.segment.dictionaries()
	w.backlog = append(w.backlog, d)
	go func() {
		defer close(d.written)
		if before != nil {
			<-before.encoded
		}
		var group encodedGroup
		err := batch.CatchPanic(writing, func() (err error) {
			group, err = w.encode(g, leaves)
			return err
		})
		if before != nil {
			<-before.written
			err = cmp.Or(before.err, err)
		}
		close(d.encoded)
		if err == nil {
			err = batch.CatchPanic(writing, func() error { return w.files.append(ctx, p, group) })
		}
		d.err = err
	}()
}

// catchUp waits for the oldest deliveries, for as long as it is behind.
func (w *writer) catchUp(behind func() bool) (err error) {
	for ; len(w.backlog) > 0 && (err != nil || behind()); w.backlog = w.backlog[1:] {
		<-w.backlog[0].written
		err = w.backlog[0].err
	}
	return err
}

func always() bool { return true }
