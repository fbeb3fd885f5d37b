//go:build linux

package torture

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/idemdata/idem/internal/testenv"
)

var (
	seed    = flag.Uint64("seed", 1, "seeds the inputs, the commands and the faults")
	faults  = flag.Int("faults", 0, "how many faults to inject at least, on each sink (default: each kind once)")
	sinks   = flag.String("sink", "disk,s3,postgres,sqlite,iceberg", "the sinks to torture, side by side")
	binary  = flag.String("idem", "", "the idem binary (default: build it)")
	builds  = flag.String("builds", "", "a folder that keeps the binaries, which are then linked only when their source has changed")
	mutants = flag.Bool("mutants", false, "build idem without its fence, lock or swap, and require the test to fail")
)

var targets = map[string]func(*testing.T, *arena) target{
	"disk": newDisk, "s3": newBucket, "postgres": newPostgres, "sqlite": newSQLite, "iceberg": newIceberg, "iceberg-s3": newIcebergOnS3,
}

func TestMain(m *testing.M) {
	flag.Parse()
	if status, ran := runInOwnMounts(); ran {
		os.Exit(status)
	}
	cleanUp := testenv.Isolate()
	defer cleanUp()
	m.Run()
}

func TestTorture(t *testing.T) {
	if testing.Short() {
		t.Skip("starts dozens of processes, and waits for their timeouts")
	}
	needGate(t)
	idem := *binary
	if idem == "" {
		idem = build(t, "idem")
	}
	var total tally
	sideBySide(t, strings.Split(*sinks, ","), func(t *testing.T, sink string) {
		a := newArena(t, sink, idem)
		found := a.torture(*faults)
		t.Logf("seed %d\n%s", *seed, &a.tally)
		total.merge(&a.tally)
		if found != nil {
			t.Errorf("%v\n%s", found, a.keepEvidence())
		}
	})
	t.Logf("in all\n%s", &total)
}

// sideBySide runs subtests at once, however few cores there are: they mostly wait.
func sideBySide(t *testing.T, names []string, test func(*testing.T, string)) {
	var all sync.WaitGroup
	for _, name := range names {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	all.Wait()
}

func build(t *testing.T, name string, flags ...string) string {
	t.Helper()
	// go test reuses a result until a file that the test has looked at changes.
	must(t, filepath.WalkDir(testenv.Root(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
	idem, err := filepath.Abs(filepath.Join(cmp.Or(*builds, t.TempDir()), name))
	must(t, err)
	args := slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", idem}, flags, []string{"./cmd/idem"})
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), args...)
	cmd.Dir = testenv.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building idem: %v\n%s", err, output)
	}
	return idem
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tally counts what happened, under headings.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func (t *tally) add(heading, what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]map[string]int{}
	}
	if t.counts[heading] == nil {
		t.counts[heading] = map[string]int{}
	}
	t.counts[heading][what] += n
}

func (t *tally) merge(other *tally) {
	for heading, counts := range other.counts {
		for what, n := range counts {
			t.add(heading, what, n)
		}
	}
}

func (t *tally) sum(heading string) (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.counts[heading] {
		sum += n
	}
	return sum
}

func (t *tally) String() string {
	var lines []string
	for _, heading := range slices.Sorted(maps.Keys(t.counts)) {
		var parts []string
		for _, what := range slices.Sorted(maps.Keys(t.counts[heading])) {
			parts = append(parts, fmt.Sprintf("%s %d", what, t.counts[heading][what]))
		}
		lines = append(lines, fmt.Sprintf("%d %s: %s", t.sum(heading), heading, strings.Join(parts, ", ")))
	}
	return strings.Join(lines, "\n")
}
