package sinktest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"slices"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/pipeline"
)

const pipelineName = "conformance"

// bench is one case's place, and a sink on it. Its methods fail the test.
type bench struct {
	*testing.T
	Place
	sink sink.Sink
}

func newBench(t *testing.T, newPlace func(*testing.T) Place) *bench {
	b := &bench{T: t, Place: newPlace(t)}
	b.sink = b.open(pipelineName)
	return b
}

// open makes one more sink on the place, as another process would.
func (b *bench) open(name string) sink.Sink {
	b.Helper()
	s, err := open(&pipeline.Pipeline{Name: name, Sink: b.Sink}, calendar)
	b.must(err)
	b.Cleanup(func() {
		if err := s.Close(); err != nil {
			b.Errorf("closing the sink: %v", err)
		}
	})
	return s
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) fails(kind fault.Kind, err error) {
	b.Helper()
	if err == nil || fault.KindOf(err) != kind {
		b.Fatalf("got the error %v of kind %q, want one of kind %q", err, fault.KindOf(err), kind)
	}
}

func newAttempt(day int, rows []Row) *Attempt {
	return &Attempt{RunID: rand.Text(), Day: day, Rows: rows, Keep: 1}
}

// retry returns a fresh attempt of the same run.
func (a *Attempt) retry() *Attempt {
	return &Attempt{RunID: a.RunID, Day: a.Day, Rows: a.Rows, Rejects: a.Rejects, Keep: a.Keep, Restore: a.Restore}
}

func (b *bench) do(steps ...func(context.Context, sink.Sink) error) {
	b.Helper()
	for _, step := range steps {
		b.must(step(b.Context(), b.sink))
	}
}

// publish runs a date, and checks the result.
func (b *bench) publish(day int, rows []Row) ledger.Entry {
	b.Helper()
	b.do(newAttempt(day, rows).Run)
	return b.settled(day, rows)
}

func (b *bench) entry(day int) ledger.Entry {
	b.Helper()
	e, err := b.sink.Entry(b.Context(), Day(day))
	b.must(err)
	return e
}

func (b *bench) update(day int, change func(*ledger.Entry)) ledger.Entry {
	b.Helper()
	e, err := b.sink.Update(b.Context(), Day(day), func(e *ledger.Entry) error { change(e); return nil })
	b.must(err)
	return e
}

// abortOpenIntent does what gc does with the commit of a dead run.
func (b *bench) abortOpenIntent(day int) {
	b.Helper()
	if open := b.entry(day).Intent; open != nil {
		_, err := b.sink.Abort(b.Context(), Day(day), open.Fence)
		b.must(err)
	}
}

func (b *bench) shows(day int, want []Row) {
	b.Helper()
	if got := b.Read(Day(day)); !sameRows(got, want) {
		b.Fatalf("readers of %s see %v, want %v", Day(day), got, want)
	}
}

// showsOneOf checks what the sink guarantees at any instant.
func (b *bench) showsOneOf(day int, versions ...[]Row) {
	b.Helper()
	if !b.sink.Guarantee().Atomic && (b.Whole == nil || !b.Whole(Day(day))) {
		return
	}
	got := b.Read(Day(day))
	if !slices.ContainsFunc(versions, func(want []Row) bool { return sameRows(got, want) }) {
		b.Fatalf("readers of %s see %v, want one of %v", Day(day), got, versions)
	}
}

func (b *bench) scan(day int, h ledger.Handle) []Row {
	b.Helper()
	r, err := b.sink.Scan(b.Context(), Day(day), h, nil)
	b.must(err)
	rows, err := Collect(r)
	b.must(err)
	return rows
}

func (b *bench) holds(day int, h ledger.Handle, want []Row) {
	b.Helper()
	if got := b.scan(day, h); !sameRows(got, want) {
		b.Fatalf("the version %q of %s holds %v, want %v", h, Day(day), got, want)
	}
}

func (b *bench) inspect(day int, want *ledger.Version, depth sink.Depth) sink.Inspection {
	b.Helper()
	found, err := b.sink.Inspect(b.Context(), Day(day), want, depth)
	b.must(err)
	return found
}

// settled is current for a date that has no open intent either.
func (b *bench) settled(day int, rows []Row) ledger.Entry {
	b.Helper()
	e := b.current(day, rows)
	if e.Intent != nil {
		b.Fatalf("the entry has the open intent %+v", e.Intent)
	}
	return e
}

// current checks that readers, the ledger and the sink agree that a date holds rows.
func (b *bench) current(day int, rows []Row) ledger.Entry {
	b.Helper()
	b.shows(day, rows)
	e := b.entry(day)
	if e.Current == nil {
		b.Fatal("the entry has no version")
	}
	if n := e.Current.Output.Rows; n != int64(len(rows)) && n != -1 {
		b.Fatalf("the ledger counts %d rows, want %d", n, len(rows))
	}
	if damage := b.inspect(day, e.Current, sink.Reread).Damage; len(damage) > 0 {
		b.Fatalf("the published version is damaged: %q", damage)
	}
	if foreign := e.Current.Output.Rows == -1; !foreign && b.Whole != nil && !b.Whole(Day(day)) {
		b.Fatal("the date does not look whole to readers")
	}
	return e
}

// retired checks the contents of a date's retired versions, newest first.
func (b *bench) retired(day int, want ...[]Row) []ledger.Version {
	b.Helper()
	versions := b.entry(day).Retired
	if len(versions) != len(want) {
		b.Fatalf("%d versions are retired, want %d: %+v", len(versions), len(want), versions)
	}
	for i, v := range versions {
		b.holds(day, v.Home, want[i])
	}
	return versions
}

func (b *bench) stored(day int) []ledger.Handle {
	b.Helper()
	stored, err := b.sink.Stored(b.Context(), Day(day))
	b.must(err)
	var handles []ledger.Handle
	for _, s := range stored {
		handles = append(handles, s.Handle)
	}
	return handles
}

// noGarbage checks that the sink keeps nothing that the entry does not name.
func (b *bench) noGarbage(day int) {
	b.Helper()
	e := b.entry(day)
	for _, h := range b.stored(day) {
		if !slices.Contains(e.Homes(), h) {
			b.Fatalf("the sink still keeps %q, and the entry needs only %q", h, e.Homes())
		}
	}
}

func (b *bench) quarantines(day int, want string) {
	b.Helper()
	r, err := b.sink.Rejects(b.Context(), Day(day))
	if want == "" && errors.Is(err, fs.ErrNotExist) {
		return
	}
	b.must(err)
	defer r.Close()
	got, err := io.ReadAll(r)
	b.must(err)
	if string(got) != want || want == "" {
		b.Fatalf("the quarantine holds %q, want %q", got, want)
	}
}

// untouched returns a check that a date's published data has not been written since.
func (b *bench) untouched(day int) func() {
	rows, before := b.Read(Day(day)), ""
	if b.Fingerprint != nil {
		before = b.Fingerprint(Day(day))
	}
	return func() {
		b.Helper()
		b.shows(day, rows)
		if b.Fingerprint != nil && b.Fingerprint(Day(day)) != before {
			b.Fatalf("the data of %s was written again", Day(day))
		}
	}
}
