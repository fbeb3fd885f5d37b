package parquet

import (
	"cmp"
	"context"

	"github.com/idemdata/idem/internal/batch"
)

// pendingGroup is a full row group that is encoded and written while more rows arrive.
type pendingGroup struct {
	encoded, written chan struct{}
	// err is set before written is closed. It may be an earlier pendingGroup's.
	err error
}

// writeLater encodes and writes a row group in the background. One group is encoded
// at a time, while the one before it is written.
func (w *writer) writeLater(ctx context.Context, p *partition, g *rowGroup) {
	var before *pendingGroup
	if n := len(w.pending); n > 0 {
		before = w.pending[n-1]
	}
	this, leaves := &pendingGroup{encoded: make(chan struct{}), written: make(chan struct{})}, w.segment.dictionaries()
	w.pending = append(w.pending, this)
	go func() {
		defer close(this.written)
		if before != nil {
			<-before.encoded
		}
		var group encodedGroup
		err := batch.CatchPanic(writing, func() (err error) {
			group, err = w.encode(g, leaves)
			return err
		})
		// Groups are written in order. The next may start encoding once this one's write can start.
		if before != nil {
			<-before.written
			err = cmp.Or(before.err, err)
		}
		close(this.encoded)
		if err == nil {
			err = batch.CatchPanic(writing, func() error { return w.files.append(ctx, p, group) })
		}
		this.err = err
	}()
}

// waitForPending waits for the oldest row groups while behind reports true, and for all once one has failed.
func (w *writer) waitForPending(behind func() bool) (err error) {
	for ; len(w.pending) > 0 && (err != nil || behind()); w.pending = w.pending[1:] {
		<-w.pending[0].written
		err = w.pending[0].err
	}
	return err
}

func always() bool { return true }
