package sinktest

import (
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
)

func publish(b *bench) {
	a := newAttempt(1, rowsA)
	b.do(a.Begin, a.Stage)
	staging := a.Plan.Next.Home
	if out := a.Plan.Next.Output; out.Rows != int64(len(rowsA)) || out.Digest == "" {
		b.Fatalf("staging gave %+v, want %d rows and a digest", out, len(rowsA))
	}
	b.holds(1, staging, rowsA)
	if !slices.Contains(b.stored(1), staging) {
		b.Fatalf("Stored lists %q, without the staging %q", b.stored(1), staging)
	}
	b.do(a.Clear)
	b.shows(1, nil)

	e, err := b.sink.Write(b.Context(), Day(1), a.Plan.Fence)
	b.must(err)
	if e.Current == nil || e.Current.Output.Digest != a.Plan.Next.Output.Digest || !e.Done(a.Plan.Fence) {
		b.Fatalf("Write returned %+v, want the staged version and a run that is done", e)
	}
	b.settled(1, rowsA)
	b.retired(1)
	b.noGarbage(1)
	b.holds(1, ledger.Published, rowsA)
	for _, depth := range []sink.Depth{sink.Glance, sink.Trust, sink.Reread} {
		if found := b.inspect(1, e.Current, depth); !found.Occupied || len(found.Damage) > 0 {
			b.Fatalf("Inspect at depth %d found %+v, want sound data", depth, found)
		}
	}
	if dates, err := b.sink.Dates(b.Context()); err != nil || !slices.Equal(dates, []string{Day(1).String()}) {
		b.Fatalf("Dates returned %q and %v, want just %s", dates, err, Day(1))
	}

	all, err := b.sink.Scan(b.Context(), Day(1), ledger.Published, nil)
	b.must(err)
	defer all.Close()
	if !slices.EqualFunc(all.Schema().Fields(), Schema.Fields(), func(a, b arrow.Field) bool {
		return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type)
	}) {
		b.Fatalf("Scan has the schema %v, want %v", all.Schema(), Schema)
	}
	b.must(all.Close())
	some, err := b.sink.Scan(b.Context(), Day(1), ledger.Published, []string{StateColumn, IDColumn})
	b.must(err)
	if rows, err := Collect(some); err != nil || !sameRows(rows, rowsA) {
		b.Fatalf("a scan of two columns gave %v and %v, want %v", rows, err, rowsA)
	}
}

func everyStepRepeats(b *bench) {
	b.publish(1, rowsA)
	untouched := b.untouched(1)
	a := newAttempt(1, rowsB)
	b.do(a.Begin, a.Stage)
	first := a.Plan
	b.do(a.Begin, a.Stage)
	if a.Plan.Fence != first.Fence || a.Plan.Next.Output != first.Next.Output {
		b.Fatalf("a retry planned %+v, and the first attempt %+v", a.Plan, first)
	}
	b.do(a.Clear, a.Clear)
	untouched()
	b.do(a.Write)
	b.noGarbage(1)

	untouched = b.untouched(1)
	b.do(a.Write, a.Clear, a.Write, a.retry().Run)
	b.must(b.sink.Clear(b.Context(), Day(1), first))
	untouched()
	b.settled(1, rowsB)
	b.retired(1, rowsA)
}

func shrinkingAndEmptyReruns(b *bench) {
	var many []Row
	for i := range 50 {
		many = append(many, Row{int64(i), []string{"NY", "NJ", "PA", "CT", "MA"}[i%5]})
	}
	b.publish(1, rowsA)
	b.publish(3, rowsB)
	before, after := b.untouched(1), b.untouched(3)
	for _, rows := range [][]Row{many, rowsC, nil, nil, rowsA} {
		b.publish(2, rows)
		b.holds(2, ledger.Published, rows)
		b.noGarbage(2)
		before()
		after()
	}
	b.publish(4, nil)
}

func identicalContentRetiresNothing(b *bench) {
	b.publish(1, rowsA)
	was := b.publish(1, rowsB)
	untouched := b.untouched(1)
	now := b.publish(1, rowsB)
	untouched()
	if now.Current.Fence != was.Current.Fence {
		b.Fatalf("the same content became another version: %+v after %+v", now.Current, was.Current)
	}
	b.retired(1, rowsA)
	b.noGarbage(1)
	b.publish(1, rowsC)
	b.retired(1, rowsB)
	b.noGarbage(1)
}

func keep(b *bench) {
	for keep := range 3 {
		day := keep + 1
		for _, rows := range [][]Row{rowsC, rowsA, rowsB, rowsC} {
			a := newAttempt(day, rows)
			a.Keep = keep
			b.do(a.Run)
			b.noGarbage(day)
		}
		b.settled(day, rowsC)
		b.retired(day, [][]Row{rowsB, rowsA}[:keep]...)
	}
}

// failing is a stream that ends in an error.
type failing struct {
	batch.Reader
	err error
}

func (f failing) Next() (arrow.RecordBatch, error) {
	b, err := f.Reader.Next()
	if err != nil {
		err = f.err
	}
	return b, err
}

