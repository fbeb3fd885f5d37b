package model

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// The commands take a project through the steps that the workflows would, without Temporal.

func (p *projectHistory) runOne() {
	d := p.someStale()
	date, force := p.status(d).Date.String(), p.oneIn(5)
	if p.oneIn(3) {
		p.backfill(d.name, wire.BackfillRequest{Date: date, Force: force, Reach: wire.Reach{Upstream: p.oneIn(2), Downstream: p.oneIn(2)}})
		return
	}
	p.tell("idem run %s --date %s%s", d.name, date, option(force, "--force"))
	p.run(d, wire.Request{Date: date, Force: force})
}

func (p *projectHistory) backfillSome() {
	d := p.someStale()
	statuses, i := p.states[d.stage], slices.Index(d.ended(p.clock), d)
	p.backfill(d.name, wire.BackfillRequest{
		From: statuses[max(i-p.IntN(3), 0)].Date.String(), To: statuses[min(i+p.IntN(3), len(statuses)-1)].Date.String(),
		Reach: wire.Reach{Upstream: p.oneIn(2), Downstream: p.oneIn(2)},
	})
}

func (p *projectHistory) rollBack() {
	able := func(d slot) bool { _, ok := p.retired[d]; return ok && !p.rolledBack[d] }
	d := p.some(able)
	if !able(d) {
		p.change()
		return
	}
	job, date := p.jobs[d.name], p.status(d).Date
	p.tell("idem rollback %s --date %s", d.name, date)
	target, err := job.RollbackTarget(p.Context(), date, "")
	p.must(err)
	staged, err := job.Restage(p.Context(), target, ledger.Run{ID: rand.Text()})
	p.must(err)
	p.commit(job, staged)
	p.total.add("rollbacks")
	if p.holds[d], p.rolledBack[d] = p.retired[d], true; p.oneIn(2) {
		p.backfill(d.name, wire.BackfillRequest{From: date.String(), To: date.String(), Reach: wire.Reach{Downstream: true, ReadersOnly: true}})
	}
}

// repair follows what status prints, for the folder or for each file, and then wants every date ok that can be built.
func (p *projectHistory) repair() {
	release, eachFile := p.oneIn(2), p.oneIn(2)
	p.tell("idem status, and what it advises:")
	var from, to string
	for _, s := range p.stages {
		for _, r := range p.jobs[s.name].Advise(p.states[s]).Repairs {
			if r.Force && release || !r.Force && eachFile {
				p.backfill(s.name, wire.BackfillRequest{
					From: r.First.String(), To: r.Last.String(), Force: r.Force, Guards: wire.Guards{Rerun: r.Rerun},
					Reach: wire.Reach{Upstream: r.Upstream, Downstream: len(p.real.Node(s.name).Readers) > 0},
				})
			} else if first := r.First.Start.Format(time.DateOnly); !r.Force {
				from, to = min(cmp.Or(from, first), first), max(to, r.Last.End.Add(-time.Second).Format(time.DateOnly))
			}
		}
	}
	if from != "" {
		p.backfill("*", wire.BackfillRequest{From: from, To: to, Guards: wire.Guards{Rerun: wire.RerunRepairable}, Reach: wire.Reach{Upstream: true, Downstream: true}})
	}
	p.total.add("repairs")
	p.check()
	for d := range p.fresh() {
		if s := p.status(d); s.State != engine.OK && s.State != engine.Held {
			p.fail("the repair has left %s %s", d, s.State)
		}
	}
}

// backfill is the workflow of that name, one date at a time, with pages of any size.
func (p *projectHistory) backfill(name string, in wire.BackfillRequest) {
	p.tell("idem backfill %s --from %s --to %s%s%s %+v", name, cmp.Or(in.From, in.Date), cmp.Or(in.To, in.Date),
		option(in.Force, "--force"), option(in.Guards.Rerun != "", "--rerun "+string(in.Guards.Rerun)), in.Reach)
	in.Pipeline, in.Now, in.Guards.Rerun = name, p.clock, cmp.Or(in.Guards.Rerun, wire.RerunStale)
	flow, err := p.real.Plan(p.Context(), in)
	p.must(err)
	p.must(p.real.Prepare(p.Context(), &flow))
	reachable, limit := p.reachable(), pick(p.dice, 7, 400, 400)
	blocked := map[[2]int]bool{}
	for next := make([]int, len(flow.Parts)); !slices.EqualFunc(next, flow.Parts, func(n int, part wire.Part) bool { return n == part.Count }); {
		page, statuses, err := p.real.Page(p.Context(), wire.FlowRequest{Flow: flow, Next: next, Limit: limit})
		p.must(err)
		next = page.Next
		replaced := map[[2]int]bool{}
		for i, date := range page.Dates {
			needsOneOf := func(dates map[[2]int]bool) (found bool) {
				for key, is := range dates {
					found = found || is && slices.ContainsFunc(date.Needs, func(need wire.Need) bool { return need.Part == key[0] && need.Has(key[1]) })
				}
				return found
			}
			key := [2]int{date.Part, date.Number}
			if blocked[key] = !date.Final && needsOneOf(blocked); blocked[key] || date.Final || date.Outcome != "" && !needsOneOf(replaced) {
				continue
			}
			s := p.stages[slices.IndexFunc(p.stages, func(s *stage) bool { return s.name == flow.Parts[date.Part].Pipeline })]
			d := slot{s, statuses[i].Date.Start.Unix()}
			if reached, ended := reachable[d]; ended && !reached && !in.Force {
				p.fail("needless run: no change reaches %s", d)
			}
			r := p.run(d, wire.Request{Date: date.Date, Force: date.Force, Guards: date.Guards})
			blocked[key] = r.Outcome == wire.Failed
			replaced[key] = r.Outcome == wire.Published && !r.SameRows || r.Outcome == wire.Unchanged && date.Outcome == ""
		}
	}
}

// run is the workflow RunDate. It may fail only for input that the oracle lacks too.
func (p *projectHistory) run(d slot, req wire.Request) wire.Report {
	job := p.jobs[d.name]
	req.Now, req.Run = p.clock, ledger.Run{ID: rand.Text()}
	rows, whole := p.build(d, within(p.holds))
	pinned, err := job.Read(p.Context(), req)
	report := pinned.Report
	switch {
	case fault.KindOf(err) == fault.NotArrived && !whole:
		report.Outcome = wire.Failed
	case err != nil:
		p.fail("%s fails: %v", d, err)
	case report.Outcome == wire.Unchanged:
		p.recipes[d] = p.recipe(d)
	case report.Outcome == "":
		if !whole {
			p.fail("%s runs without all its input", d)
		} else if !req.Force && p.recipes[d] == p.recipe(d) {
			p.fail("needless run: %s has the input that it had, but is %s", d, report.Reason)
		}
		staged, err := job.Transform(p.Context(), pinned, nil)
		p.must(err)
		p.commit(job, staged)
		report.Outcome, report.SameRows = wire.Published, staged.Report.SameRows
		if old, ok := p.holds[d]; ok && spell(old) != spell(rows) { // the same rows again retire nothing
			p.retired[d] = old
		}
		p.holds[d], p.recipes[d], p.rolledBack[d] = rows, p.recipe(d), false
	}
	p.total.add("runs " + string(report.Outcome))
	p.tell("    %s %s  %s", d, report.Outcome, report.Reason)
	return report
}

func (p *projectHistory) commit(job *engine.Job, staged wire.Staged) {
	p.must(job.Clear(p.Context(), staged))
	_, err := job.Write(p.Context(), staged.Ref)
	p.must(err)
}
