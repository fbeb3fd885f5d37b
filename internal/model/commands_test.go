package model

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

// The commands take the engine through the steps that the workflows would, without Temporal.

// load writes the pipeline file, and starts over with what it says.
func (h *history) load() {
	if h.job != nil {
		h.must(h.job.Close())
	}
	h.writeFile("model.yaml", []byte(h.definition()))
	p, err := pipeline.Load(h.path("model.yaml"))
	h.must(err)
	h.job, err = engine.New(p, nil)
	h.must(err)
	h.job.Now = h.now
}

func (h *history) now() time.Time { return midnight(h.today).Add(6 * time.Hour) }

func (h *history) period(date int) period.Period {
	p, err := h.job.Date(dateName(date), h.now())
	h.must(err)
	return p
}

func dateOf(p period.Period) int { return p.Start.Day() - 1 }

func (h *history) status() {
	statuses, err := h.job.Status(h.Context(), h.period(0), h.period(h.ended()-1), sink.Glance)
	h.must(err)
	h.statuses = statuses
}

// command is what a person asked for, as far as the invariants care.
type command struct {
	backfill, rollback bool
	// advised says that status printed it.
	advised bool
	// force lets it replace a date that is frozen or held.
	force bool
	// mayLose says that the person chose to replace these dates whatever their input lacks.
	mayLose bool
	// replaced and removed hold the dates that it says it changed.
	replaced, removed []int
	// clashed holds the dates that a backfill puts off to its end, because others hold their keys.
	clashed []string
	// declare holds what the errors asked the person to declare.
	declare []*bool
}

func (h *history) runOne() bool {
	date := h.IntN(h.ended())
	c := command{force: h.oneIn(4), mayLose: true}
	h.tell("idem run --date %s%s", dateName(date), option(c.force, "--force"))
	h.run(&c, date, wire.Request{Force: c.force})
	h.checkCommand(c)
	return true
}

func option(set bool, name string) string {
	if set {
		return " " + name
	}
	return ""
}

func (h *history) backfillAll() {
	h.backfill(0, h.ended()-1, wire.Guards{}, command{})
}

func (h *history) backfillSome() bool {
	one, other := h.IntN(h.ended()), h.IntN(h.ended())
	guards := wire.Guards{AllowShrink: h.oneIn(6)}
	h.backfill(min(one, other), max(one, other), guards, command{force: h.oneIn(6), mayLose: guards.AllowShrink || h.feed == wholeTable})
	return true
}

// backfill runs the dates in a random order, as they might finish side by side.
func (h *history) backfill(first, last int, guards wire.Guards, c command) {
	h.tell("idem backfill --from %s --to %s%s%s%s", dateName(first), dateName(last), option(guards.Rerun != "", "--rerun "+string(guards.Rerun)),
		option(guards.AllowShrink, "--allow-shrink"), option(c.force, "--force"))
	guards.Rerun, c.backfill = cmp.Or(guards.Rerun, wire.RerunStale), true
	h.must(h.job.PrepareBackfill(h.Context(), h.period(first), h.period(last), guards))
	inOrder, err := h.job.FeedsItself(h.Context(), h.period(first))
	h.must(err)
	order := h.Perm(last - first + 1)
	if inOrder {
		slices.Sort(order)
	}
	req := wire.Request{Guards: &guards, Force: c.force}
	for _, i := range order {
		h.run(&c, first+i, req)
	}
	if len(c.clashed) > 0 {
		req.Now, req.Run = h.now(), ledger.Run{ID: rand.Text()}
		members, err := h.job.RunTogether(h.Context(), req, wire.Span{First: dateName(first), Last: dateName(last)}, slices.Sorted(slices.Values(c.clashed)))
		h.must(err)
		for _, m := range members {
			h.noteEnd(&c, dateOf(m.Date), m.Report, m.Err)
		}
	}
	h.checkCommand(c)
}

