// Package typing gives the columns of a raw stream their types, without
// changing a value: it infers what is not declared, and converts on all cores.
package typing

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

// Options says how to read values.
type Options struct {
	Source pipeline.Source
	// Zone is that of dates and timestamps without one. Nil means UTC.
	Zone *time.Location
	// Decoded holds the null_values that the stream has turned into nulls itself, and that Source therefore lacks.
	Decoded []string
	// Unused is source.Request.Unused.
	Unused func(column string) bool
	// Earlier is source.Request.Earlier.
	Earlier schema.Schema
	// StrictTypes says that the input declares each column's type, which holds even if it has no values.
	StrictTypes bool
}

// Survey infers the schema of a whole stream. It does not close the stream.
func Survey(ctx context.Context, stream raw.Stream, opts Options) (schema.Schema, error) {
	r, err := newRules(opts, nil)
	if err != nil {
		return nil, err
	}
	c, _, err := r.survey(ctx, stream, nil)
	if err != nil {
		return nil, err
	}
	return c.inferSchema()
}

// survey gathers the statistics of a whole stream. Given a plan, it also finds the columns that do not fit it.
func (r *rules) survey(ctx context.Context, stream raw.Stream, tried *plan) (c *schemaStats, mismatched misfits, err error) {
	decoded := r.decode(ctx, stream, func(p *typedChunk) error {
		r.profileAll(p)
		if tried != nil {
			return tried.convert(p)
		}
		return nil
	})
	defer decoded.Stop()
	c, mismatched = newSchemaStats(r, r.bound), misfits{}
	for {
		p, err := decoded.Next()
		if p == nil {
			return c, mismatched, err
		}
		c.add(p)
		for key, words := range p.mismatched {
			mismatched.add(key, words...)
		}
		p.release()
	}
}
