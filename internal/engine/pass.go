package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/duck"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/transform"
)

// absent is the digest of a source that was gone when its date was allowed to shrink.
const absent = "absent"

// pass takes a date's pinned input through the transform.
type pass struct {
	job    *Job
	date   period.Period
	tokens map[string]string
	bound  schema.Schema
	meter  *meter

	mu sync.Mutex
	// surveyed holds the schema of each input whose first rows misled the inference.
	surveyed map[string]schema.Schema
	// lookupWarnings holds those of each lookup that has been read to its end.
	lookupWarnings map[string][]string

	// The results of the last run.
	columns, output schema.Schema
	report          source.Report
	sample          []uint32
	// readInPlace is the main input as sink.InPlace found it, if that has read it.
	readInPlace *ledger.Input
}

// stage stages the output under a new handle of the fence's: in place if it can, and
// otherwise from the stream of rows. If it fails, it may still return a handle to discard.
func (p *pass) stage(ctx context.Context, fence ledger.Fence) (home ledger.Handle, output ledger.Output, err error) {
	if p.job.inPlace != nil && p.tokens[mainInput] != "" {
		to := fence.NewStaging()
		done, err := p.stageInPlace(ctx, to)
		if err != nil {
			return "", output, err
		}
		if done.Staged {
			return to, done.Output, nil
		}
	}
	err = p.run(ctx, func(content sink.Content) (err error) {
		home = fence.NewStaging()
		defer markAttempt(home)()
		if output, err = p.job.sink.Stage(ctx, p.date, home, content); err != nil {
			home = "" // Stage has removed what it wrote
			p.meter.begin("reading")
		}
		return err
	})
	return home, output, err
}

// run hands the transformed rows to consume. It starts over, at most once for
// each input, when a late row needs wider types.
func (p *pass) run(ctx context.Context, consume func(sink.Content) error) error {
	p.surveyed = map[string]schema.Schema{}
	for restarts := 0; ; restarts++ {
		err := p.once(ctx, consume)
		if _, again := errors.AsType[*source.Restart](err); !again || restarts == len(p.job.sources) {
			return err
		}
	}
}

// once opens the inputs, applies the steps, hands their rows to consume, and checks that no row was lost.
func (p *pass) once(ctx context.Context, consume func(sink.Content) error) error {
	nothing := batch.Of(arrow.NewSchema(nil, nil))
	if p.tokens[mainInput] == "" {
		return consume(sink.Content{Rows: nothing})
	}
	var rejects quarantine
	defer rejects.close()
	in, err := p.open(ctx, mainInput, source.Request{Bound: p.bound, Reject: rejects.add, Progress: p.meter.add})
	if err != nil {
		return err
	}
	defer in.Close()
	lookups := map[string]transform.Opener{}
	p.lookupWarnings = map[string][]string{}
	for name := range p.job.pipeline.Lookups {
		lookups[name] = func() (batch.Reader, error) { return p.open(ctx, lookupPrefix+name, source.Request{}) }
	}

	stepping, stopSteps := context.WithCancel(ctx)
	defer stopSteps()
	out, err := p.job.plan.Apply(stepping, p.date, in, lookups)
	if p.bound == nil && errors.Is(err, duck.ErrTextColumn) && in.ended && in.rows == 0 {
		out, err = nothing, nil // the columns are text only because there was no row to infer from
	}
	if err != nil {
		return err
	}
	if len(p.job.pipeline.Transform) > 0 {
		out = batch.Ahead(out, stopSteps) // the steps and the sink each get a core
	}
	defer out.Close()
	if err := consume(sink.Content{Rows: out, Rejects: rejects.file}); err != nil {
		return err
	}
	p.columns, p.output, p.report = in.Columns(), nil, in.Report()
	if p.job.pipeline.Source.Path != "" {
		p.sample = in.sample.hashes
	}
	p.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(p.lookupWarnings)) {
		for _, warning := range p.lookupWarnings[name] {
			p.report.Warnings = append(p.report.Warnings, name+": "+warning)
		}
	}
	p.mu.Unlock()
	for _, field := range out.Schema().Fields() {
		p.output = append(p.output, schema.Column{Name: field.Name, Type: batch.TypeOf(field.Type)})
	}
	if r := p.report; r.Read != r.Rejected+r.Outside+in.rows {
		return fault.Errorf(fault.Data, "%d rows were read, but %d rejected, %d outside the period and %d passed on do not add up to that: "+
			"this is a fault in idem, and nothing was published", r.Read, r.Rejected, r.Outside, in.rows)
	}
	return nil
}

func (p *pass) open(ctx context.Context, name string, req source.Request) (*input, error) {
	p.mu.Lock()
	req.Token, req.Surveyed = p.tokens[name], p.surveyed[name]
	p.mu.Unlock()
	in := &input{pass: p, name: name}
	var err error
	if in.Reader, err = p.job.sources[name].Open(ctx, p.date, req); err != nil {
		return nil, in.noteError(err)
	}
	return in, nil
}

// input counts an input's rows, and tells the pass which input asked for a restart.
type input struct {
	source.Reader
	pass  *pass
	name  string
	rows  int64
	ended bool
	// sample lets a later run tell whether files that have gone took rows with them.
	sample rowSample
}

func (in *input) Next() (arrow.RecordBatch, error) {
	b, err := in.Reader.Next()
	if err != nil {
		in.ended = errors.Is(err, io.EOF)
		if in.ended && in.name != mainInput {
			in.pass.mu.Lock()
			in.pass.lookupWarnings[in.name] = in.Report().Warnings
			in.pass.mu.Unlock()
		}
		return nil, in.noteError(err)
	}
	in.rows += b.NumRows()
	in.sample.add(b)
	return b, nil
}

// noteError keeps the schema of a restart for the next try, and names the lookup in a lasting error.
func (in *input) noteError(err error) error {
	if restart, ok := errors.AsType[*source.Restart](err); ok {
		in.pass.mu.Lock()
		defer in.pass.mu.Unlock()
		in.pass.surveyed[in.name] = restart.Surveyed
	} else if in.name != mainInput && fault.KindOf(err) != fault.Transient {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return err
}