// repair follows, once, each command that status prints.
func (h *history) repair() bool {
	h.tell("idem status, and what it advises:")
	declared := h.declarations
	for _, r := range h.job.Advise(h.statuses).Repairs {
		h.total.add("repairs followed")
		h.backfill(dateOf(r.First), dateOf(r.Last), wire.Guards{Rerun: r.Rerun}, command{advised: true, force: r.Force})
		if h.check(); h.declarations != declared {
			return h.repair()
		}
	}
	h.checkRepaired()
	return true
}

// run is the workflow RunDate.
func (h *history) run(c *command, date int, req wire.Request) wire.Report {
	req.Date, req.Now, req.Run = dateName(date), h.now(), ledger.Run{ID: rand.Text()}
	pinned, err := h.job.Read(h.Context(), req)
	staged := wire.Staged{Report: pinned.Report}
	if err == nil && pinned.Report.Outcome == "" {
		staged, err = h.job.Transform(h.Context(), pinned, nil)
	}
	return h.commit(c, date, staged, err)
}

// commit ends a run or a rollback, whose earlier steps may have failed with err.
func (h *history) commit(c *command, date int, staged wire.Staged, err error) wire.Report {
	report := staged.Report
	if err == nil && report.Outcome == "" {
		var committed wire.Committed
		if err = h.job.Clear(h.Context(), staged); err == nil {
			committed, err = h.job.Write(h.Context(), staged.Ref)
		}
		if err != nil {
			_, abortErr := h.job.Abort(h.Context(), staged.Ref)
			h.must(abortErr)
		}
		report.Outcome, report.Warnings = wire.Published, append(report.Warnings, committed.Warnings...)
	}
	if err != nil && c.backfill && wire.IsClash(string(fault.KindOf(err)), err.Error()) {
		c.clashed = append(c.clashed, dateName(date))
	} else {
		h.noteEnd(c, date, report, err)
	}
	return report
}

func (h *history) noteEnd(c *command, date int, report wire.Report, err error) {
	if err != nil {
		report.Outcome, report.Reason = wire.Failed, err.Error()
	}
	h.total.add("runs " + string(report.Outcome))
	h.tell("    %s %s  %s", dateName(date), report.Outcome, strings.Join(append([]string{report.Reason}, report.Warnings...), "; "))
	if err != nil {
		h.checkFailure(c, date, err)
	} else if report.Outcome == wire.Published {
		if c.replaced = append(c.replaced, date); !c.rollback {
			h.notePublished(*c, date)
		}
	} else if now := h.rowsOf(date); report.Outcome == wire.Unchanged {
		// The run has seen which files hold the rows now.
		h.sources[date] = maps.Clone(h.sources[date])
		for r, name := range h.sources[date] {
			h.sources[date][r] = cmp.Or(now[r], name)
		}
	}
}

func (h *history) rollBack() bool {
	able := slices.DeleteFunc(slices.Clone(h.statuses), func(s engine.Status) bool { return len(s.Entry.Retired) == 0 })
	if len(able) == 0 {
		return false
	}
	date := dateOf(pick(h.dice, able...).Date)
	h.tell("idem rollback --date %s", dateName(date))
	target, err := h.job.RollbackTarget(h.Context(), h.period(date), "")
	h.must(err)
	staged, err := h.job.Restage(h.Context(), target, ledger.Run{ID: rand.Text()})
	c := command{rollback: true}
	h.commit(&c, date, staged, err)
	earlier := h.versions[date]
	if h.checkCommand(c); len(c.replaced) == 0 {
		return true
	}
	// Of versions with the same rows, the one before the last is restored.
	for _, v := range slices.Backward(earlier[:len(earlier)-1]) {
		if v.rows == h.published[date].String() {
			h.sources[date], h.held[date] = v.sources, true
			h.versions[date][len(earlier)] = v
			return true
		}
	}
	h.fail("false word: the rollback left %s with %s, which it never held", dateName(date), h.published[date])
	return true
}

func (h *history) collect() bool {
	h.tell("idem gc")
	_, err := h.job.GC(h.Context(), 0, false)
	h.must(err)
	var c command
	for date := range days {
		if h.isExpired(date) {
			c.removed = append(c.removed, date)
			delete(h.sources, date)
		}
	}
	h.checkCommand(c)
	return true
}
