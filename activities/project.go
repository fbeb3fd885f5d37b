package activities

import (
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

// project returns the pipelines that the worker holds now. Their jobs stay open until the attempt ends.
func (s *Set) project(a *attempt) engine.Project {
	r := &s.registry
	r.mu.Lock()
	var pipelines []*pipeline.Pipeline
	jobs := map[string]*engine.Job{}
	for _, name := range slices.Sorted(maps.Keys(r.current)) {
		jobs[name] = r.acquire(a, r.current[name])
		pipelines = append(pipelines, jobs[name].Pipeline())
	}
	r.mu.Unlock()
	return engine.Project{Graph: project.New(pipelines), Job: func(name string) (*engine.Job, error) {
		if job := jobs[name]; job != nil {
			return job, nil
		}
		return r.upstream(name)
	}}
}

// planFlow is planBackfill for dates that depend on each other.
func (s *Set) planFlow(a *attempt, in wire.BackfillRequest) (wire.Planned, error) {
	if err := a.take(s.transforms, in.Pipeline); err != nil { // fixing a schema may read a whole date
		return wire.Planned{}, err
	}
	a.report(wire.Progress{Stage: "checking the ranges"})
	p := s.project(a)
	flow, err := p.Plan(a.ctx, in)
	if err == nil {
		err = p.Prepare(a.ctx, &flow)
	}
	return wire.Planned{Flow: &flow}, err
}

func (s *Set) listFlow(a *attempt, in wire.FlowRequest) (wire.FlowPage, error) {
	if err := a.take(s.reads, in.Flow.Parts[0].Pipeline); err != nil {
		return wire.FlowPage{}, err
	}
	a.report(wire.Progress{Stage: "looking for stale dates"})
	page, _, err := s.project(a).Page(a.ctx, in)
	page.Indexed = s.index.present(a.ctx)
	return page, err
}

// rollbackPipelines returns the pipelines of a rollback, or nil if it stays within the one that it names.
func (s *Set) rollbackPipelines(a *attempt, in wire.PageRequest) ([]string, error) {
	p := s.project(a)
	named, err := p.Named(in.Pipeline)
	if err == nil && in.Date == "" && len(p.Reach(named, true, true)) > 1 {
		named, err = p.ChangedBy(a.ctx, named, in.Backfill)
	}
	if err != nil || slices.Equal(named, []string{in.Pipeline}) && !in.Downstream {
		return nil, err
	}
	return named, nil
}

func readsItself(p *pipeline.Pipeline) bool {
	return project.New([]*pipeline.Pipeline{p}).Nodes[0].ReadsItself()
}
