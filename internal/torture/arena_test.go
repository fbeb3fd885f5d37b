//go:build linux

package torture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// target is a sink as an outsider knows it.
type target interface {
	// settings returns the keys of the pipeline's sink.
	settings(definition int64) string
	// depths returns about how many steps a run has at each moment.
	depths() map[moment]int
	// window returns a step that rests on the entry as the run last read it, which only the lock keeps true.
	window() place
	read(ctx context.Context, date int) (reading, error)
	// entry returns the date's ledger entry as stored, or nil.
	entry(date int) ([]byte, error)
	// leftovers names all that is stored, short of the ledger and the versions with these handles.
	leftovers(handles map[string]bool) ([]string, error)
}

// localTarget is a sink with files on the volume, and so with steps that are system calls.
type localTarget interface {
	momentOf(*process, call) moment
}

// reading is what one look at a date found.
type reading struct {
	rows []row
	// absent says that there is no version, as against an empty one. A table cannot tell.
	absent bool
	// void says that the sink promises nothing about this look, and mix that it
	// promises only whole files. Each gives the reason.
	void, mix string
	files     [][]row
}

// The promises that can be broken.
const (
	notWhole    = "a reader saw no whole version"
	wentBack    = "a date went back"
	wrongLedger = "the ledger and the data disagree"
	leftBehind  = "something is left behind"
	wrongResult = "a command gave a wrong result"
	crash       = "a process crashed"
	stuck       = "the work does not end"
	brokenTest  = "the test cannot go on"
)

type violation struct{ promise, detail string }

func (v *violation) Error() string { return v.promise + ": " + v.detail }

func violationf(promise, format string, args ...any) error {
	return &violation{promise, fmt.Sprintf(format, args...)}
}

// arena is one sink, with its own cluster, inputs and oracle.
type arena struct {
	// ctx ends at the first violation, which is its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	logf      func(format string, args ...any)
	idem, dir string
	env       []string
	volume    *volume
	store     *store // nil unless the sink has files on S3
	target    target
	cluster   cluster
	oracle    oracle
	traps     traps
	tally     tally
	cues      chan cue

	started   atomic.Int64
	processes sync.Map
	// running waits for processes, and busy for rival runs and for faults to heal.
	running, busy sync.WaitGroup

	mu      sync.Mutex
	began   time.Time
	journal []string
}

func newArena(t *testing.T, sink, idem string) *arena {
	newTarget, ok := targets[sink]
	if !ok {
		t.Fatalf("there is no sink %q: choose from %s", sink, strings.Join(slices.Sorted(maps.Keys(targets)), ", "))
	}
	dir, err := os.MkdirTemp("", "idem-torture-") // PostgreSQL's user must be able to enter it
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	a := &arena{logf: t.Logf, began: time.Now(), cues: make(chan cue)}
	a.dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	a.idem, err = filepath.Abs(idem)
	must(t, errors.Join(err, os.Chmod(dir, 0o755)))
	a.volume = newVolume(t, filepath.Join(a.dir, "volume"))
	scratch := filepath.Join(a.volume.path, "scratch")
	must(t, errors.Join(os.Mkdir(scratch, 0o755), os.Mkdir(filepath.Join(a.dir, "in"), 0o755)))
	a.env = []string{"HOME=" + a.dir, "TMPDIR=" + scratch, "IDEM_CACHE_DIR=" + scratch, "AWS_EC2_METADATA_DISABLED=true"}
	a.env = append(a.env, "AWS_ENDPOINT_URL="+os.Getenv("AWS_ENDPOINT_URL")) // on loopback, also for a sink without a store
	a.ctx, a.cancel = context.WithCancelCause(t.Context())
	a.cluster.relay = newRelay(t, "", nil)
	a.target = newTarget(t, a)
	return a
}

// boutSize is how many faults come between two checks of the state at rest.
const boutSize = 40

var errOver = errors.New("the round is over")

