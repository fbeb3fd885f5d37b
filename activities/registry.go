package activities

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

// closeAfter is how long a replaced definition stays unused before it is closed.
// Until then, runs that began under it can finish.
const closeAfter = time.Hour

type registry struct {
	mu       sync.Mutex
	current  map[string]*loaded
	replaced []*loaded
}

type loaded struct {
	job   *engine.Job
	hash  string
	users int
	used  time.Time
}

// Hold checks a pipeline and serves it from now on, in place of any with its
// name. Runs that have begun keep their definition. p must not change afterwards.
func (s *Set) Hold(ctx context.Context, p *pipeline.Pipeline) error {
	job, err := engine.New(p, s.funcs)
	if err != nil {
		return err
	}
	if err := job.Validate(ctx); err != nil {
		return errors.Join(err, job.Close())
	}
	s.registry.replace(p.Name, &loaded{job: job, hash: definition.Hash(p)})
	return nil
}

// Drop serves no new runs of a pipeline.
func (s *Set) Drop(name string) { s.registry.replace(name, nil) }

// Pipelines returns the names of the pipelines that are held, in order.
func (s *Set) Pipelines() []string {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	return slices.Sorted(maps.Keys(s.registry.current))
}

// Close drops every pipeline and lets go of connections. Stop the worker first.
func (s *Set) Close() error {
	c := &s.registry
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, h := range slices.AppendSeq(c.replaced, maps.Values(c.current)) {
		if h.users == 0 { // closing would wait for an attempt that refuses to stop
			errs = append(errs, h.job.Close())
		}
	}
	c.current, c.replaced = nil, nil
	return errors.Join(errs...)
}

func (c *registry) replace(name string, next *loaded) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replaced = slices.DeleteFunc(c.replaced, func(h *loaded) bool {
		idle := h.users == 0 && time.Since(h.used) > closeAfter
		if idle {
			_ = h.job.Close() // nobody is left to tell
		}
		return idle
	})
	if old := c.current[name]; old != nil {
		old.used = time.Now()
		c.replaced = append(c.replaced, old)
		delete(c.current, name)
	}
	if next != nil {
		if c.current == nil {
			c.current = map[string]*loaded{}
		}
		c.current[name] = next
	}
}

// fresh is like named, for new work, which must see an edit made a moment ago.
func (s *Set) fresh(a *attempt, name wire.Named) (*engine.Job, error) {
	if s.refresh != nil {
		s.refresh()
	}
	return s.named(a, name)
}

// named returns the current definition of a pipeline.
func (s *Set) named(a *attempt, name wire.Named) (*engine.Job, error) {
	c := &s.registry
	c.mu.Lock()
	defer c.mu.Unlock()
	switch h := c.current[name.Pipeline]; {
	case h == nil && len(c.current) == 0:
		return nil, fault.Errorf(fault.Settings, "unknown pipeline %q: the worker holds none, and its log says why", name.Pipeline)
	case h == nil:
		return nil, fault.Errorf(fault.Settings, "unknown pipeline %q: the worker holds %s", name.Pipeline, strings.Join(slices.Sorted(maps.Keys(c.current)), ", "))
	case name.Hash != "" && name.Hash != h.hash:
		return nil, otherDefinitionError(name.Pipeline)
	default:
		return c.acquire(a, h), nil
	}
}

// ofRun returns the definition that a run began with.
func (s *Set) ofRun(a *attempt, run wire.Ref) (*engine.Job, error) {
	job := s.registry.find(a, run)
	if job == nil && s.refresh != nil {
		s.refresh()
		job = s.registry.find(a, run)
	}
	if job == nil {
		return nil, otherDefinitionError(run.Pipeline)
	}
	return job, nil
}

func (c *registry) find(a *attempt, run wire.Ref) *engine.Job {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.current[run.Pipeline]; h != nil && h.job.Definition() == run.Definition {
		return c.acquire(a, h)
	}
	for _, h := range slices.Backward(c.replaced) {
		if h.job.Pipeline().Name == run.Pipeline && h.job.Definition() == run.Definition {
			return c.acquire(a, h)
		}
	}
	return nil
}

// acquire keeps a job open until the attempt ends. The caller holds the lock.
func (c *registry) acquire(a *attempt, h *loaded) *engine.Job {
	h.users++
	a.atEnd(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		h.users, h.used = h.users-1, time.Now()
	})
	return h.job
}

func otherDefinitionError(name string) error {
	return fault.Errorf(otherDefinition, "the worker holds another definition of the pipeline %q than the run was started with: give every worker on the task queue the same file and Go steps", name)
}

func (s *Set) describe(a *attempt, name wire.Named) (wire.Description, error) {
	job, err := s.fresh(a, name)
	if err != nil {
		return wire.Description{}, err
	}
	p := job.Pipeline()
	return wire.Description{Hash: definition.Hash(p), Period: p.Period, Timezone: p.Timezone, Start: p.Start}, nil
}
