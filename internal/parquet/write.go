package parquet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/parquet/column"
)

const writing = "writing Parquet"

// limits are the writer's sizes. A row's weight is about its size before any encoding.
type limits struct {
	// These decide where row groups and files end, so changing them changes the output.
	groupRows, groupWeight int
	fileBytes, footerBytes int64

	// These only trade memory for speed.
	segmentRows, segmentWeight int
	heldBytes                  int // of pieces in memory, before they spill
	streams                    int // files that stay open while rows arrive
	openFiles                  int
	backlogGroups              int // full row groups that wait to be written
}

var defaultLimits = limits{
	groupRows: 1 << 17, groupWeight: 32 << 20, fileBytes: 256 << 20, footerBytes: 4 << 20,
	segmentRows: 1 << 16, segmentWeight: 12 << 20, heldBytes: 64 << 20, streams: 6, openFiles: 12, backlogGroups: 8,
}

// Write stores rows in a folder for each value of the partition columns, in
// their order. Without rows it makes no files. It leaves closing rows to the
// caller, and closes every file that it created, also when it fails.
func Write(ctx context.Context, rows batch.Reader, partitionBy []string, to Target) (Layout, error) {
	return write(ctx, rows, partitionBy, to, defaultLimits)
}

func write(ctx context.Context, rows batch.Reader, partitionBy []string, to Target, sizes limits) (Layout, error) {
	if rows.Schema().NumFields() == 0 {
		return Layout{}, expectNoRows(rows)
	}
	w, err := newWriter(rows.Schema(), partitionBy, to, sizes)
	if err != nil {
		return Layout{}, err
	}
	defer w.cleanUp()
	for b, err := range batch.All(rows) {
		if err != nil {
			return Layout{}, fmt.Errorf("%w", err)
		}
		if err := w.add(ctx, b); err != nil {
			return Layout{}, err
		}
	}
	return w.finish(ctx)
}

func expectNoRows(rows batch.Reader) error {
	for b, err := range batch.All(rows) {
		if err != nil {
			return fmt.Errorf("%w", err)
		}
		if b.NumRows() > 0 {
			return fault.Errorf(fault.Data, "the rows have no columns, which Parquet cannot store; keep at least one")
		}
	}
	return nil
}

type writer struct {
	limits
	router  *router
	segment *segment
	spill   spill
	files   *fileFormat

	largeEncoders chan *encoder
	streaming     int
	// backlog holds the row groups that are on their way to the Target, oldest first.
	backlog []*delivery
}

func newWriter(s *arrow.Schema, partitionBy []string, to Target, sizes limits) (*writer, error) {
	r, err := newRouter(s, partitionBy)
	if err != nil {
		return nil, err
	}
	var fields []arrow.Field
	var places []int
	for place, field := range s.Fields() {
		if len(s.FieldIndices(field.Name)) > 1 {
			return nil, fault.Errorf(fault.Settings, "two columns are named %q; give each its own name", field.Name)
		}
		if !r.isKey(place) {
			fields, places = append(fields, field), append(places, place)
		}
	}
	stored, err := column.NewSchema(fields)
	if err != nil {
		return nil, err
	}
	files, err := newFileFormat(fields, stored, to, sizes)
	if err != nil {
		return nil, err
	}
	return &writer{
		limits: sizes, router: r, segment: newSegment(stored, places, r, sizes), files: files,
		largeEncoders: make(chan *encoder, 2),
	}, nil
}

func (w *writer) add(ctx context.Context, b arrow.RecordBatch) error {
	for first := 0; first < int(b.NumRows()); {
		if err := ctx.Err(); err != nil {
			return err
		}
		rows, err := w.segment.add(b, first)
		if err != nil {
			return err
		}
		if first += rows; w.segment.full() {
			if err := w.drain(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// drain empties the segment, sends off the row groups that it can, and spills if too much is left.
func (w *writer) drain(ctx context.Context) error {
	filled := w.segment.filled
	if err := w.segment.deal(&w.spill); err != nil {
		return err
	}
	for _, p := range filled {
		if !p.streams && w.streaming < w.streams {
			p.streams = true
			w.streaming++
		}
		for ; p.streams && len(p.groups) > 1; p.groups = p.groups[1:] {
			w.send(ctx, p, p.groups[0])
		}
	}
	if err := w.catchUp(func() bool { return len(w.backlog) > w.backlogGroups || w.holdsTooMuch() }); err != nil || !w.holdsTooMuch() {
		return err
	}
	return w.spill.moveOut(w.router.partitions, w.heldBytes/2)
}

func (w *writer) holdsTooMuch() bool { return w.spill.held.Load() > int64(w.heldBytes) }

// finish writes what is left of each partition, several at a time.
func (w *writer) finish(ctx context.Context) (Layout, error) {
	if err := w.segment.deal(&w.spill); err != nil {
		return Layout{}, err
	}
	if err := w.catchUp(always); err != nil {
		return Layout{}, err
	}
	var tasks errgroup.Group
	tasks.SetLimit(w.openFiles)
	// Files outlive the tasks' context: a failure elsewhere must not cut their Close short.
	going, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	room, leaves := semaphore.NewWeighted(int64(w.groupWeight)), w.segment.dictionaries()
	for _, streams := range []bool{true, false} { // files that are open go first, to keep within openFiles
		for _, p := range w.router.partitions {
			if p.streams == streams && going.Err() == nil {
				tasks.Go(func() error {
					err := batch.CatchPanic(writing, func() error { return w.finishPartition(ctx, going, p, leaves, room) })
					if err != nil {
						stop(err)
					}
					return err
				})
			}
		}
	}
	if err := tasks.Wait(); err != nil || going.Err() != nil {
		return Layout{}, cmp.Or(ctx.Err(), context.Cause(going))
	}
	layout := Layout{Partitions: len(w.router.partitions), Keys: w.router.keys}
	for _, p := range w.router.partitions {
		layout.Files = append(layout.Files, p.output.files...)
	}
	slices.SortFunc(layout.Files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return layout, nil
}

func (w *writer) finishPartition(ctx, going context.Context, p *partition, leaves []column.Dictionary, room *semaphore.Weighted) error {
	for _, g := range p.groups {
		if g.rows == 0 {
			continue
		}
		weight := int64(min(g.weight, w.groupWeight))
		if err := room.Acquire(going, weight); err != nil {
			return err
		}
		group, err := w.encode(g, leaves)
		if err == nil {
			err = w.files.append(ctx, p, group)
		}
		if room.Release(weight); err != nil {
			return err
		}
	}
	return w.files.finish(&p.output)
}

// cleanUp closes what a failure left open. That failure is the one to report.
func (w *writer) cleanUp() {
	_ = w.catchUp(always)
	for _, p := range w.router.partitions {
		if p.output.file != nil {
			_ = p.output.file.to.Close()
		}
	}
	w.spill.close()
}
