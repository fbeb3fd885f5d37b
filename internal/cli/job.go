package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/gostep"
	"github.com/idemdata/idem/internal/pipelinefiles"
	"github.com/idemdata/idem/pipeline"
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
	job, err := engine.New(p, gostep.Funcs(a.Steps))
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
	if !pipelinefiles.Match(arg) {
		return arg, nil
	}
	p, err := pipeline.Load(arg)
	if err != nil {
		return "", err
	}
	return p.Name, nil
}
