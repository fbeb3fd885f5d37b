package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	tablesink "github.com/idemdata/idem/internal/sink/table"
	"github.com/idemdata/idem/internal/source"
	tablesource "github.com/idemdata/idem/internal/source/table"
	"github.com/idemdata/idem/pipeline"
)

// inPlace is a source and a sink in one database, with nothing between them.
// The rows then never leave it.
type inPlace struct {
	from tablesource.InPlace
	to   *tablesink.Sink
}

// joinInPlace joins a table sink to the inputs in its own database.
func (j *Job) joinInPlace() {
	to, toTable := j.sink.(*tablesink.Sink)
	if !toTable {
		return
	}
	for name, in := range j.sources {
		if table, ok := in.(*tablesource.Source); ok && table.BesideSink() {
			to.Watch(name, table)
		}
	}
	from, fromTable := j.sources[mainInput].(*tablesource.Source)
	if !fromTable || len(j.pipeline.Transform) > 0 {
		return
	}
	if direct, ok := from.InPlace(); ok {
		j.inPlace, j.sources[mainInput] = &inPlace{direct, to}, direct
	}
}

// FeedsItself reports whether the pipeline's inputs read its own sink, so that a date may depend on others.
func (j *Job) FeedsItself(ctx context.Context, date period.Period) (bool, error) {
	if table, ok := j.sink.(*tablesink.Sink); ok {
		return table.FeedsItself(ctx, date)
	}
	return false, nil
}

// infer is Survey without a schema, which leaves rows in place where they are.
func (j *Job) infer(ctx context.Context, date period.Period) (schema.Schema, source.Report, error) {
	if j.inPlace == nil {
		return j.Survey(ctx, date, nil)
	}
	columns, rows, err := j.inPlace.from.Infer(ctx, date)
	return columns, source.Report{Read: rows}, err
}

// stage stages the content that the pass handed out. One without Rows stands for rows that stay in place.
func (p *pass) stage(ctx context.Context, to ledger.Handle, content sink.Content) (output ledger.Output, err error) {
	if content.Rows != nil {
		return p.job.sink.Stage(ctx, p.date, to, content)
	}
	if !p.job.inPlace.from.KeepsTypes() {
		return p.stageHeld(ctx, to)
	}
	output, p.staged, err = p.job.inPlace.to.StageQuery(ctx, p.date, to, p.job.inPlace.from)
	p.report = source.Report{Read: output.Rows}
	return output, err
}

// stageHeld stages rows inside SQLite, where they have the pipeline's schema as any others do.
func (p *pass) stageHeld(ctx context.Context, to ledger.Handle) (ledger.Output, error) {
	var rows tablesource.Holding
	output, err := p.job.inPlace.to.StageHeld(ctx, p.date, to, func(tx *database.Tx, into database.Table) (_ extract.Held, err error) {
		rows, err = p.job.inPlace.from.Hold(ctx, tx, p.date, p.bound, into)
		return rows.Held, err
	})
	if rows.Digest != "" {
		p.tokens = maps.Clone(p.tokens)
		p.tokens[mainInput] = rows.Digest
	}
	if errors.Is(err, extract.ErrNeeded) {
		p.rowsWanted = true
		err = p.once(ctx, func(content sink.Content) (err error) {
			output, err = p.stage(ctx, to, content)
			return err
		})
		return output, err
	}
	p.columns, p.report = rows.Schema, source.Report{Read: rows.Rows}
	if err == nil && p.progress != nil {
		p.progress(rows.Bytes, rows.Rows)
	}
	return output, err
}

// inputs returns what the pass has read. In place that may be newer than what
// was pinned, and a query that uses now() never gives the same rows twice.
func (p *pass) inputs(pinned map[string]ledger.Input) (map[string]ledger.Input, error) {
	was, now := pinned[mainInput], cmp.Or(p.staged, p.tokens[mainInput]) // in place, a token is a digest
	if p.job.inPlace == nil || now == "" || now == was.Digest {
		return pinned, nil
	}
	if p.report.Read == 0 { // the guards must see this
		return nil, fault.Errorf(fault.Moved, "the source lost its rows for %s during the run", p.date)
	}
	read := maps.Clone(pinned)
	read[mainInput] = ledger.Input{Digest: now, Rows: p.report.Read, Parts: slices.Clone(was.Parts)}
	for i := range was.Parts {
		read[mainInput].Parts[i].Digest = now
	}
	return read, nil
}

// openChecks returns the pipeline's checks, with one that always passes in place
// of each that a table sink's database finds to pass. The others, and so every
// failure, are judged on the rows themselves.
func (j *Job) openChecks(ctx context.Context, date period.Period, staging ledger.Handle) ([]pipeline.Check, error) {
	table, ok := j.sink.(*tablesink.Sink)
	if !ok {
		return j.pipeline.Checks, nil
	}
	checks := slices.Clone(j.pipeline.Checks)
	for i, c := range checks {
		passes, err := table.Passes(ctx, date, staging, c)
		if err != nil {
			return nil, err
		}
		if passes {
			checks[i] = pipeline.Check{MinRows: new(int64(0))}
		}
	}
	return checks, nil
}
