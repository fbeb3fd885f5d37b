package engine

import (
	"context"
	"errors"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
)

// InferSchema reads a date's source to its end, and returns the schema that it infers. bound may be nil.
func (j *Job) InferSchema(ctx context.Context, date period.Period, bound schema.Schema) (schema.Schema, source.Report, error) {
	pin, err := j.sources[mainInput].Pin(ctx, date, bound)
	if err != nil || pin.Rows == 0 {
		return nil, source.Report{}, err
	}
	req := source.Request{Token: pin.Token, Bound: bound}
	columns, report, err := j.readAll(ctx, date, req)
	if restart, ok := errors.AsType[*source.Restart](err); ok {
		req.Surveyed = restart.Surveyed
		return j.readAll(ctx, date, req)
	}
	return columns, report, err
}

func (j *Job) readAll(ctx context.Context, date period.Period, req source.Request) (schema.Schema, source.Report, error) {
	rows, err := j.sources[mainInput].Open(ctx, date, req)
	if err != nil {
		return nil, source.Report{}, err
	}
	defer rows.Close()
	if err := drain(rows); err != nil {
		return nil, source.Report{}, err
	}
	return rows.Columns(), rows.Report(), nil
}

func drain(rows batch.Reader) error {
	for _, err := range batch.All(rows) {
		if err != nil {
			return err
		}
	}
	return nil
}
