package model

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/pipeline"
)

var projects = flag.Uint64("projects", 10, "how many projects to run")

func TestProjects(t *testing.T) {
	// One server serves all projects, because its address is in the environment of the process.
	server := s3test.MinIO(t)
	var total tally
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*projects; seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				p := &projectHistory{
					history: &history{T: t, dice: dice{rand.New(rand.NewPCG(seed, 0))}, seed: seed, dir: t.TempDir(), total: &total}, server: server,
					dbs: map[sinkKind]*sqltest.DB{}, jobs: map[string]*engine.Job{}, rolledBack: map[slot]bool{}, recipes: map[slot]string{},
					delivered: map[slot][]point{}, holds: map[slot][]point{}, retired: map[slot][]point{},
				}
				p.play()
			})
			return nil
		})
	}
	_ = group.Wait() // failures go through t
	t.Log(total.counts)
}

// projectHistory is the life of some pipelines that read each other. Of history it uses the dice, the folder and the story.
type projectHistory struct {
	*history
	clock time.Time
	// stages and their ended dates are upstream first.
	stages []*stage
	dates  []slot

	// delivered holds the roots' files. holds and retired are the rows that the runs so far must have left.
	delivered, holds, retired map[slot][]point
	// recipes holds what each date's last run went by.
	recipes    map[slot]string
	rolledBack map[slot]bool

	server *s3test.Server
	dbs    map[sinkKind]*sqltest.DB
	jobs   map[string]*engine.Job
	real   engine.Project
	states map[*stage][]engine.Status
}

func (p *projectHistory) play() {
	p.draw()
	p.countShapes()
	p.openSinks()
	p.Cleanup(func() {
		for _, job := range p.jobs {
			p.must(job.Close())
		}
	})
	p.load(p.stages...)
	for _, d := range p.dates {
		if d.edges == nil && !p.oneIn(2*len(d.ended(p.clock))) {
			p.deliver(d, nil, p.IntN(4))
		}
	}
	if p.check(); !p.oneIn(5) {
		p.repair()
	}
	events := []func(){p.change, p.change, p.change, p.change, p.edit, p.runOne, p.runOne, p.backfillSome, p.backfillSome, p.rollBack, p.rollBack, p.repair}
	for range 6 + p.IntN(6) {
		pick(p.dice, events...)()
		p.total.add("events")
		p.check()
	}
	p.repair()
	p.total.add("projects")
}

func (p *projectHistory) load(stages ...*stage) {
	p.real.Job = func(name string) (*engine.Job, error) { return p.jobs[name], nil }
	for _, s := range stages {
		if old := p.jobs[s.name]; old != nil {
			p.must(old.Close())
		}
		p.writeFile(s.name+".yaml", []byte(p.file(s)))
		loaded, err := pipeline.Load(p.path(s.name + ".yaml"))
		p.must(err)
		job, err := engine.New(loaded, nil)
		p.must(err)
		p.jobs[s.name], job.Upstream, job.Now = job, p.real.Job, func() time.Time { return p.clock }
	}
	var all []*pipeline.Pipeline
	for job := range maps.Values(p.jobs) {
		all = append(all, job.Pipeline())
	}
	p.real.Graph = project.New(all)
}

// check compares every date's rows and state with the oracle.
func (p *projectHistory) check() {
	assessment, fresh := p.real.Assess(p.Context()), p.fresh()
	p.states = map[*stage][]engine.Status{}
	for _, s := range p.stages {
		first, last, err := p.jobs[s.name].Range("", "", p.clock)
		p.must(err)
		p.states[s], err = assessment.Status(s.name, period.Span{First: first, Last: last}, sink.Glance)
		p.must(err)
		dates, published := s.ended(p.clock), p.read(s)
		if !slices.EqualFunc(dates, p.states[s], func(d slot, status engine.Status) bool { return d.began == status.Date.Start.Unix() }) {
			p.fail("wrong dates: %s should have %v", s.name, dates)
		}
		for i, d := range dates {
			state := p.states[s][i].State
			p.total.add("states " + string(state))
			switch want, whole := fresh[d]; {
			case spell(published[d]) != spell(p.holds[d]):
				p.fail("wrong rows: %s holds %s, and its last run should have left %s", d, spell(published[d]), spell(p.holds[d]))
			case state == engine.OK && (!whole || spell(published[d]) != spell(want)):
				p.fail("wrong rows behind ok: %s holds %s, and a fresh build gives %s (whole: %t)", d, spell(published[d]), spell(want), whole)
			case !p.hasCause(d, state):
				p.fail("wrong state: %s has no cause to be %s", d, state)
			}
			delete(published, d)
		}
		if len(published) > 0 {
			p.fail("wrong rows: %s has dates that nobody asked for: %v", s.name, published)
		}
	}
}

