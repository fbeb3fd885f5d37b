//go:build linux

package torture

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// moment is the part of a run that a step belongs to.
type moment string

const (
	staging moment = "staging"
	// staged is the instant when a run has its output ready, and holds no lock.
	staged moment = "staged"
	ledger moment = "ledger"
	// commit is from the first change of what readers see to the last.
	commit  moment = "commit"
	tidying moment = "tidying"
)

// step is a system call or a request that a process is about to make, and is held at.
type step struct {
	process *process
	moment  moment
	what    string
	date    int
	request bool
}

// verdict is what becomes of a step.
type verdict int

const (
	pass verdict = iota
	// refuse fails a system call, or breaks the connection before the server sees a request.
	refuse
	// loseReply lets the server carry out a request, and then breaks the connection.
	loseReply
)

// venue is where a command's workflows run.
type venue int

const (
	anywhere venue = iota
	private
	onCluster
)

// kind is a kind of fault.
type kind struct {
	name  string
	venue venue
	// local and remote limit it to steps that are system calls, or requests.
	local, remote bool
	// weight is its share of a long round.
	weight  int
	inflict func(*arena, *trap, step) verdict
}

const heartbeatTimeout = 10 * time.Second

var freezeRun = kind{name: "run frozen", venue: private, weight: 4, inflict: func(a *arena, t *trap, s step) verdict {
	defer s.process.freeze()()
	a.overtake(t, s)
	return pass
}}

func (k kind) fits(s step) bool { return s.request && !k.local || !s.request && !k.remote }

var kinds = []kind{
	freezeRun,
	{name: "run killed", venue: private, weight: 4, inflict: killProcess},
	{name: "worker killed", venue: onCluster, weight: 2, inflict: killProcess},
	{name: "starter killed", venue: onCluster, weight: 1, inflict: func(_ *arena, t *trap, _ step) verdict {
		t.missed = !t.victim.kill()
		return pass
	}},
	{name: "server killed", venue: onCluster, weight: 1, inflict: func(a *arena, t *trap, _ step) verdict {
		a.killServer(t.upTo(2 * time.Second))
		return pass
	}},
	{name: "worker frozen", venue: onCluster, weight: 1, inflict: func(a *arena, t *trap, s step) verdict {
		defer s.process.freeze()()
		a.startRival(t, s)
		a.sleep(heartbeatTimeout + 2*time.Second + t.upTo(2*time.Second))
		return pass
	}},
	{name: "Temporal cut", venue: onCluster, weight: 1, inflict: func(a *arena, _ *trap, _ step) verdict {
		a.cluster.cut()
		return pass
	}},
	{name: "Temporal stalled", venue: onCluster, weight: 1, inflict: func(a *arena, t *trap, _ step) verdict {
		a.cluster.stall.Lock()
		a.healAfter(time.Second+t.upTo(heartbeatTimeout+2*time.Second), a.cluster.stall.Unlock)
		return pass
	}},
	{name: "disk full", weight: 2, inflict: func(a *arena, t *trap, s step) verdict {
		free, err := a.volume.fill(s.process, t.luck.Int64N(4)*4096)
		a.check(err)
		lasts := 200*time.Millisecond + t.upTo(time.Second)
		if a.store != nil {
			a.store.fillFor(lasts)
		}
		a.healAfter(lasts, free)
		return pass
	}},
	{name: "I/O error", local: true, weight: 4, inflict: func(*arena, *trap, step) verdict { return refuse }},
	{name: "request cut", remote: true, weight: 2, inflict: func(*arena, *trap, step) verdict { return refuse }},
	{name: "reply lost", remote: true, weight: 3, inflict: func(*arena, *trap, step) verdict { return loseReply }},
	{name: "request delayed", remote: true, weight: 1, inflict: func(a *arena, t *trap, s step) verdict {
		a.overtake(t, s)
		return pass
	}},
}

func killProcess(_ *arena, t *trap, s step) verdict {
	t.missed = !s.process.kill()
	return verdict(t.luck.IntN(2)) // a request that has been sent may still arrive
}

func (a *arena) healAfter(d time.Duration, heal func()) {
	a.busy.Go(func() {
		a.sleep(d)
		heal()
	})
}

// startRival runs the step's date on new input, on a server of its own, so
// that only the fence and the lock keep the two apart.
func (a *arena) startRival(t *trap, s step) *command {
	date := s.date
	if date == noDate {
		date = t.victim.spans[0].date
	}
	a.changeInput(date)
	return a.run(private, date, true)
}

// overtake returns when a rival has finished, or has made no step for so long that it seems to be waiting for a lock.
func (a *arena) overtake(t *trap, s step) {
	patience := 5 * time.Second
	if _, lockless := a.target.(*bucket); lockless || s.moment == staged {
		patience = 20 * time.Second
	}
	for rival, limit := a.startRival(t, s), time.After(time.Minute); ; {
		select {
		case <-rival.stepped:
			continue
		case <-rival.judged:
			// A run that has yet to pin its input would otherwise publish the rival's rows, and hide what it does to them.
			a.changeInput(rival.spans[0].date)
		case <-time.After(patience + t.slack):
		case <-limit:
		case <-a.ctx.Done():
		}
		return
	}
}

