package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/pipeline"
)

// joinInputs lets the sink know the pipeline's inputs, if it has a use for that.
func (j *Job) joinInputs() {
	if guard, ok := j.sink.(sink.FeedbackGuard); ok {
		for name, in := range j.sources {
			guard.Watch(name, in)
		}
	}
	if placer, ok := j.sink.(sink.InPlacer); ok && len(j.pipeline.Transform) == 0 {
		if joined, ok := placer.InPlace(j.sources[mainInput]); ok {
			j.inPlace, j.sources[mainInput] = joined, joined
		}
	}
}

// FeedsItself reports whether the pipeline's inputs read its own sink, so that a date may depend on others.
func (j *Job) FeedsItself(ctx context.Context, date period.Period) (bool, error) {
	if guard, ok := j.sink.(sink.FeedbackGuard); ok {
		return guard.FeedsItself(ctx, date)
	}
	return false, nil
}

// hasSchema is false for a pipeline whose rows keep the types of their database or of their upstream.
func (j *Job) hasSchema() bool {
	return j.pipeline.Source.Pipeline == "" && (j.inPlace == nil || !j.inPlace.KeepsTypes())
}

// infer is InferSchema without a schema, which leaves rows in place where they are.
func (j *Job) infer(ctx context.Context, date period.Period) (schema.Schema, source.Report, error) {
	if j.inPlace == nil {
		return j.InferSchema(ctx, date, nil)
	}
	columns, rows, err := j.inPlace.Infer(ctx, date)
	return columns, source.Report{Read: rows}, err
}

func (p *pass) stageInPlace(ctx context.Context, to ledger.Handle) (sink.Transfer, error) {
	defer markAttempt(to)()
	done, err := p.job.inPlace.Stage(ctx, p.date, to, p.bound)
	p.readInPlace = done.Input
	if done.Staged {
		p.columns, p.report = done.Columns, source.Report{Read: done.Input.Rows}
		p.meter.add(done.Input.Bytes, done.Input.Rows)
	}
	return done, err
}

// inputs returns what the pass has read. In place that may be newer than what
// was pinned, and a query that uses now() never gives the same rows twice.
func (p *pass) inputs(pinned map[string]ledger.Input) (map[string]ledger.Input, error) {
	was := pinned[mainInput]
	if p.readInPlace == nil || p.readInPlace.Digest == was.Digest {
		return pinned, nil
	}
	if p.report.Read == 0 { // the run starts over, so that the guards see the loss
		return nil, fault.Errorf(fault.Moved, "the source lost its rows for %s during the run", p.date)
	}
	now := ledger.Input{Digest: p.readInPlace.Digest, Rows: p.report.Read, Parts: slices.Clone(was.Parts)}
	for i := range now.Parts {
		now.Parts[i].Digest = now.Digest
	}
	read := maps.Clone(pinned)
	read[mainInput] = now
	return read, nil
}

// openChecks returns the pipeline's checks, with one that always passes in place
// of each that the sink itself finds to pass. The others, and so every
// failure, are judged on the rows themselves.
func (j *Job) openChecks(ctx context.Context, date period.Period, staging ledger.Handle) ([]pipeline.Check, error) {
	checker, ok := j.sink.(sink.Checker)
	if !ok {
		return j.pipeline.Checks, nil
	}
	checks := slices.Clone(j.pipeline.Checks)
	for i, c := range checks {
		passes, err := checker.Passes(ctx, date, staging, c)
		if err != nil {
			return nil, err
		}
		if passes {
			checks[i] = pipeline.Check{MinRows: new(int64(0))}
		}
	}
	return checks, nil
}
