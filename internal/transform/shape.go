package transform

import (
	"context"
	"errors"
	"slices"

	"github.com/idemdata/idem/internal/duck"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
)

// Shape is what can be known of the steps without their inputs' columns.
type Shape struct {
	// KeepsEmpty says that an input without rows gives none. A go step is taken to work row by row.
	KeepsEmpty bool
	// UsesAll says that every column may matter to the output, named or not.
	UsesAll bool
	named   map[string]bool
}

// Uses reports whether a column of an input may matter to the output.
func (s Shape) Uses(column string) bool { return s.UsesAll || s.named[schema.Fold(column)] }

// Shape parses the steps, unless it has done so before.
func (p *Plan) Shape(ctx context.Context, lookups []string) (Shape, error) {
	if known := p.shape.Load(); known != nil {
		return *known, nil
	}
	shape := Shape{KeepsEmpty: true, named: map[string]bool{}}
	passesOn := true // columns that no step has named have come this far
	err := p.parse(ctx, lookups, func(s step, statement *duck.Statement) {
		if statement == nil {
			shape.UsesAll = shape.UsesAll || passesOn
			return
		}
		seesInputs := passesOn || len(lookups) > 0
		if seesInputs {
			names, all := statement.Mentions()
			for _, name := range names {
				shape.named[schema.Fold(name)] = true
			}
			shape.UsesAll = shape.UsesAll || all
		}
		if s.Filter == "" {
			passesOn, shape.KeepsEmpty = seesInputs && statement.PassesOn(), shape.KeepsEmpty && statement.KeepsEmpty(inputTable)
		}
	})
	shape.UsesAll = shape.UsesAll || passesOn
	if err = errors.Join(err, ctx.Err()); err == nil {
		p.shape.Store(&shape)
	}
	return shape, err
}

// parse shows each step to visit with its statement, which is nil for a go step. Without SQL it shows none.
func (p *Plan) parse(ctx context.Context, lookups []string, visit func(step, *duck.Statement)) (err error) {
	if !slices.ContainsFunc(p.steps, func(s step) bool { return s.Go == "" }) {
		return nil
	}
	tables := []duck.Table{{Name: inputTable}}
	for _, name := range slices.Sorted(slices.Values(lookups)) {
		tables = append(tables, duck.Table{Name: name})
	}
	session, err := duck.Open(ctx, period.Period{}, tables...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	for _, s := range p.steps {
		var statement *duck.Statement
		if s.Go == "" {
			if statement, err = session.Parse(s.sql()); err != nil {
				return err
			}
		}
		visit(s, statement)
	}
	return nil
}