// place is the step after so many others of its moment.
type place struct {
	moment moment
	skip   int
}

// card is a fault to inject.
type card struct {
	kind  kind
	venue venue
	place
	luck *rand.Rand
	// slack is more time for a rival, which on a busy machine may only be slow.
	slack time.Duration
}

func (c card) upTo(d time.Duration) time.Duration { return time.Duration(c.luck.Int64N(int64(d))) }

type deck struct {
	// races are the two that the fence and the lock are for.
	races []card

	mu    sync.Mutex
	cards []card
}

// deal returns the races, each kind of fault once, and then more up to size. About half are aimed at commits.
func (a *arena) deal(random *rand.Rand, size int) *deck {
	_, local := a.target.(localTarget)
	depths := a.target.depths()
	newCard := func(k kind, at place) card {
		return card{kind: k, venue: k.venue, place: at, luck: rand.New(rand.NewPCG(random.Uint64(), 0))}
	}
	d := &deck{races: []card{newCard(freezeRun, place{staged, 0}), newCard(freezeRun, a.target.window())}}
	add := func(k kind, m moment) {
		if depths[m] == 0 && m != staged || m == staged && (k.local || k.remote) {
			m = commit
		}
		c := newCard(k, place{m, random.IntN(max(depths[m], 1))})
		if c.venue == anywhere {
			c.venue = []venue{private, private, onCluster}[random.IntN(3)]
		}
		d.cards = append(d.cards, c)
	}
	moments := []moment{commit, commit, commit, commit, ledger, ledger, staging, staged, tidying}
	var pool []kind
	for _, k := range kinds {
		if unfit := k.local && !local || k.remote && local && a.store == nil; !unfit {
			add(k, moments[random.IntN(len(moments))])
			pool = append(pool, slices.Repeat([]kind{k}, k.weight)...)
		}
	}
	for len(d.races)+len(d.cards) < size {
		add(pool[random.IntN(len(pool))], moments[random.IntN(len(moments))])
	}
	random.Shuffle(len(d.cards), func(i, j int) { d.cards[i], d.cards[j] = d.cards[j], d.cards[i] })
	return d
}

// draw takes the first card that can be played at the venue.
func (d *deck) draw(v venue) (card, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.cards, func(c card) bool { return v == anywhere || c.venue == v })
	if i < 0 {
		return card{}, false
	}
	c := d.cards[i]
	d.cards = slices.Delete(d.cards, i, i+1)
	return c, true
}

// putBack takes a card whose step never came, and aims it earlier.
func (d *deck) putBack(c card) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.skip == 0 && c.moment != staged {
		c.moment = commit
	}
	c.skip /= 2
	d.cards = append(d.cards, c)
}

// trap is a card that waits for its step: the victim's own, or on the cluster any worker's.
type trap struct {
	card
	victim *command
	passed int
	// over is closed once the fault is inflicted. missed says that the process to kill had already ended.
	over   chan struct{}
	missed bool
}

type traps struct {
	mu    sync.Mutex
	armed []*trap
}

func (ts *traps) arm(t *trap) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.armed = append(ts.armed, t)
}

// disarm reports false if the trap has sprung.
func (ts *traps) disarm(t *trap) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	i := slices.Index(ts.armed, t)
	if i >= 0 {
		ts.armed = slices.Delete(ts.armed, i, i+1)
	}
	return i >= 0
}

func (ts *traps) spring(s step) *trap {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for i, t := range ts.armed {
		if t.moment == s.moment && t.kind.fits(s) && (s.process == t.victim.process || s.process.worker && t.venue == onCluster) {
			if t.passed++; t.passed > t.skip {
				ts.armed = slices.Delete(ts.armed, i, i+1)
				return t
			}
		}
	}
	return nil
}

// step holds a process at a step, for the reader to look and for any fault that waits for it.
func (a *arena) step(s step) verdict {
	if s.moment == "" || s.process == nil || closed(s.process.ended) {
		return pass
	}
	a.notef("%s is at %s: %s", s.process.name, s.moment, s.what)
	select {
	case s.process.stepped <- struct{}{}:
	default:
	}
	for date := range dateCount {
		if s.moment == commit && (s.date == date || s.date == noDate) {
			a.look(date)
		}
	}
	if s.moment == commit {
		a.offer(s)
	}
	t := a.traps.spring(s)
	if t == nil {
		return pass
	}
	defer close(t.over)
	a.notef("FAULT %s, with %s at %s", t.kind.name, s.process.name, s.what)
	defer a.notef("%s goes on after: %s", s.process.name, t.kind.name)
	return t.kind.inflict(a, t, s)
}
