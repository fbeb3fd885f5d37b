package model

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history; each further one takes the next")
	histories = flag.Uint64("histories", 200, "how many histories to run")
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

// rareSeeds join every run that begins at the first seed. In them a date that is alone in using the schema
// changes it during a backfill, or no input shows a column that the SQL needs.
var rareSeeds = []uint64{1087, 2616, 2935, 2958, 4852, 4951}

// TestHistories has a subtest for each sink, and below it one for each of its seeds.
func TestHistories(t *testing.T) {
	seeds := map[sinkKind][]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		seeds[sinkOf(seed)] = append(seeds[sinkOf(seed)], seed)
	}
	for _, seed := range rareSeeds {
		if *firstSeed == 1 && seed > *histories {
			seeds[sinkOf(seed)] = append(seeds[sinkOf(seed)], seed)
		}
	}
	var total tally
	for _, kind := range []sinkKind{toFolder, toSQLite, toPostgres, toIceberg, toS3} {
		if len(seeds[kind]) == 0 {
			continue
		}
		t.Run(string(kind), func(t *testing.T) {
			var server *s3test.Server
			if kind == toS3 {
				server = s3test.MinIO(t)
			}
			var group errgroup.Group
			group.SetLimit(runtime.GOMAXPROCS(0))
			for _, seed := range seeds[kind] {
				group.Go(func() error {
					t.Run(fmt.Sprint(seed), func(t *testing.T) { newHistory(t, seed, server, &total).play() })
					return nil
				})
			}
			_ = group.Wait() // failures go through t
		})
	}
	t.Log(total.counts)
}

// history is one pipeline's life: its inputs as the oracle knows them, and the real pipeline that reads them.
type history struct {
	*testing.T
	dice
	setup
	seed  uint64
	dir   string
	total *tally
	story []string

	inputs
	// today is the date that is running. Those before it have ended.
	today int
	// edits counts the changes to the SQL, which shows it in its output.
	edits int
	// sources holds the rows from which each published date was built, and their files at the time.
	sources map[int]map[row]string
	// held marks the dates that were rolled back.
	held [days]bool

	job *engine.Job
	// db holds the tables of the source and of the sink.
	db     *sqltest.DB
	bucket string
	// readSink reads the published rows without idem.
	readSink func() [days]content
	// published is what readSink gave after the last command.
	published [days]content
	versions  [days][]version
	statuses  []engine.Status
}

// version is something that a date has held.
type version struct {
	rows    string
	sources map[row]string
}

func newHistory(t *testing.T, seed uint64, server *s3test.Server, total *tally) *history {
	h := &history{T: t, dice: dice{rand.New(rand.NewPCG(seed, 0))}, seed: seed, dir: t.TempDir(), total: total, sources: map[int]map[row]string{}}
	h.setup = drawSetup(h.dice, sinkOf(seed))
	h.today = days - h.IntN(3)
	if h.feed == wholeTable {
		h.today = 1 + h.IntN(2)
	}
	h.open(server)
	return h
}

// play checks the invariants after each event. Following the repair is itself
// an event: it ends every history, and in some it comes after each of the others.
func (h *history) play() {
	h.total.add("histories on " + string(h.sink))
	diligent := h.oneIn(5)
	h.firstInputs()
	if !h.oneIn(3) {
		h.backfillAll()
	}
	h.check()
	for left := 4 + h.IntN(10); left > 0; {
		e := pick(h.dice, events...)
		if h.IntN(mostLikely) >= e.weight || !e.happen(h) {
			continue
		}
		left--
		h.total.add("events")
		h.total.add("event " + e.name)
		if h.check(); diligent {
			h.repair()
		}
	}
	h.repair()
}

type event struct {
	name string
	// weight is how often it happens, up to mostLikely.
	weight int
	// happen reports false, and does nothing, where the event does not apply.
	happen func(*history) bool
}

const mostLikely = 6

var events = []event{
	{"arrive", 6, (*history).arrive},
	{"correct", 4, (*history).correct},
	{"rename", 2, (*history).rename},
	{"split", 3, (*history).split},
	{"expire", 4, (*history).expire},
	{"empty", 1, (*history).empty},
	{"widen", 3, (*history).widen},
	{"move", 3, (*history).move},
	{"swap", 2, (*history).swap},
	{"lookup", 4, (*history).changeLookup},
	{"edit", 2, (*history).edit},
	{"configure", 2, (*history).configure},
	{"wait", 3, (*history).wait},
	{"run", 6, (*history).runOne},
	{"backfill", 3, (*history).backfillSome},
	{"repair", 2, (*history).repair},
	{"rollback", 5, (*history).rollBack},
	{"gc", 1, (*history).collect},
}

func (h *history) edit() bool {
	if h.step == noStep {
		return false
	}
	h.edits++
	h.tell("the SQL is edited: %s", h.transform())
	h.load()
	return true
}

// configure changes a key about the life of dates, which leaves their rows as they are.
func (h *history) configure() bool {
	switch h.IntN(3) {
	case 0:
		h.freezeAfter = h.IntN(4)
		h.tell("freeze_after becomes %d, where 0 is none", h.freezeAfter)
	case 1:
		h.retain = pick(h.dice, 0, 2, 3, 4)
		h.tell("retain becomes %d, where 0 is none", h.retain)
	default:
		if h.optional || !h.feed.hasDatedPath() {
			return false
		}
		h.optional = true
		h.tell("the source becomes optional")
	}
	before := h.statuses
	h.load()
	h.status()
	for date, s := range h.statuses {
		if before[date].State == engine.OK && h.step != balance && s.State != engine.OK && !h.isSettled(date) {
			h.fail("wrong state: the key has made %s %s", dateName(date), s.State)
		}
	}
	return true
}

func (h *history) wait() bool {
	h.today++
	h.tell("a day passes: it is %s", dateName(h.today))
	return true
}

// ended returns how many of the dates have ended. Commands and inputs keep to those.
func (h *history) ended() int { return min(h.today, days) }

func (h *history) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

// fail ends the history, and prints it.
func (h *history) fail(format string, args ...any) {
	h.Helper()
	var states strings.Builder
	for _, s := range h.statuses {
		fmt.Fprintf(&states, "%s %s %s\n", s.Date, s.State, s.Reason)
	}
	h.Fatalf("%s\n\nReplay: go test ./internal/model -run Histories -seed %d -histories 1\n\nThe pipeline by now:\n%s\nThe history:\n%s\n\nThe last status:\n%s",
		fmt.Sprintf(format, args...), h.seed, h.definition(), strings.Join(h.story, "\n"), &states)
}

func (h *history) must(err error) {
	h.Helper()
	if err != nil {
		h.fail("%v", err)
	}
}

func (h *history) path(name string) string { return filepath.Join(h.dir, name) }

func (h *history) writeFile(name string, data []byte) {
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	h.must(os.WriteFile(h.path(name), data, 0o644))
}

// dice makes all of a history's choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// tally counts what the histories have covered.
type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.Lock()
	defer t.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what]++
}
