//go:build linux

package torture

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// lanes is how many victims are going at once.
	lanes = 3
	// faultsPerVictim is above 1, so that recovery gets its share.
	faultsPerVictim = 3
	// firstRolledBack spares the earlier dates, since a rollback blunts the check that nothing goes back.
	firstRolledBack = dateCount / 2
)

// bout plays a deck, and returns when nothing is running but the server.
func (a *arena) bout(number uint64, d *deck) {
	stopWorkers := a.startWorkers()
	var oneRun time.Duration
	for _, c := range d.races {
		began := time.Now()
		c.slack = oneRun
		a.race(int(number%firstRolledBack), c, d)
		oneRun = time.Since(began) / 2
	}
	var victims, errands sync.WaitGroup
	for lane := range uint64(lanes) {
		victims.Go(func() {
			for random := a.random(number, 2+lane); a.ctx.Err() == nil && a.play(random, d); {
			}
		})
	}
	played := make(chan struct{})
	errands.Go(func() { a.runErrands(a.random(number, 1), played) })
	errands.Go(func() { a.runDownstream(a.random(number, 2+lanes), played) })
	victims.Wait()
	close(played)
	errands.Wait()
	a.busy.Wait()
	a.awaitWorkflows()
	stopWorkers()
	a.oracle.endAll()
}

// race plays a card while nothing else runs, since a third run or gc could mend what the two do to each other.
func (a *arena) race(date int, c card, d *deck) {
	a.changeInput(date)
	a.strike(a.run(private, date, true), c, d)
	a.busy.Wait()
	a.look(date)
	_, err := a.soundEntry(date)
	a.check(err)
}

// strike sets a trap, and waits for its fault. If none comes, the card goes back into the deck.
func (a *arena) strike(victim *command, c card, d *deck) (struck bool) {
	t := &trap{card: c, victim: victim, over: make(chan struct{})}
	a.traps.arm(t)
	select {
	case <-t.over:
	case <-victim.ended:
	}
	if !a.traps.disarm(t) {
		<-t.over
		struck = !t.missed
	}
	if !struck {
		d.putBack(c)
		return false
	}
	a.tally.add("faults", c.kind.name, 1)
	a.tally.add("faults by moment", string(c.moment), 1)
	return true
}

// play starts a command and sets traps for it. It reports false if the deck is empty.
func (a *arena) play(random *rand.Rand, d *deck) bool {
	c, ok := d.draw(anywhere)
	if !ok {
		return false
	}
	victim := a.startVictim(random, c.venue)
	for n := 1; ok && a.strike(victim, c, d); n++ {
		// A run that was overtaken is left to do its worst.
		if n == faultsPerVictim || victim.killed.Load() || c.kind.name == freezeRun.name {
			break
		}
		c, ok = d.draw(c.venue)
	}
	<-victim.judged
	if victim.status() > 0 {
		a.sleep(500 * time.Millisecond) // for the server to return, or the disk to empty
	}
	return true
}

func (a *arena) startVictim(random *rand.Rand, v venue) *command {
	date := random.IntN(dateCount)
	switch choice := random.IntN(8); {
	case choice < 2:
		return a.backfillNewInput(random, v)
	case choice == 2 && date >= firstRolledBack:
		return a.rollback(v, date)
	}
	a.changeInput(date)
	return a.run(v, date, a.oracle.state(date).rolledBack || random.IntN(4) == 0)
}

func (a *arena) backfillNewInput(random *rand.Rand, v venue) *command {
	first := random.IntN(dateCount - 1)
	last := first + 1 + random.IntN(dateCount-1-first)
	for date := first; date <= last; date++ {
		if date == first || random.IntN(3) > 0 {
			a.changeInput(date)
		}
	}
	return a.backfill(v, first, last, []string{"stale", "all"}[random.IntN(2)])
}

// runErrands does what other users might meanwhile: each errand once, and then more until played is closed.
func (a *arena) runErrands(random *rand.Rand, played <-chan struct{}) {
	somewhere := func() venue { return []venue{private, onCluster}[random.IntN(2)] }
	collect := func() {
		a.tally.add("commands", "gc", 1)
		<-a.start("gc", pipelineFile, "--idle", "0s").ended
	}
	errands := []func(){
		func() { <-a.backfillNewInput(random, somewhere()).judged },
		func() { <-a.run(somewhere(), random.IntN(dateCount), false).judged },
		collect,
		a.redefine,
		func() { <-a.rollback(somewhere(), firstRolledBack+random.IntN(dateCount-firstRolledBack)).judged },
		collect,
	}
	for i := 0; a.ctx.Err() == nil && (i < len(errands) || !closed(played)); i++ {
		errands[i%len(errands)]()
		a.waitFor(played, time.Duration(random.Int64N(int64(4*time.Second))))
	}
}
