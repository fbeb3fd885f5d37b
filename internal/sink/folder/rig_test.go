package folder

import (
	"context"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/sink/sinktest/hivetest"
	"github.com/idemdata/idem/pipeline"
)

type row = sinktest.Row

var (
	day     = sinktest.Day(1)
	oldRows = []row{{ID: 1, State: "CT"}, {ID: 2, State: "NY"}}
	newRows = []row{{ID: 3, State: "NY"}, {ID: 4, State: "PA"}}
)

const nyFile = "state=NY/part-00000.parquet"

// rig is a sink on top/out.
type rig struct {
	testing.TB
	top       string
	settings  pipeline.Sink
	sink      *Sink
	dateFiles dateFiles
}

func newRig(t testing.TB) *rig {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	r := &rig{TB: t, top: top, settings: pipeline.Sink{Path: top + "/out/{run_id}", PartitionBy: []string{sinktest.StateColumn}}}
	r.sink = r.open("conformance", "out/{run_id}")
	r.dateFiles = r.sink.dateFiles(day)
	return r
}

func (r *rig) open(name, path string) *Sink {
	r.Helper()
	settings := r.settings
	settings.Path = path
	s, err := New(&pipeline.Pipeline{Name: name, Dir: r.top, Sink: settings}, day.Calendar())
	must(r, err)
	return s
}

func attempt(rows []row) *sinktest.Attempt {
	return &sinktest.Attempt{RunID: rand.Text(), Day: 1, Rows: rows, Keep: 1}
}

func (r *rig) run(rows []row) error { return attempt(rows).Run(r.Context(), r.sink) }

func (r *rig) do(steps ...func(context.Context, sink.Sink) error) {
	r.Helper()
	for _, step := range steps {
		must(r, step(r.Context(), r.sink))
	}
}

// killAfter runs rows in a process that dies after the named step.
func (r *rig) killAfter(step string, rows []row) {
	r.Helper()
	backup := filepath.Join(r.TempDir(), "top")
	must(r, os.CopyFS(backup, os.DirFS(r.top)))
	for n := int64(1); ; n++ {
		at, killed := sinktest.Kill(r.TB.(*testing.T), r.settings, attempt(rows), n)
		if at == step {
			return
		} else if !killed {
			r.Fatalf("no step is called %q", step)
		}
		must(r, os.RemoveAll(r.top))
		must(r, os.CopyFS(r.top, os.DirFS(backup)))
	}
}

// resolved carries on with an open intent, as its run's next attempt would, and returns the entry.
func (r *rig) resolved() ledger.Entry {
	r.Helper()
	e, err := r.sink.Entry(r.Context(), day)
	if must(r, err); e.Intent == nil {
		return e
	}
	if _, err := r.sink.Write(r.Context(), day, e.Intent.Fence); err != nil {
		fails(r, err, fault.Moved)
	}
	e, err = r.sink.Entry(r.Context(), day)
	must(r, err)
	return e
}

func (r *rig) holds(dir string, want []row) {
	r.Helper()
	if got := sorted(hivetest.Rows(r, readTree(r, dir))); !slices.Equal(got, want) {
		r.Fatalf("%s holds %v, want %v", dir, got, want)
	}
}

func (r *rig) shows(want []row) {
	r.Helper()
	r.holds(r.dateFiles.Published, want)
}

func (r *rig) scan(h ledger.Handle) []row {
	r.Helper()
	scanned, err := r.sink.Scan(r.Context(), day, h, nil)
	must(r, err)
	rows, err := sinktest.Collect(scanned)
	must(r, err)
	return sorted(rows)
}

func (r *rig) stored() []sink.Stored {
	r.Helper()
	stored, err := r.sink.Stored(r.Context(), day)
	must(r, err)
	return stored
}

func sorted(rows []row) []row {
	slices.SortFunc(rows, func(a, b row) int { return int(a.ID - b.ID) })
	return rows
}

func names(t testing.TB, dir string) []string { return slices.Sorted(maps.Keys(readTree(t, dir))) }

func fails(t testing.TB, err error, kind fault.Kind, says ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || slices.ContainsFunc(says, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		t.Fatalf("got %v of kind %q, want kind %q and the words %q", err, fault.KindOf(err), kind, says)
	}
}
