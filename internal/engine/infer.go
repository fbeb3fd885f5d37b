package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/progress"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
)

// InferSchema reads a date's source to its end, and returns the schema that it infers. bound may be nil.
func (j *Job) InferSchema(ctx context.Context, date period.Period, bound schema.Schema) (schema.Schema, source.Report, error) {
	return j.inferInput(ctx, mainInput, date, bound)
}

// inferInput is held to the timeout of a run, since a backfill calls it before any of its runs.
func (j *Job) inferInput(ctx context.Context, name string, date period.Period, bound schema.Schema) (schema.Schema, source.Report, error) {
	type inferred struct {
		columns schema.Schema
		report  source.Report
	}
	defer progress.CountDate(ctx)
	found, err := within(ctx, j, 0, func(ctx context.Context) (found inferred, err error) {
		found.columns, found.report, err = j.pinAndRead(ctx, name, date, bound)
		return found, err
	})
	return found.columns, found.report, err
}

func (j *Job) pinAndRead(ctx context.Context, name string, date period.Period, bound schema.Schema) (schema.Schema, source.Report, error) {
	pin, err := j.sources[name].Pin(ctx, date, bound)
	if err != nil || pin.Rows == 0 {
		return nil, source.Report{}, err
	}
	req := source.Request{Token: pin.Token, Bound: bound}
	columns, report, err := j.readAll(ctx, name, date, req)
	if restart, ok := errors.AsType[*source.Restart](err); ok {
		req.Surveyed = restart.Surveyed
		columns, report, err = j.readAll(ctx, name, date, req)
	}
	report.Warnings = slices.Concat(pin.Warnings, report.Warnings)
	return columns, report, err
}

// openInput is openWith for a caller that has no head at hand.
func (j *Job) openInput(ctx context.Context, name string, date period.Period, req source.Request) (source.Reader, error) {
	head, err := j.sink.Head(ctx)
	if unlessOwnFault(err) != nil {
		return nil, err
	}
	return j.openWith(ctx, head, name, date, req)
}

// openWith opens an input, and tells it which columns the steps do not use, and what earlier definitions found.
func (j *Job) openWith(ctx context.Context, head ledger.Head, name string, date period.Period, req source.Request) (source.Reader, error) {
	req.Earlier = boundOf(name, head.Earlier(j.schemaKey, j.pipeline.Source.Delimiter))
	req.Unused = func(column string) bool {
		shape, err := j.shape(ctx)
		return err == nil && !shape.Uses(column)
	}
	return j.sources[name].Open(ctx, date, req)
}

func (j *Job) readAll(ctx context.Context, name string, date period.Period, req source.Request) (schema.Schema, source.Report, error) {
	rows, err := j.openInput(ctx, name, date, req)
	if err != nil {
		return nil, source.Report{}, err
	}
	defer rows.Close()
	if err := drain(rows); err != nil {
		return nil, source.Report{}, err
	}
	return rows.Columns(), rows.Report(), nil
}

// valuesOf is inferInput for a date that is only asked for its types. It returns nil if the
// date has no rows, or none that can be read: that is for its own run to report.
func (j *Job) valuesOf(ctx context.Context, name string, date period.Period, bound schema.Schema) (schema.Schema, error) {
	columns, report, err := j.inferInput(ctx, name, date, bound)
	if err != nil || report.Read == report.Rejected+report.Outside {
		return nil, unlessOwnFault(err)
	}
	return columns, nil
}

// unlessOwnFault keeps the errors that say nothing about an input, such as a server that is away.
func unlessOwnFault(err error) error {
	if kind := fault.KindOf(err); kind == fault.Transient || kind == fault.Storage {
		return err
	}
	return nil
}

func drain(rows batch.Reader) error {
	for _, err := range batch.All(rows) {
		if err != nil {
			return err
		}
	}
	return nil
}

// sampleOf is valuesOf for the source's columns as they are known before its rows are read through.
func (j *Job) sampleOf(ctx context.Context, date period.Period, bound schema.Schema) (schema.Schema, error) {
	in := j.sources[mainInput]
	pin, err := in.Pin(ctx, date, bound)
	if err != nil {
		return nil, unlessOwnFault(err)
	}
	rows, err := j.openInput(ctx, mainInput, date, source.Request{Token: pin.Token, Bound: bound})
	if err != nil {
		return nil, unlessOwnFault(err)
	}
	defer rows.Close()
	return rows.Columns(), nil
}