// torture returns the first violation, if there is one.
func (a *arena) torture(faults int) error {
	a.redefine()
	a.replace(downstreamFile, []byte(downstreamDefinition))
	for date := range dateCount {
		a.changeInput(date)
	}
	a.startServer()
	a.running.Go(a.watch)
	for bout := uint64(0); a.ctx.Err() == nil && (bout == 0 || faults > 0); bout++ {
		deadline := time.AfterFunc(20*time.Minute, func() { a.fail(stuck, "a bout has taken 20 minutes") })
		deck := a.deal(a.random(bout, 0), min(faults, boutSize))
		faults -= len(deck.races) + len(deck.cards)
		a.bout(bout, deck)
		a.settle()
		a.settleDownstream()
		deadline.Stop()
		a.logf("%d faults in %.0f s", a.tally.sum("faults"), time.Since(a.began).Seconds())
	}
	a.cancel(errOver)
	a.busy.Wait()
	a.running.Wait()
	if cause := context.Cause(a.ctx); !errors.Is(cause, errOver) {
		return cause
	}
	return nil
}

func (a *arena) random(bout, lane uint64) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, 1<<63|bout<<8|lane))
}

func (a *arena) fail(promise, format string, args ...any) {
	a.check(violationf(promise, format, args...))
}

func (a *arena) check(err error) {
	if err != nil && a.ctx.Err() == nil {
		a.notef("FAILED: %v", err)
		a.cancel(err)
	}
}

func (a *arena) sleep(d time.Duration) { a.waitFor(nil, d) }

func (a *arena) waitFor(event <-chan struct{}, patience time.Duration) {
	select {
	case <-event:
	case <-a.ctx.Done():
	case <-time.After(patience):
	}
}

func (a *arena) changeInput(date int) {
	a.oracle.mu.Lock()
	defer a.oracle.mu.Unlock()
	d := &a.oracle.dates[date]
	d.input++
	a.replace("in/"+dateName(date)+".csv", inputFile(date, d.input))
	a.notef("%s has input %d", dateName(date), d.input)
}

func (a *arena) redefine() {
	a.oracle.mu.Lock()
	defer a.oracle.mu.Unlock()
	a.oracle.definition++
	a.replace(pipelineFile, definitionFile(a.oracle.definition, a.target.settings(a.oracle.definition)))
	a.notef("the definition is %d", a.oracle.definition)
}

func (a *arena) replace(name string, data []byte) {
	next := filepath.Join(a.dir, "next")
	a.check(errors.Join(os.WriteFile(next, data, 0o644), os.Rename(next, filepath.Join(a.dir, name))))
}

// watch is the reader that never stops.
func (a *arena) watch() {
	for date := 0; a.ctx.Err() == nil; date = (date + 1) % dateCount {
		a.look(date)
		a.sleep(100 * time.Millisecond)
	}
}

func (a *arena) look(date int) reading {
	before := a.oracle.state(date)
	r, err := a.target.read(a.ctx, date)
	switch {
	case err != nil:
		a.fail(notWhole, "%s cannot be read: %v", dateName(date), err)
	case r.void != "":
		a.tally.add("looks", r.void, 1)
	case r.mix != "":
		a.tally.add("looks", r.mix, 1)
		a.check(a.oracle.judgeMix(date, r.files))
	default:
		a.tally.add("looks", "whole", 1)
		a.check(a.oracle.judge(date, before, r))
		if seen := a.oracle.state(date).seen; seen != before.seen {
			a.notef("%s shows %v", dateName(date), seen)
		}
	}
	return r
}

func (a *arena) notef(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() == nil {
		a.journal = append(a.journal, fmt.Sprintf("%8.3f ", time.Since(a.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

type journalWriter struct {
	arena *arena
	name  string
}

func (w journalWriter) Write(text []byte) (int, error) {
	w.arena.notef("%s says: %s", w.name, strings.TrimSpace(string(text)))
	return len(text), nil
}

// keepEvidence saves the journal and the volume, and returns the journal's end.
func (a *arena) keepEvidence() string {
	end := strings.Join(a.journal[max(len(a.journal)-25, 0):], "\n")
	dir, err := os.MkdirTemp("", "idem-torture-evidence-")
	if err == nil {
		err = errors.Join(
			os.WriteFile(filepath.Join(dir, "journal"), []byte(strings.Join(a.journal, "\n")+"\n"), 0o644),
			os.CopyFS(filepath.Join(dir, "volume"), os.DirFS(a.volume.path)))
	}
	if err != nil {
		end += "\n" + err.Error()
	}
	return end + "\nEvery step, and the files, are in " + dir
}
