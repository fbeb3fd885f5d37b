package engine

import (
	"context"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// Member is one date of RunTogether, and how it ended.
type Member struct {
	sink.Staging
	Report wire.Report
	Err    error
	// Emptied marks a date that was not asked for: its input is gone, and its rows have moved to the others.
	Emptied bool

	ref wire.Ref
}

// open reports whether the member's intent waits to be published.
func (m *Member) open() bool { return m.Err == nil && m.Report.Outcome == "" }

// RunTogether runs dates of a backfill whose rows have keys that other dates held. Each is
// committed in one transaction with those that still hold its keys, so rows may swap dates.
// req is every date's request. After an error, calling it again finishes the work.
func (j *Job) RunTogether(ctx context.Context, req wire.Request, span wire.Span, dates []string) ([]*Member, error) {
	keyed, ok := j.sink.(sink.Keyed)
	if !ok {
		return nil, fault.Errorf(fault.Settings, "the sink of %q changed during the backfill: start it again", j.pipeline.Name)
	}
	first, last, err := j.Range(span.First, span.Last, time.Time{})
	if err != nil {
		return nil, err
	}
	g := &together{Job: j, keyed: keyed, req: req}
	for _, name := range dates {
		date, err := j.Date(name, time.Time{})
		if err != nil {
			return nil, err
		}
		g.members = append(g.members, g.prepare(ctx, date, *req.Guards))
	}
	if err := g.addEmptied(ctx, first, last); err != nil {
		return nil, err
	}
	for _, m := range g.members[:len(dates)] {
		if m.open() {
			m.Err = g.publish(ctx, m)
		}
	}
	var ended []*Member
	for _, m := range g.members {
		if m.Err != nil && fault.KindOf(m.Err) == fault.Transient {
			return nil, m.Err
		}
		if m.Report.Outcome == "" && m.Plan.Fence.N > 0 {
			if _, err := j.Abort(ctx, m.ref); err != nil && fault.KindOf(err) != fault.Superseded {
				return nil, err
			}
		}
		if !m.Emptied || m.Report.Outcome == wire.Published {
			ended = append(ended, m)
		}
	}
	return ended, nil
}

type together struct {
	*Job
	keyed   sink.Keyed
	req     wire.Request
	members []*Member
}

// prepare takes a date through all steps but Write.
func (g *together) prepare(ctx context.Context, date period.Period, guards wire.Guards) *Member {
	m, req := &Member{Staging: sink.Staging{Date: date}}, g.req
	req.Date, req.Guards = date.String(), &guards
	pinned, err := g.Read(ctx, req)
	if m.Report, m.Err = pinned.Report, err; !m.open() {
		return m
	}
	staged, err := g.Transform(ctx, pinned, nil)
	if m.Report, m.Plan, m.ref, m.Err = staged.Report, staged.Plan, staged.Ref, err; m.open() {
		m.Err = g.Clear(ctx, staged)
	}
	return m
}

func (g *together) member(date period.Period) *Member {
	if i := slices.IndexFunc(g.members, func(m *Member) bool { return m.Date.Start.Equal(date.Start) }); i >= 0 {
		return g.members[i]
	}
	return nil
}

// addEmptied adds the dates of the range that the backfill has kept because their
// input is gone, if all their rows are among the members'. Nothing is lost then.
func (g *together) addEmptied(ctx context.Context, first, last period.Period) error {
	var staged []sink.Staging
	for _, m := range g.members {
		if m.open() {
			staged = append(staged, m.Staging)
		}
	}
	guards := *g.req.Guards
	if guards.AllowShrink = true; guards.Rerun == wire.RerunRepairable {
		guards.Rerun = wire.RerunStale
	}
	for _, one := range staged {
		holders, err := g.keyed.Holders(ctx, one)
		if err != nil {
			return err
		}
		for _, date := range holders {
			if g.member(date) != nil || date.Start.Before(first.Start) || date.Start.After(last.Start) {
				continue
			}
			moved, err := g.keyed.AllMoved(ctx, date, staged)
			if err != nil {
				return err
			}
			if !moved {
				continue
			}
			status, err := g.ownStatus(ctx, date, date, sink.Glance, false)
			if err != nil {
				return err
			}
			if status[0].State == InputGone {
				m := g.prepare(ctx, date, guards)
				m.Emptied, m.Report.Reason = true, "all its rows have moved to other dates"
				g.members = append(g.members, m)
			}
		}
	}
	return nil
}

// publish commits a member with those that hold its keys, and those that hold theirs.
func (g *together) publish(ctx context.Context, m *Member) error {
	group := []*Member{m}
	var staged []sink.Staging
	for i := 0; i < len(group); i++ {
		staged = append(staged, group[i].Staging)
		holders, err := g.keyed.Holders(ctx, group[i].Staging)
		if err != nil {
			return err
		}
		for _, date := range holders {
			if holder := g.member(date); holder != nil && holder.open() && !slices.Contains(group, holder) {
				group = append(group, holder)
			}
		}
	}
	if err := g.keyed.WriteTogether(ctx, staged); err != nil {
		return g.failed(ctx, m.Date, m.ref, g.req.Run, err)
	}
	for _, m := range group {
		m.Report.Outcome = wire.Published
		if err := g.sink.Sweep(ctx, m.Date); err != nil {
			m.Report.Warnings = append(m.Report.Warnings, leftBehind(err))
		}
	}
	return nil
}
