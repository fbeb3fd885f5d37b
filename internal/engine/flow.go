package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/source/upstream"
	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/internal/wire"
)

// Named returns the pipelines that a workflow's input names: one, several between commas, or all for "*".
func (p Project) Named(names string) ([]string, error) {
	if names == "*" {
		return project.Names(p.Nodes), nil
	}
	named := strings.FieldsFunc(names, func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range named {
		if _, err := p.Job(name); err != nil {
			return nil, err
		}
	}
	return named, nil
}

// Plan returns the flow of a backfill. It changes nothing.
func (p Project) Plan(ctx context.Context, in wire.BackfillRequest) (wire.Flow, error) {
	flow := wire.Flow{Guards: in.Guards, Force: in.Force, Direct: in.Date != "", Follow: in.Follow}
	named, err := p.Named(in.Pipeline)
	if err != nil {
		return flow, err
	}
	reached := p.Reach(named, false, in.Downstream)
	for _, n := range p.Reach(project.Names(reached), true, false) {
		if problems := p.Check(n); len(problems) > 0 {
			return flow, fault.Errorf(fault.Settings, "the pipeline %q: %s: %s", n.Name, problems[0].Key, problems[0].Message)
		}
	}
	request := project.Request{
		Asked: map[string]period.Span{}, Upstream: in.Upstream, Downstream: in.Downstream, ReadersOnly: in.ReadersOnly, Follow: in.Follow,
		Now: in.Now,
	}
	for _, name := range named {
		if request.Asked[name], err = p.asked(p.Node(name), in, wire.NamesSeveral(in.Pipeline)); err != nil {
			return flow, err
		}
	}
	request.Chains = map[*project.Node]period.Span{}
	for _, n := range p.Reach(project.Names(reached), in.Upstream, false) {
		if err := p.addChain(ctx, n, in, request.Chains); isFatal(ctx, in.Follow, err) {
			return flow, fmt.Errorf("%s: %w", n.Name, err)
		}
	}

	for _, part := range p.Graph.Plan(request) {
		number := func(s period.Span) wire.Range { return numbersIn(part.All, s) }
		span := wire.Span{First: part.All.First.String(), Last: part.All.Last.String(), Count: number(part.All).To}
		if span.Count > period.MaxRange {
			return flow, fault.Errorf(fault.Settings, "this takes %d dates of %q, and the limit is %d: narrow the range", span.Count, part.Name, period.MaxRange)
		}
		_, chained := request.Chains[part.Node]
		flow.Parts = append(flow.Parts, wire.Part{
			Pipeline: part.Name, Span: span, InOrder: chained && !part.ReadsItself(),
			Asked: number(part.Asked), Needed: number(part.Needed), Wanted: number(part.Wanted),
		})
	}
	return flow, nil
}

// asked returns a pipeline's own reading of a range. Among several pipelines, none runs before its start.
func (p Project) asked(n *project.Node, in wire.BackfillRequest, several bool) (period.Span, error) {
	job, err := p.Job(n.Name)
	if err != nil {
		return period.Span{}, err
	}
	if in.Date != "" {
		date, err := job.Date(in.Date, in.Now)
		return period.Span{First: date, Last: date}, err
	}
	if several && in.From+n.Start == "" && len(n.Inputs) > 0 {
		return period.Span{}, nil // it gets the dates of what it reads
	}
	first, last, err := job.Range(in.From, in.To, in.Now)
	switch {
	case !several:
		return period.Span{First: first, Last: last}, err
	case errors.Is(err, period.ErrBackwards) && (in.From == "" || in.To == ""):
		return period.Span{}, nil // no period of it has ended in the range
	case err != nil:
		return period.Span{}, fmt.Errorf("%s: %w", n.Name, err)
	}
	return period.Span{First: first, Last: last}.From(n.First), nil
}

// addChain records the dates of a pipeline that reads its earlier ones, by name or by a query.
func (p Project) addChain(ctx context.Context, n *project.Node, in wire.BackfillRequest, chains map[*project.Node]period.Span) error {
	job, err := p.Job(n.Name)
	if err != nil {
		return err
	}
	running := n.Calendar.At(in.Now)
	// A follower that cannot be asked is taken for a chain, which is the safe order.
	if feeds, err := job.FeedsItself(ctx, running); err == nil && !feeds && !n.ReadsItself() || err != nil && (!in.Follow || !n.Follows()) {
		return err
	}
	known, err := job.knownDates(ctx)
	chain := period.Span{First: n.First}
	if len(known) > 0 {
		chain = period.Span{First: cmp.Or(n.First, known[0]), Last: known[len(known)-1]}
	}
	if in.Follow && n.Follows() {
		chain.Last = running
	}
	chains[n] = chain
	return err
}

// numbersIn returns the numbers of those of some dates that are in a part.
func numbersIn(part, dates period.Span) wire.Range {
	if dates = dates.From(part.First).Until(part.Last); dates.Empty() {
		return wire.Range{}
	}
	return wire.Range{From: period.Between(part.First, dates.First), To: period.Between(part.First, dates.Last) + 1}
}

// Prepare does for each part of a flow what Job.PrepareBackfill does for a range.
func (p Project) Prepare(ctx context.Context, flow *wire.Flow) error {
	for i := range flow.Parts {
		part := &flow.Parts[i]
		job, all, err := p.partOf(*part)
		if err != nil {
			return err
		}
		if part.Needed.To == 0 {
			continue
		}
		// Only a range that a person gave stops at unmanaged dates. Elsewhere they are skipped.
		guards := flow.Guards
		guards.TakeOver = guards.TakeOver || flow.Direct || flow.Follow || part.Asked != part.Needed
		first, last := all.First.Add(part.Needed.From), all.First.Add(part.Needed.To-1)
		if err = job.PrepareBackfill(ctx, first, last, guards); err == nil && part.Asked.To > 0 {
			part.Ledger, err = job.MarkLedger(ctx, all.First.Add(part.Asked.From))
		}
		if isFatal(ctx, flow.Follow, err) {
			return fmt.Errorf("%s: %w", part.Pipeline, err)
		}
	}
	return nil
}

func (p Project) partOf(part wire.Part) (*Job, period.Span, error) {
	job, err := p.Job(part.Pipeline)
	if err != nil {
		return nil, period.Span{}, err
	}
	first, last, err := job.Range(part.First, part.Last, time.Time{})
	if err == nil && (first.String() != part.First || period.Between(first, last)+1 != part.Count) {
		err = fault.Errorf(fault.Settings, "the period or time zone of %q changed during the backfill: start it again", part.Pipeline)
	}
	return job, period.Span{First: first, Last: last}, err
}

// Page returns the next dates of a flow, and their statuses.
func (p Project) Page(ctx context.Context, in wire.FlowRequest) (wire.FlowPage, []Status, error) {
	flow, page := in.Flow, wire.FlowPage{Next: slices.Clone(in.Next)}
	jobs, spans := make([]*Job, len(flow.Parts)), make([]period.Span, len(flow.Parts))
	for i, part := range flow.Parts {
		var err error
		if jobs[i], spans[i], err = p.partOf(part); err != nil {
			return page, nil, err
		}
	}
	dates, err := p.order(flow, spans, page.Next, in.Limit)
	if err != nil {
		return page, nil, err
	}

	fresh, ctx := ctx, upstream.WithCache(ctx)
	own := make([][]Status, len(flow.Parts))
	for i, job := range jobs {
		if page.Next[i] == in.Next[i] {
			continue
		}
		first, last := spans[i].First.Add(in.Next[i]), spans[i].First.Add(page.Next[i]-1)
		own[i], err = job.DryRun(ctx, first, last, flow.Force)
		if err == nil && p.Node(flow.Parts[i].Pipeline).ReadsItself() {
			err = job.recheckWaiting(fresh, own[i], flow.Force)
		}
		if isFatal(ctx, flow.Follow, err) {
			return page, nil, fmt.Errorf("%s: %w", flow.Parts[i].Pipeline, err)
		} else if err != nil {
			own[i] = job.unseen(first, last)
		}
	}
	var statuses []Status
	for _, d := range dates {
		if s := own[d.Part][d.Number-in.Next[d.Part]]; jobs[d.Part].decideInFlow(flow, &d, s) {
			page.Dates, statuses = append(page.Dates, d), append(statuses, s)
		}
	}
	page.Omitted = len(dates) - len(page.Dates)
	return page, statuses, nil
}

// isFatal reports whether one pipeline's error ends a whole flow. A follower's does not. Its
// runs meet the fault too, and report it, and then hold back only the dates that need them.
func isFatal(ctx context.Context, follow bool, err error) bool {
	return err != nil && (!follow || ctx.Err() != nil)
}

// unseen stands in for the statuses of dates that cannot be looked at, and leaves the decision to their runs.
func (j *Job) unseen(first, last period.Period) (statuses []Status) {
	for date := range period.Range(first, last) {
		s := Status{Date: date, ended: j.age(date) >= 0}
		s.add(Missing, "it cannot be looked at")
		statuses = append(statuses, s)
	}
	return statuses
}

// recheckWaiting looks again at each date that waits although the one before it is published. Dates are looked at
// side by side, so another run may have published that one in between, and then nothing would start the date.
func (j *Job) recheckWaiting(ctx context.Context, statuses []Status, force bool) error {
	for i := 1; i < len(statuses); i++ {
		if s := statuses[i]; s.is(Waiting) && s.Entry.Current == nil && statuses[i-1].Entry.Current != nil {
			again, err := j.DryRun(ctx, s.Date, s.Date, force)
			if err != nil {
				return err
			}
			statuses[i] = again[0]
		}
	}
	return nil
}

// order takes up to limit dates, or all for a negative one,
// each after those that it needs and otherwise as their periods end. It advances next.
func (p Project) order(flow wire.Flow, spans []period.Span, next []int, limit int) (dates []wire.FlowDate, err error) {
	type head struct {
		wire.FlowDate
		end time.Time
	}
	headOf := func(i int) head {
		date := spans[i].First.Add(next[i])
		h := head{wire.FlowDate{Part: i, Number: next[i], Date: date.String()}, date.End}
		if flow.Parts[i].InOrder && next[i] > 0 {
			h.Needs = append(h.Needs, wire.Need{Part: i, Range: wire.Range{From: next[i] - 1, To: next[i]}})
		}
		for _, in := range p.Node(flow.Parts[i].Pipeline).Inputs {
			if up := slices.IndexFunc(flow.Parts, func(part wire.Part) bool { return part.Pipeline == in.Upstream.Name }); up >= 0 {
				if needed := numbersIn(spans[up], in.Needs(period.Span{First: date, Last: date})); needed.To > 0 {
					h.Needs = append(h.Needs, wire.Need{Part: up, Range: needed})
				}
			}
		}
		return h
	}
	heads := make([]head, len(spans))
	for i := range heads {
		heads[i] = headOf(i)
	}
	for len(dates) != limit {
		best, left := -1, false
		for i, h := range heads {
			if next[i] == flow.Parts[i].Count {
				continue
			}
			left = true
			ready := !slices.ContainsFunc(h.Needs, func(need wire.Need) bool { return need.To > next[need.Part] })
			if ready && (best < 0 || h.end.Before(heads[best].end)) {
				best = i
			}
		}
		if !left {
			break
		} else if best < 0 {
			return nil, fault.Errorf(fault.Settings, "the pipelines have come to read each other in a cycle: idem validate names it")
		}
		dates = append(dates, heads[best].FlowDate)
		next[best]++
		heads[best] = headOf(best)
	}
	return dates, nil
}

// decideInFlow fills in what a date's state calls for. It reports false if the flow has no business with the date.
func (j *Job) decideInFlow(flow wire.Flow, d *wire.FlowDate, s Status) bool {
	part := flow.Parts[d.Part]
	asked, needed := part.Asked.Has(d.Number), part.Needed.Has(d.Number)
	// A new date is built before its period ends only if a person asks for that, or if it follows earlier dates alone.
	window, _ := period.ParseWindow(j.pipeline.Source.Window)
	due := s.ended || asked && flow.Guards.Rerun != wire.RerunRepairable || flow.Follow && window.Last < 0 && j.age(s.Date) == -1
	if s.Entry.Current == nil && (!due || !part.Wanted.Has(d.Number)) {
		return false
	}
	// A date that is not required is skipped if it lacks input, where others fail.
	required := needed && (s.ended || asked && (flow.Direct || !s.is(Waiting)))
	switch {
	case asked && flow.Direct:
		d.Force = flow.Force
	case asked && (required || !s.is(Waiting)):
		d.Force, d.Guards = flow.Force, &flow.Guards
	case required && flow.Guards.Rerun != wire.RerunRepairable && !s.overwrites:
		d.Guards = &wire.Guards{Rerun: wire.RerunStale}
	default:
		d.Guards = &wire.Guards{Rerun: wire.RerunRepairable}
	}
	verdict := Decide(s, d.Force, d.Guards)
	kept, final := protected(s, d.Force, d.Guards)
	switch {
	case final:
		verdict = kept
	case verdict.Outcome == wire.Unchanged && s.restamp:
		verdict.Outcome = "" // the run records the new stamps, which keeps later looks quick
	case verdict.Outcome == wire.Unchanged && s.Entry.Current != nil:
		d.Rows = max(s.Entry.Current.Output.Rows, 0)
	}
	const longestReason = 300
	d.Outcome, d.Final, d.Guarded, d.Reason = verdict.Outcome, final, verdict.Guarded, text.Shorten(verdict.Reason, longestReason)
	return true
}

// ChangedBy returns those of the named pipelines, and of the ones joined to them, that hold a version from a backfill.
func (p Project) ChangedBy(ctx context.Context, named []string, backfill string) (changed []string, err error) {
	for _, n := range p.Reach(named, true, true) {
		job, err := p.Job(n.Name)
		if err != nil {
			return nil, err
		}
		if targets, err := job.ChangedBy(ctx, backfill, "", 1); len(targets) > 0 {
			changed = append(changed, n.Name)
		} else if fault.KindOf(err) != fault.Data {
			return nil, err
		}
	}
	if len(changed) == 0 {
		return nil, unknownBackfill(backfill)
	}
	return changed, nil
}
