package folder

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
)

type fullFile struct{ *os.File }

func (f fullFile) Sync() error { return &fs.PathError{Op: "sync", Path: f.Name(), Err: syscall.ENOSPC} }

func TestFullDisk(t *testing.T) {
	r := newRig(t)
	must(t, r.run(oldRows))
	before := names(t, r.top)
	r.sink.disk.create = func(path string) (file, error) {
		f, err := os.Create(path)
		return fullFile{f}, err
	}
	fails(t, r.run(newRows), fault.Storage, "is full", r.top+"/out")
	if after := names(t, r.top); !slices.Equal(before, after) || len(r.stored()) > 0 {
		t.Fatalf("the failure changed %q to %q", before, after)
	}
	r.shows(oldRows)
}

func TestDiskThatFoldsCase(t *testing.T) {
	r := newRig(t)
	rows := []row{{ID: 1, State: "CADIL"}, {ID: 2, State: "Cadil"}}
	if write(t, r.top+"/case", ""); !exists(r.top + "/CASE") {
		must(t, r.run(rows))
		r.shows(rows)
		mkdir := r.sink.disk.mkdir
		r.sink.disk.mkdir = func(path string) error {
			siblings, _ := os.ReadDir(filepath.Dir(path))
			for _, twin := range siblings {
				if strings.EqualFold(twin.Name(), filepath.Base(path)) {
					_ = os.Symlink(twin.Name(), path) // now both names lead to one folder
				}
			}
			return mkdir(path)
		}
	}
	must(t, r.run(oldRows))
	fails(t, r.run(rows), fault.Data, `"state=CADIL"`, `"state=Cadil"`, "letter case")
	r.shows(oldRows)
}

func TestInspectNamesTheDamage(t *testing.T) {
	for _, c := range []struct {
		says   string
		glance bool
		damage func(t *testing.T, dir string)
	}{
		{`"` + nyFile + `" is missing`, true, func(t *testing.T, dir string) { must(t, os.Remove(dir+"/"+nyFile)) }},
		{`"_SUCCESS" is missing`, true, func(t *testing.T, dir string) { must(t, os.Remove(dir+"/_SUCCESS")) }},
		{`".x\n" is extra`, true, func(t *testing.T, dir string) { write(t, dir+"/.x\n", "x") }},
		{`"pipe" is extra`, true, func(t *testing.T, dir string) { must(t, syscall.Mkfifo(dir+"/pipe", 0o666)) }},
		{"is cut to 10 of", true, func(t *testing.T, dir string) { must(t, os.Truncate(dir+"/"+nyFile, 10)) }},
		{"is altered", false, func(t *testing.T, dir string) { flip(t, dir+"/"+nyFile) }},
		{"all of its files", true, func(t *testing.T, dir string) { must(t, os.RemoveAll(dir)) }},
	} {
		r := newRig(t)
		must(t, r.run(oldRows))
		want, sound := r.resolved().Current, readTree(t, r.dateFiles.Published)
		c.damage(t, r.dateFiles.Published)
		for _, manifestLost := range []bool{false, true} {
			if manifestLost {
				write(t, r.dateFiles.ManifestPath(want.Home), "{")
			}
			for _, depth := range []sink.Depth{sink.Glance, sink.Trust} {
				found, err := r.sink.Inspect(t.Context(), day, want, depth)
				must(t, err)
				if depth == sink.Glance && (manifestLost || !c.glance) {
					continue
				}
				if len(found.Damage) != 1 || !manifestLost && !strings.Contains(found.Damage[0], c.says) {
					t.Fatalf("at depth %d Inspect says %q, want %q", depth, found.Damage, c.says)
				}
			}
		}
		must(t, r.run(oldRows))
		if !maps.EqualFunc(readTree(t, r.dateFiles.Published), sound, slices.Equal) {
			t.Fatalf("a run did not repair %q", c.says)
		}
	}
}

func TestFileOrLinkInPlaceOfTheFolderIsLeftAlone(t *testing.T) {
	r := newRig(t)
	write(t, r.top+"/theirs/x", "theirs")
	write(t, r.top+"/out/20240302", "a file")
	must(t, os.Symlink("../theirs", r.dateFiles.Published))
	for n := 1; n <= 2; n++ {
		a := attempt(newRows)
		a.Day = n
		fails(t, a.Run(t.Context(), r.sink), fault.Storage, "move it away")
	}
	if files := readTree(t, r.top); string(files["theirs/x"]) != "theirs" || string(files["out/20240302"]) != "a file" {
		t.Fatal("something of the user's was touched")
	}
}