func failedStagingLeavesNothing(b *bench) {
	b.publish(1, rowsA)
	untouched := b.untouched(1)
	a := newAttempt(1, rowsB)
	b.do(a.Begin)
	cause := fault.Errorf(fault.Data, "line 3 is bad")
	for _, content := range []sink.Content{
		{Rows: failing{Batches(Day(1), rowsB), cause}},
		{Rows: Batches(Day(1), rowsB), Rejects: func() (io.ReadSeeker, error) { return nil, cause }},
	} {
		_, err := b.sink.Stage(b.Context(), Day(1), a.Plan.Fence.NewStaging(), content)
		if b.fails(fault.Data, err); !errors.Is(err, cause) {
			b.Fatalf("the error %v does not wrap the content's", err)
		}
		b.noGarbage(1)
	}
	b.do(a.Stage)
	for range 2 {
		b.must(b.sink.Discard(b.Context(), Day(1), a.Plan.Next.Home))
	}
	b.noGarbage(1)
	untouched()
}

func unsealedStagingIsRefused(b *bench) {
	b.publish(1, rowsA)
	older, a := newAttempt(1, rowsC), newAttempt(1, rowsB)
	b.do(older.Begin, a.Begin, a.Stage)
	b.must(b.sink.Discard(b.Context(), Day(1), a.Plan.Next.Home))
	b.fails(fault.Moved, a.Clear(b.Context(), b.sink))
	b.fails(fault.Moved, a.Write(b.Context(), b.sink))
	b.settled(1, rowsA)

	b.do(older.Run) // a run that failed before its intent has shut out nobody
	b.settled(1, rowsC)
	b.do(a.Run)
	b.settled(1, rowsB)
}

const (
	rejectsA = `{"line":2,"cause":"too few fields"}` + "\n"
	rejectsB = `{"line":7,"cause":"not a number"}` + "\n"
)

func rejects(b *bench) {
	for _, c := range []struct {
		rows    []Row
		rejects string
	}{{rowsA, rejectsA}, {rowsA, rejectsB}, {rowsA, ""}, {rowsB, rejectsA}, {nil, rejectsB}, {rowsC, ""}} {
		a := newAttempt(1, c.rows)
		a.Rejects = c.rejects
		b.do(a.Run)
		b.settled(1, c.rows)
		b.quarantines(1, c.rejects)
	}
	a := newAttempt(1, rowsA)
	a.Rejects = rejectsA
	b.do(a.Begin, a.Stage)
	b.quarantines(1, "")
}

// restore rolls a date back to a retired version.
func (b *bench) restore(day int, v ledger.Version, want []Row) {
	b.Helper()
	a := newAttempt(day, nil)
	a.Restore = &v
	b.do(a.Run, a.Clear, a.Write)
	if e := b.settled(day, want); !e.Held || e.Current.Output.Digest != v.Output.Digest {
		b.Fatalf("after a rollback the entry is %+v with %+v, want it held with %+v", e, e.Current, v.Output)
	}
}

func rollback(b *bench) {
	a := newAttempt(1, rowsA)
	a.Rejects = rejectsA
	b.do(a.Run)
	b.publish(1, rowsB)
	gone := b.retired(1, rowsA)[0]
	b.restore(1, gone, rowsA)
	b.quarantines(1, rejectsA)
	b.retired(1, rowsB)
	b.noGarbage(1)

	if b.publish(1, nil).Held {
		b.Fatal("the date is still held after a run")
	}
	b.publish(1, rowsC)
	b.restore(1, b.retired(1, nil)[0], nil)

	again := newAttempt(1, nil)
	again.Restore = &gone
	if b.do(again.Begin); again.Stage(b.Context(), b.sink) == nil {
		b.Fatal("a version that is no longer kept was staged again")
	}
	b.noGarbage(1)
}

func damageIsFoundAndRepaired(b *bench) {
	b.publish(1, rowsA)
	e := b.publish(1, rowsB)
	b.Damage(Day(1))
	for _, depth := range []sink.Depth{sink.Trust, sink.Reread} {
		if len(b.inspect(1, e.Current, depth).Damage) == 0 {
			b.Fatalf("Inspect at depth %d missed the damage", depth)
		}
	}
	e = b.publish(1, rowsB)
	sound := slices.DeleteFunc(e.Retired, func(v ledger.Version) bool { return v.Damaged })
	if len(sound) != 1 {
		b.Fatalf("%d sound versions are retired after the repair, want the one from before", len(sound))
	}
	b.holds(1, sound[0].Home, rowsA)
	b.noGarbage(1)
}

func unmanagedDataIsRetired(b *bench) {
	b.publish(2, rowsC)
	b.Plant(Day(1), rowsA)
	if !b.inspect(1, nil, sink.Glance).Occupied || b.entry(1).Current != nil {
		b.Fatal("planted data should occupy its date, without a version in the ledger")
	}
	b.holds(1, ledger.Published, rowsA)
	b.publish(1, rowsB)
	old := b.retired(1, rowsA)[0]
	if !old.Unmanaged {
		b.Fatalf("the retired version %+v is not marked unmanaged", old)
	}
	b.restore(1, old, rowsA)
	b.retired(1, rowsB)
	b.settled(2, rowsC)
}

// A commit cannot lean on what Clear saw: any time may have passed since.
func changeBetweenClearAndWrite(b *bench) {
	b.publish(1, rowsB)
	same := newAttempt(1, rowsB)
	b.do(same.Begin, same.Stage, same.Clear)
	b.Damage(Day(1))
	b.do(same.Write)
	b.settled(1, rowsB)

	first := newAttempt(2, rowsB)
	b.do(first.Begin, first.Stage, first.Clear)
	b.Plant(Day(2), rowsA)
	b.do(first.Write)
	b.settled(2, rowsB)
	b.retired(2, rowsA)
}
