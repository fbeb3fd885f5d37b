package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/upstream"
)

// Project is pipelines that may read each other.
type Project struct {
	*project.Graph
	// Job returns a pipeline's job, whose Upstream finds the others.
	Job func(name string) (*Job, error)
}

// findUpstream implements upstream.Finder.
func (j *Job) findUpstream(name string) (upstream.Pipeline, error) {
	found := j
	if name != j.pipeline.Name {
		if j.Upstream == nil {
			return upstream.Pipeline{}, fault.Errorf(fault.Settings, "unknown pipeline %q: put its file beside this one", name)
		}
		var err error
		if found, err = j.Upstream(name); err != nil {
			return upstream.Pipeline{}, err
		}
	}
	expired := func(date period.Period) bool {
		return found.whyExpired(date) != "" || found.whyMissed(date) != "" && found.age(date) > 0
	}
	return upstream.Pipeline{Pipeline: found.pipeline, Sink: found.sink, Expired: expired}, nil
}

// acceptExpiry counts an input whose upstream dates have expired as unchanged, if
// they are the ones that the date was made from and it needs no run anyway.
func (j *Job) acceptExpiry(ctx context.Context, e *evidence) {
	current := e.entry.Live()
	if current == nil || !errors.Is(e.pinErr, source.ErrExpired) {
		return
	}
	trial := *e
	trial.pins, trial.pinErr, trial.expired = pins{}, nil, e.pinErr
	for name, in := range j.sources {
		pin, pinned := e.pins[name]
		if !pinned {
			pin.Input = current.Inputs[name]
			if stamp, err := in.Stamp(ctx, e.date); !errors.Is(err, source.ErrExpired) || stamp != pin.Stamp {
				return
			}
		}
		trial.pins[name] = pin
	}
	if state, _, err := j.staleness(ctx, trial); err == nil && state == OK {
		*e = trial
	}
}

// Assessment tells the states of a project's dates, all the way upstream. It looks at each date once.
type Assessment struct {
	Project
	ctx   context.Context
	known map[*project.Node]map[int64]*Status
}

// Assess begins a look at the project, which lasts until ctx ends.
func (p Project) Assess(ctx context.Context) *Assessment {
	return &Assessment{Project: p, ctx: upstream.WithCache(ctx), known: map[*project.Node]map[int64]*Status{}}
}

// Status is Job.Status with the state UpstreamStale, and with the root cause of that and of Waiting.
// Ask upstream first, since depth applies only to dates that have not been looked at yet.
func (s *Assessment) Status(name string, dates period.Span, depth sink.Depth) (statuses []Status, err error) {
	n := s.Node(name)
	if n.ReadsItself() {
		err = s.cover(n, period.Span{First: n.First, Last: dates.First.Prev()}, sink.Glance)
	}
	if err == nil {
		err = s.cover(n, dates, depth)
	}
	if err != nil {
		return nil, err
	}
	for date := range dates.All() {
		statuses = append(statuses, *s.known[n][date.Start.Unix()])
	}
	return statuses, nil
}

// Findings is what a assessment has found of one pipeline, as far as its readers' states depend on it.
// It is small enough to keep.
type Findings map[int64]*Status

// Findings returns what the assessment knows of a pipeline.
func (s *Assessment) Findings(name string) Findings {
	findings, sound := Findings{}, &Status{State: OK}
	for date, status := range s.known[s.Node(name)] {
		if status.State == OK || status.stays() {
			findings[date] = sound
			continue
		}
		brief := *status
		brief.Entry = ledger.Entry{}
		if status.Entry.Current != nil {
			brief.Entry.Current = &ledger.Version{}
		}
		findings[date] = &brief
	}
	return findings
}

// Assume takes another assessment's findings about an upstream pipeline, in place of looking at it again.
func (s *Assessment) Assume(name string, findings Findings) {
	s.known[s.Node(name)] = maps.Clone(findings)
}

// cover finds the states of those of a span's dates that are not known yet.
func (s *Assessment) cover(n *project.Node, dates period.Span, depth sink.Depth) error {
	if s.known[n] == nil {
		s.known[n] = map[int64]*Status{}
	}
	var gaps []period.Span
	for date := range dates.All() {
		switch last := len(gaps) - 1; {
		case s.known[n][date.Start.Unix()] != nil:
		case last >= 0 && gaps[last].Last.End.Equal(date.Start):
			gaps[last].Last = date
		default:
			gaps = append(gaps, period.Span{First: date, Last: date})
		}
	}
	for _, gap := range gaps {
		if err := s.look(n, gap, depth); err != nil {
			return err
		}
	}
	return nil
}

func (s *Assessment) look(n *project.Node, dates period.Span, depth sink.Depth) error {
	job, err := s.Job(n.Name)
	if err != nil {
		return err
	}
	statuses, err := job.Status(s.ctx, dates.First, dates.Last, depth)
	if err != nil {
		return err
	}
	var open period.Span
	for _, status := range statuses {
		if !status.stays() {
			open = open.Join(period.Span{First: status.Date, Last: status.Date})
		}
	}
	for _, in := range n.Inputs {
		needed := in.Needs(open)
		if in.IsSelf() || needed.Empty() {
			continue
		}
		if in.Upstream.ReadsItself() {
			needed.First = in.Upstream.First
		}
		if err := s.cover(in.Upstream, needed, sink.Glance); err != nil {
			return fmt.Errorf("the pipeline %q, which %q reads: %w", in.Upstream.Name, n.Name, err)
		}
	}
	for i := range statuses {
		if status := &statuses[i]; !status.stays() {
			s.trace(n, status)
		}
		s.known[n][statuses[i].Date.Start.Unix()] = &statuses[i]
	}
	return nil
}

// stays reports whether the date stays as it is until a person decides otherwise, so that it makes no reader stale.
func (s Status) stays() bool {
	return slices.ContainsFunc([]State{Held, Frozen, Expired, InputGone}, s.is)
}

// trace adds what the upstream dates say about a date.
func (s *Assessment) trace(n *project.Node, status *Status) {
	waiting, published := status.is(Waiting), status.Entry.Current != nil
	var root string
	anyRepairable, allWillCome := false, true
	for _, in := range n.Inputs {
		for date := range in.Needs(period.Span{First: status.Date, Last: status.Date}).All() {
			up := s.known[in.Upstream][date.Start.Unix()]
			lacking := up.Entry.Current == nil
			if up.State == OK || up.stays() {
				continue
			}
			anyRepairable = anyRepairable || up.repairable()
			allWillCome = allWillCome && (!lacking || up.repairable() && up.ended)
			if root == "" && (lacking || !waiting) {
				if root = up.root; root == "" {
					root = fmt.Sprintf("%s %s is %s: %s", in.Upstream.Name, date, up.State, up.Reason)
				}
			}
		}
	}
	status.root, status.upstreamRepairs = root, anyRepairable && allWillCome
	switch {
	case root == "":
	case waiting:
		status.add(Waiting, status.found[Waiting]+"; "+root)
	case published:
		status.add(UpstreamStale, root)
	}
}