func TestForeignFolderIsRetiredWholeAndRestored(t *testing.T) {
	r := newRig(t)
	write(t, r.top+"/theirs/x", "theirs")
	write(t, r.dateFiles.Published+"/a/.b.crc", "crc")
	write(t, r.dateFiles.Published+"/data.csv", "id\n1\n")
	must(t, os.Symlink(r.top+"/theirs", r.dateFiles.Published+"/link"))
	foreign := readTree(t, r.dateFiles.Published)
	must(t, r.run(newRows))
	r.shows(newRows)

	back := attempt(nil)
	back.Restore = &r.resolved().Retired[0]
	r.do(back.Run)
	if !maps.EqualFunc(readTree(t, r.dateFiles.Published), foreign, slices.Equal) || !exists(r.dateFiles.Published+"/link/x") {
		t.Fatalf("the rollback gave %q", names(t, r.dateFiles.Published))
	}

	back = attempt(nil)
	back.Restore = &r.resolved().Retired[0]
	flip(t, filepath.Join(r.dateFiles.VersionDir(back.Restore.Home), nyFile))
	fails(t, back.Run(t.Context(), r.sink), fault.Storage, "damaged", nyFile)
}

func TestQuarantineIsEasyToFind(t *testing.T) {
	r := newRig(t)
	for _, rejects := range []string{"{\"line\":1}\n", "{\"line\":2}\n", ""} {
		a := attempt(oldRows)
		a.Rejects = rejects
		r.do(a.Run)
		if got, ok := readTree(t, r.top)["out.idem/rejected/20240301.jsonl"]; string(got) != rejects || ok != (rejects != "") {
			t.Fatalf("the quarantine is %q, want %q", got, rejects)
		}
	}
}

func TestRerunsDoNotGrowStorage(t *testing.T) {
	r := newRig(t)
	count := func() (n int) {
		walk(t, r.top, func(string, fs.FileInfo) { n++ })
		return n
	}
	afterTwo := 0
	for i := range 100 {
		if must(t, r.run([][]row{oldRows, newRows}[i%2])); i == 1 {
			afterTwo = count()
		}
	}
	if count() != afterTwo {
		t.Fatalf("there are %d files and folders, and were %d after two runs", count(), afterTwo)
	}
}

// testdata/format1 is frozen: every later build must open it. Its date was run
// with oldRows and then newRows, and a third run was killed after its intent.
func TestStoredFormat1(t *testing.T) {
	r := newRig(t)
	must(t, os.CopyFS(r.top, os.DirFS("testdata/format1")))
	head, err := r.sink.Head(t.Context())
	must(t, err)
	e, err := r.sink.Entry(t.Context(), day)
	must(t, err)
	found, err := r.sink.Inspect(t.Context(), day, e.Current, sink.Reread)
	if must(t, err); head.Owner.Pipeline != "conformance" || e.Current == nil || found.Damage != nil {
		t.Fatalf("the sample reads as %+v and %+v, with the damage %q", head, e, found.Damage)
	}
	if !slices.Equal(r.scan(ledger.Published), newRows) || !slices.Equal(r.scan(e.Retired[0].Home), oldRows) {
		t.Fatal("the sample's versions hold other rows")
	}
	e = r.resolved()
	r.shows(newRows[:1])
	r.holds(r.dateFiles.VersionDir(e.Retired[0].Home), newRows)

	write(t, r.dateFiles.ManifestPath(e.Current.Home), `{"format":2}`)
	fails(t, r.run(oldRows), fault.Storage, "format 2")
	write(t, r.dateFiles.head(), `{"format":3}`)
	fails(t, r.run(oldRows), fault.Storage, "format 3")
}

func cpuMilliseconds(b *testing.B) float64 {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

func BenchmarkSmallDate(b *testing.B) {
	r, n, start := newRig(b), 0, cpuMilliseconds(b)
	for b.Loop() {
		n++
		r.do((&sinktest.Attempt{RunID: fmt.Sprint(n), Day: n, Rows: oldRows, Keep: 1}).Run)
	}
	b.ReportMetric((cpuMilliseconds(b)-start)/float64(n), "cpu-ms/op")
}

func BenchmarkGlance(b *testing.B) {
	for _, partitions := range []int{2, 33} {
		b.Run(fmt.Sprint(partitions, "Partitions"), func(b *testing.B) {
			r := newRig(b)
			var rows []row
			for i := range partitions {
				rows = append(rows, row{State: fmt.Sprint(i)})
			}
			must(b, r.run(rows))
			start := cpuMilliseconds(b)
			for b.Loop() {
				e, err := r.sink.Entry(b.Context(), day)
				must(b, err)
				_, err = r.sink.Inspect(b.Context(), day, e.Current, sink.Glance)
				must(b, err)
			}
			b.ReportMetric((cpuMilliseconds(b)-start)/float64(b.N), "cpu-ms/op")
		})
	}
}
