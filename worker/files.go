package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemdata/idem/activities"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/pipelinefiles"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/pipeline"
)

// files keeps the worker's pipelines in step with the files that they come from.
type files struct {
	set    *activities.Set
	paths  []string
	logger *slog.Logger
	// builtIn holds the names of the pipelines that come from no file.
	builtIn map[string]bool
	broken  atomic.Int64

	mu      sync.Mutex
	scanned time.Time
	// loaded is the last sound version of each file, and problems what is wrong with it now.
	loaded   map[string]*pipeline.Pipeline
	problems map[string]error
}

func openFiles(ctx context.Context, set *activities.Set, options Options) (*files, error) {
	f := &files{set: set, logger: options.Logger, builtIn: map[string]bool{}, loaded: map[string]*pipeline.Pipeline{}}
	for _, p := range options.Pipelines {
		if err := p.Validate(); err != nil {
			return nil, err
		}
		if f.builtIn[p.Name] {
			return nil, fault.Errorf(fault.Settings, "two pipelines are named %q: rename one", p.Name)
		}
		if err := set.Hold(ctx, p); err != nil {
			return nil, err
		}
		f.builtIn[p.Name] = true
	}
	for _, path := range options.Paths {
		f.paths = append(f.paths, filepath.Clean(path))
	}

	// A problem stops the start if its file was named outright, two pipelines share a name, or nothing loaded.
	f.scan(ctx)
	var fatal []error
	for _, path := range slices.Sorted(maps.Keys(f.problems)) {
		if err := f.problems[path]; slices.Contains(f.paths, path) || errors.Is(err, errNameTaken) || len(set.Pipelines()) == 0 {
			fatal = append(fatal, err)
		}
	}
	if len(fatal) > 0 {
		return nil, errors.Join(fatal...)
	}
	f.report(nil)
	if len(set.Pipelines()) == 0 {
		f.logger.Warn("there is no pipeline file yet: waiting for a .yaml file", "folders", f.paths)
	}
	return f, nil
}

// watch refreshes until stop is closed, less often if that is slow, so that an idle worker uses little CPU.
func (f *files) watch(stop <-chan struct{}) {
	for took := time.Duration(0); len(f.paths) > 0; {
		select {
		case <-stop:
			return
		case <-time.After(min(time.Second+50*took, 30*time.Second)):
			began := time.Now()
			f.refresh()
			took = time.Since(began)
		}
	}
}

// refresh makes every edit that came before the call take effect. It loads the
// files whole, since times and sizes can miss an edit, and .sql files count too.
func (f *files) refresh() {
	asked := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.scanned.After(asked) { // another caller scanned while this one waited for the lock
		return
	}
	before, problems := maps.Clone(f.loaded), f.problems
	f.scan(context.Background())
	for path, p := range f.loaded {
		if before[path] != p {
			f.logger.Info("pipeline loaded", "pipeline", p.Name, "file", path)
		}
	}
	for path, p := range before {
		if f.loaded[path] == nil {
			f.logger.Info("pipeline removed", "pipeline", p.Name, "file", path)
		}
	}
	f.report(problems)
}

// pipelines returns the last sound version of each file.
func (f *files) pipelines() []*pipeline.Pipeline {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.loaded))
}

// report logs each problem once.
func (f *files) report(known map[string]error) {
	f.broken.Store(int64(len(f.problems)))
	for path, err := range f.problems {
		switch {
		case known[path] != nil && known[path].Error() == err.Error():
		case f.loaded[path] != nil:
			f.logger.Error("pipeline file is broken: its last sound version stays in use", "file", path, "error", err)
		default:
			f.logger.Error("pipeline file is broken: it is left out", "file", path, "error", err)
		}
	}
}

// scan drops the pipelines whose files have gone, and loads the others again.
func (f *files) scan(ctx context.Context) {
	f.scanned, f.problems = time.Now(), map[string]error{}
	paths := f.list()
	paths = append(paths, f.upstreamOf(paths)...)
	for path, p := range f.loaded {
		// A folder that cannot be listed just now has not lost its files.
		if !slices.Contains(paths, path) && f.problems[filepath.Dir(path)] == nil {
			f.set.Drop(p.Name)
			delete(f.loaded, path)
		}
	}
	for _, path := range paths {
		if err := f.load(ctx, path); err != nil {
			f.problems[path] = err
		}
	}
}

// list returns the pipeline files that exist, each once.
func (f *files) list() []string {
	var paths []string
	seen := map[string]bool{}
	add := func(path string) {
		if abs, err := filepath.Abs(path); err != nil || !seen[abs] {
			seen[abs], paths = true, append(paths, path)
		}
	}
	for _, path := range f.paths {
		info, err := os.Stat(path)
		if err == nil && !info.IsDir() {
			add(path)
			continue
		}
		found, err := pipelinefiles.In(path)
		if err != nil {
			f.problems[path] = fault.Errorf(fault.Settings, "cannot read the pipeline file or folder %q: %w", path, errors.Unwrap(err))
		}
		for _, file := range found {
			add(file)
		}
	}
	return paths
}

// upstreamOf returns the files beside those that were named outright which these read, directly or not.
func (f *files) upstreamOf(listed []string) (more []string) {
	for _, path := range listed {
		if !slices.Contains(f.paths, path) {
			continue
		}
		p, err := pipeline.Load(path)
		if err != nil {
			p = f.loaded[path]
		}
		if p == nil || !slices.ContainsFunc(slices.Collect(maps.Values(project.Sources(p))), func(s pipeline.Source) bool { return s.Pipeline != "" }) {
			continue
		}
		others, _ := pipelinefiles.In(filepath.Dir(path)) // without them, a run says which pipeline is unknown
		byName, fileOf := map[string]*pipeline.Pipeline{}, map[string]string{}
		for _, file := range append(others, path) {
			if other, err := pipeline.Load(file); err == nil {
				byName[other.Name], fileOf[other.Name] = other, file
			} else if other := f.loaded[file]; other != nil {
				byName[other.Name], fileOf[other.Name] = other, file
			}
		}
		for _, n := range project.New(slices.Collect(maps.Values(byName))).Reach([]string{p.Name}, true, false) {
			if file := fileOf[n.Name]; !slices.Contains(listed, file) && !slices.Contains(more, file) {
				more = append(more, file)
			}
		}
	}
	return more
}

var errNameTaken = errors.New("two pipelines have one name")

func (f *files) load(ctx context.Context, path string) error {
	p, err := pipeline.Load(path)
	old := f.loaded[path]
	if err != nil || reflect.DeepEqual(p, old) {
		return err
	}
	if f.builtIn[p.Name] {
		return fault.Errorf(fault.Settings, "%w: %s and the program both define %q; rename one", errNameTaken, path, p.Name)
	}
	for other, loaded := range f.loaded {
		if other != path && loaded.Name == p.Name {
			return fault.Errorf(fault.Settings, "%w: %s and %s both define %q; rename one", errNameTaken, other, path, p.Name)
		}
	}
	if err := f.set.Hold(ctx, p); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if old != nil && old.Name != p.Name {
		f.set.Drop(old.Name)
	}
	f.loaded[path] = p
	return nil
}