// hasCause reports whether the oracle sees why a date is in a state.
func (p *projectHistory) hasCause(d slot, state engine.State) bool {
	_, built := p.holds[d]
	_, whole := p.build(d, within(p.holds))
	if p.rolledBack[d] {
		return state == engine.Held
	}
	switch state {
	case engine.OK:
		return built
	case engine.Missing:
		return !built && (whole || d.edges == nil)
	case engine.Waiting:
		return !whole && d.edges != nil
	case engine.InputChanged, engine.DefinitionChanged:
		return built && p.recipes[d] != p.recipe(d)
	case engine.UpstreamStale:
		reachable := p.reachable()
		return built && slices.ContainsFunc(d.needs(), func(up slot) bool { return reachable[up] })
	}
	return false
}

func (p *projectHistory) status(d slot) engine.Status {
	return p.states[d.stage][slices.Index(d.ended(p.clock), d)]
}

// some returns one of the dates that fit, or any if none does. Each pipeline is as likely, however many dates it has.
func (p *projectHistory) some(fits func(slot) bool) slot {
	for _, i := range p.Perm(len(p.stages)) {
		if dates := slices.DeleteFunc(p.stages[i].ended(p.clock), func(d slot) bool { return !fits(d) }); len(dates) > 0 {
			return pick(p.dice, dates...)
		}
	}
	return pick(p.dice, p.dates...)
}

// someStale is more often a date that a run would change.
func (p *projectHistory) someStale() slot {
	anyDate := p.oneIn(4)
	return p.some(func(d slot) bool {
		state := p.status(d).State
		return anyDate || state == engine.InputChanged || state == engine.DefinitionChanged
	})
}

// change delivers a late file, or corrects one.
func (p *projectHistory) change() {
	late := p.oneIn(2)
	d := p.some(func(d slot) bool { _, there := p.delivered[d]; return d.edges == nil && there != late })
	if d.edges != nil {
		d = p.some(func(d slot) bool { return d.edges == nil })
	}
	rows := p.delivered[d]
	p.deliver(d, rows[:p.IntN(len(rows)+1)], 1+p.IntN(2))
	p.tell("the file of %s now has %v", d, p.delivered[d])
}

func (p *projectHistory) edit() {
	s := p.some(func(d slot) bool { return d.edges != nil }).stage
	s.edits++
	p.tell("the SQL of %s is edited", s.name)
	p.load(s)
}

// fail ends the project, and prints it.
func (p *projectHistory) fail(format string, args ...any) {
	p.Helper()
	var files, states strings.Builder
	for _, s := range p.stages {
		fmt.Fprintf(&files, "# %s.yaml\n%s", s.name, p.file(s))
		for _, status := range p.states[s] {
			if status.State != engine.OK {
				fmt.Fprintf(&states, "%s %s %s %s\n", s.name, status.Date, status.State, status.Reason)
			}
		}
	}
	p.Fatalf("%s\n\nReplay: go test ./internal/model -run Projects -seed %d -projects 1\n\n%s\nThe history:\n%s\n\nNot ok at the last status:\n%s",
		fmt.Sprintf(format, args...), p.seed, &files, strings.Join(p.story, "\n"), &states)
}

func (p *projectHistory) must(err error) {
	p.Helper()
	if err != nil {
		p.fail("%v", err)
	}
}
