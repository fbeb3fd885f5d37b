package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/worker"
)

// loadJob reads a pipeline file and checks all of it, the SQL too. The caller closes the job.
func (a *app) loadJob(ctx context.Context, file string) (*engine.Job, error) {
	p, err := pipeline.Load(file)
	if err != nil {
		return nil, err
	}
	job, err := a.checkedJob(ctx, p)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return job, nil
}

func (a *app) checkedJob(ctx context.Context, p *pipeline.Pipeline) (*engine.Job, error) {
	job, err := engine.New(p, a.funcs())
	if err != nil {
		return nil, err
	}
	if err := job.Validate(ctx); err != nil {
		return nil, errors.Join(err, job.Close())
	}
	return job, nil
}

// pipelineName returns the name in a pipeline file. Any other argument is taken for a name already.
func pipelineName(arg string) (string, error) {
	if arg == "" {
		return "", usagef("the argument is empty: give a pipeline's name or file")
	}
	if ext := filepath.Ext(arg); ext != ".yaml" && ext != ".yml" {
		return arg, nil
	}
	p, err := pipeline.Load(arg)
	if err != nil {
		return "", err
	}
	return p.Name, nil
}

// funcs returns the program's Go steps as the engine takes them. A worker checks them.
func (a *app) funcs() map[string]transform.Func {
	funcs := map[string]transform.Func{}
	for _, step := range a.Steps {
		funcs[step.Name] = transform.Func{Version: step.Version, Run: func(ctx context.Context, p period.Period, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
			return step.Run(ctx, worker.Date{Name: p.String(), RunID: p.RunID(), Start: p.Start, End: p.End}, rows)
		}}
	}
	return funcs
}
