package folder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/pipeline"
)

func TestBadPathsAreRefused(t *testing.T) {
	for _, path := range []string{"", "out", "out/{dd}", "out/{date}/..", "out/{date}/../x", "out/{date}/{run}"} {
		_, err := New(&pipeline.Pipeline{Sink: pipeline.Sink{Path: path}}, day.Calendar())
		fails(t, err, fault.Settings, "sink.path")
	}
}

func TestWhereTheLedgerGoes(t *testing.T) {
	r := newRig(t)
	r.top += "/{date}"
	for path, want := range map[string][]string{
		"out/{run_id}/":      {r.top + "/out", r.top + "/out.idem"},
		"./a/../b/dt={date}": {r.top + "/b", r.top + "/b.idem"},
		"{run_id}":           {r.top, r.top + ".idem"},
		"/{run_id}":          {"/", "/.idem"},
		"/dev/{run_id}":      {"/dev", "/dev/.idem"}, // a mount point
	} {
		if got := r.open("p", path).Reserved(); !slices.Equal(got, want) {
			t.Errorf("%s reserves %q, want %q", path, got, want)
		}
	}
	s := r.open("p", "out/dt={date}/data")
	must(t, attempt(oldRows).Run(t.Context(), s))
	if want := r.top + "/out/dt=2024-03-01/data"; s.Place(day) != want {
		t.Errorf("the date is at %s, want %s", s.Place(day), want)
	}
	r.holds(s.Place(day), oldRows)
}

func TestLookingAndDryRunsLeaveNothing(t *testing.T) {
	r := newRig(t)
	_, err := r.sink.Head(t.Context())
	must(t, err)
	r.sink.Guarantee()
	must(t, r.sink.Sweep(t.Context(), day))
	h := new(ledger.Entry).Issue("dry").NewStaging()
	_, err = r.sink.Stage(t.Context(), day, h, sink.Content{Rows: sinktest.Batches(day, oldRows)})
	must(t, err)
	must(t, r.sink.Discard(t.Context(), day, h))
	if left, _ := os.ReadDir(r.top); len(left) > 0 {
		t.Fatalf("%v is left", left)
	}
}

func TestEveryNameOfAFolderLeadsToOneLedger(t *testing.T) {
	r := newRig(t)
	elsewhere, err := os.MkdirTemp("/dev/shm", "idem-test-") // another filesystem, where there is one
	if err != nil {
		elsewhere = r.top + "/elsewhere"
	}
	t.Cleanup(func() { _ = os.RemoveAll(elsewhere) })
	must(t, os.Symlink(elsewhere+"/real", r.top+"/out")) // not made yet
	must(t, r.run(oldRows))
	must(t, r.run(newRows))
	r.holds(elsewhere+"/real/20240301", newRows)
	_, err = r.open("another", elsewhere+"/real/{run_id}").Head(t.Context())
	fails(t, err, fault.Settings, "belongs to")
	if g := r.sink.Guarantee(); !g.Atomic || g.Warnings != nil {
		t.Fatalf("the guarantee is %+v", g)
	}
}

func TestTheChoiceOfLedgerIsStable(t *testing.T) {
	for _, first := range []bool{false, true} {
		r := newRig(t)
		must(t, os.Mkdir(r.top+"/out", 0o777))
		for i, parentWritable := range []bool{first, !first} {
			r.sink.disk.writable = func(string) bool { return parentWritable }
			must(t, r.run([][]row{oldRows, newRows}[i]))
			inside, warned := exists(r.top+"/out/.idem"), len(r.sink.Guarantee().Warnings) == 1
			if inside == first || warned != inside || exists(r.top+"/out.idem") == inside {
				t.Fatalf("first writable: %t; the ledger is inside: %t, with a warning: %t", first, inside, warned)
			}
		}
		if e := r.resolved(); len(e.Retired) != 1 || e.Retired[0].Unmanaged {
			t.Fatalf("the second run did not find the first: %+v", e)
		}
	}
}

func TestOneOwnerAndNoNesting(t *testing.T) {
	r := newRig(t)
	claim := func(name, path string) error { return r.open(name, path).UpdateHead(t.Context(), nil) }
	must(t, claim("adhoc", "a/out/{run_id}"))
	must(t, claim("parking", "a/out/{run_id}"))
	must(t, claim("adhoc", "a/out/{run_id}"))
	must(t, claim("other", "a/out2/{run_id}"))
	before := names(t, r.top)
	fails(t, claim("other", "a/out/{run_id}"), fault.Settings, `belongs to the pipeline "parking"`)
	fails(t, claim("parking", "a/out/{date}"), fault.Settings, "laid out")
	for _, path := range []string{"a/out/20240301/x/{date}", "a/out/summary/{date}", "a/out.idem/{date}", "a/out.idem/dates/{date}"} {
		fails(t, claim("other", path), fault.Settings, "lies inside", "out.idem")
	}
	for _, path := range []string{"a/{date}", "{yyyy}/{mm}/{dd}"} {
		fails(t, claim("other", path), fault.Settings, "holds the folder", "out.idem")
	}
	if after := names(t, r.top); !slices.Equal(before, after) {
		t.Fatalf("refused claims changed %q to %q", before, after)
	}

	must(t, r.run(oldRows))
	write(t, r.dateFiles.Published+"/moved-here.idem/head.json", "{}")
	fails(t, r.run(newRows), fault.Settings, "moved-here.idem")
}

func TestNeighboursKeepTheirBytes(t *testing.T) {
	r := newRig(t)
	neighbours := []string{"t/day=202403010/x", "t/day=2024030/x", "t_old/day=20240301/x", "t/README"}
	for _, name := range neighbours {
		write(t, filepath.Join(r.top, name), name)
	}
	r.sink = r.open("p", "t/day={run_id}")
	for _, rows := range [][]row{oldRows, newRows, nil} {
		must(t, r.run(rows))
	}
	files := readTree(t, r.top)
	for _, name := range neighbours {
		if string(files[name]) != name {
			t.Errorf("%s was touched", name)
		}
	}
	want := []string{"README", "day=2024030/x", "day=20240301/_SUCCESS", "day=202403010/x"}
	if got := names(t, r.top+"/t"); !slices.Equal(got, want) {
		t.Fatalf("the folder holds %q, want %q", got, want)
	}
}

// A reader of out/** must never meet staged or retired rows.
func TestOnlyPublishedFilesAreEverInTheRoot(t *testing.T) {
	r := newRig(t)
	must(t, r.run(oldRows))
	ctx := sink.Observe(t.Context(), func(step string) {
		if got := names(t, r.top+"/out"); len(got) != 3 || slices.ContainsFunc(got, func(name string) bool { return !strings.HasPrefix(name, "20240301/") }) {
			t.Errorf("after %q the root holds %q", step, got)
		}
	})
	must(t, attempt(newRows).Run(ctx, r.sink))
}
