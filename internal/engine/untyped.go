package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
)

// A column without values has no type yet, and text stands in for one. This file gives
// it the type of its first values, and finds the dates that were published before them.

// closeUnused leaves as text for good the untyped columns that cannot matter to the output.
func (j *Job) closeUnused(ctx context.Context, columns schema.Schema) (schema.Schema, error) {
	if len(columns.Untyped()) == 0 {
		return columns, nil
	}
	shape, err := j.shape(ctx)
	columns = slices.Clone(columns)
	for i, c := range columns {
		if c.Untyped && c.Name != placeholder && !shape.Uses(c.Name) {
			columns[i].Type, columns[i].Untyped = schema.Text, false
		}
	}
	return columns, err
}

// assume notes in a version the columns whose types its inputs did not give, and returns the columns of its lookups.
func (p *pass) assume(ctx context.Context, v *ledger.Version) (lookups map[string]schema.Schema, err error) {
	if p.columns, err = p.job.closeUnused(ctx, p.columns); err != nil {
		return nil, err
	}
	lookups, assumed := map[string]schema.Schema{}, map[string]schema.Schema{mainInput: p.columns.Untyped()}
	if v.Counts.Passed() > 0 {
		v.Schema = schemaDigest(p.columns)
	} else {
		shape, err := p.job.shape(ctx)
		if err != nil {
			return nil, err
		}
		if shape.UsesAll {
			v.Schema = schemaDigest(p.columns)
		}
		assumed[mainInput] = slices.DeleteFunc(slices.Clone(p.columns), func(c schema.Column) bool { return !shape.Uses(c.Name) })
	}
	for name, in := range p.opened {
		columns := in.Columns()
		if _, unknown := columns.Column(placeholder); name == mainInput || unknown || len(columns) == 0 {
			continue
		}
		used, err := p.job.closeUnused(ctx, columns)
		if err != nil {
			return nil, err
		}
		lookups[name], assumed[name] = used, used.Untyped()
	}
	maps.DeleteFunc(assumed, func(_ string, columns schema.Schema) bool { return len(columns) == 0 })
	if len(assumed) > 0 {
		v.Assumed = assumed
	}
	return lookups, nil
}

// whyMistyped says why a version of the present definition and input is not what a run would give, if it is not.
func (j *Job) whyMistyped(ctx context.Context, e evidence) (string, error) {
	if reason := j.whyRetyped(e.head, e.date, e.entry.Current); reason != "" {
		return reason, nil
	}
	return j.whyMisbuilt(ctx, e)
}

// whyRetyped says how the types that a version was built with differ from those that it would get now, if they do.
func (j *Job) whyRetyped(head ledger.Head, date period.Period, v *ledger.Version) string {
	settled, bound := head.Of(j.schemaKey), head.Bound(j.schemaKey, date.String())
	if v.Rules == 0 && settled.Misread != "" && (v.Schema != "" || j.surveysWhole()) {
		return "an earlier release " + settled.Misread
	}
	assumed := v.Assumed
	if v.Rules == 0 && v.Schema != "" {
		assumed, bound = map[string]schema.Schema{mainInput: settled.WasText}, settled.Columns
	}
	for _, input := range slices.Sorted(maps.Keys(assumed)) {
		now := settled.Lookups[input]
		if input == mainInput {
			now = bound
		}
		for _, c := range ledger.Retyped(assumed[input], now) {
			was, _ := assumed[input].Column(c.Name)
			return fmt.Sprintf("the column %q of %s was taken for %s when it had no values, and is %s", c.Name, input, was.Type, c.Type)
		}
	}
	if bound = head.Bound(j.schemaKey, date.String()); bound == nil && v.Rules > 0 {
		bound = settled.Columns // a backfill may have settled it anew from this very date
	}
	if bound != nil && v.Schema != "" && v.Schema != schemaDigest(bound) {
		return "the pipeline's schema changed"
	}
	return ""
}

// surveysWhole reports whether the source's types are inferred from its whole input, and not from a date's own rows.
func (j *Job) surveysWhole() bool {
	return j.pipeline.Source.Path != "" && j.pipeline.Source.DateColumn != ""
}

// typeColumns gives each untyped column of every input the type of its earliest values in a range.
func (j *Job) typeColumns(ctx context.Context, first, last period.Period) error {
	for _, input := range slices.Sorted(maps.Keys(j.sources)) {
		if !j.variesByDate(input) {
			continue
		}
		head, err := j.sink.Head(ctx)
		for date := range period.Range(first, last) {
			known := head.Of(j.schemaKey).Lookups[input]
			if input == mainInput {
				known = head.Of(j.schemaKey).Columns
			}
			if err != nil || len(known.Untyped()) == 0 && (len(known) > 0 || input == mainInput) {
				break
			}
			if j.asPublished(ctx, date) {
				continue
			}
			if input == mainInput {
				err = j.typeSource(ctx, date)
			} else {
				err = j.typeLookup(ctx, input, date)
			}
			if path := j.settings(input).Path; input == mainInput && path != "" && !period.Dated(path) {
				break // every date has the same survey
			}
			if err == nil {
				head, err = j.sink.Head(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// typeSource gives the schema's untyped columns the types that they have on a date.
func (j *Job) typeSource(ctx context.Context, date period.Period) error {
	head, err := j.sink.Head(ctx)
	bound := head.Bound(j.schemaKey, date.String())
	if err != nil || bound == nil {
		return err
	}
	var found schema.Schema
	if j.surveysWhole() {
		found, err = j.sampleOf(ctx, date, nil)
	} else {
		found, err = j.valuesOf(ctx, mainInput, date, bound)
	}
	if typed := bound.TypedBy(found); err == nil && !typed.Equal(bound) {
		return j.settleAhead(ctx, date, bound, typed)
	}
	return err
}

func (j *Job) typeLookup(ctx context.Context, input string, date period.Period) error {
	columns, err := j.valuesOf(ctx, input, date, nil)
	if columns == nil {
		return err
	}
	if columns, err = j.closeUnused(ctx, columns); err != nil {
		return err
	}
	return j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
		h.SettleLookup(j.schemaKey, input, columns)
		return nil
	})
}
