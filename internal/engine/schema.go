package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/typing"
	"github.com/idemdata/idem/pipeline"
)

// errSchemaTaken means that another date settled a different schema during this attempt.
var errSchemaTaken = errors.New("another date changed the pipeline's schema during the run")

// settle records the schemas that a pass has used, in its version and in the head,
// and holds its output to that of the other dates.
func (p *pass) settle(ctx context.Context, v *ledger.Version) error {
	j, date := p.job, p.date.String()
	hasInput, hasOutput := v.Counts.Passed() > 0, v.Output.Rows > 0
	if !hasInput && !hasOutput {
		return nil // no type was seen, and none was stored
	}
	lookups, err := p.assume(ctx, v)
	if err != nil {
		return err
	}
	typed := ledger.Retyped(p.bound.Untyped(), p.columns)
	if j.surveysWhole() && len(p.columns.Untyped()) < len(p.bound.Untyped()) {
		if err := j.typeSource(ctx, p.date); err != nil {
			return err
		}
	}
	reshapes := slices.ContainsFunc(j.pipeline.Transform, func(step pipeline.Step) bool { return step.Filter == "" })
	if err := j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
		if (hasInput || p.bound != nil && !p.columns.Equal(p.bound)) && !h.Settle(j.schemaKey, date, p.bound, p.columns) {
			return errSchemaTaken
		}
		j.noteSettings(h)
		for name, columns := range lookups {
			h.SettleLookup(j.schemaKey, name, columns)
		}
		if j.whyRetyped(*h, p.date, v) != "" {
			return errSchemaTaken
		}
		if !reshapes || !hasOutput || !hasInput && h.Bound(j.schemaKey, date) == nil {
			return nil
		}
		return outputDrift(h.SwapOutput(j.schemaKey, date, p.output), p.output, j.pipeline.Source.AllowNewColumns)
	}); err != nil {
		return err
	}
	if p.bound == nil && hasInput {
		p.report.Warnings = append(p.report.Warnings, p.retypedByEdit(ctx)...)
	}
	if len(typed) > 0 {
		p.report.Warnings = append(p.report.Warnings, fmt.Sprintf("the column %q has its first values, and is %s: "+
			"the dates that were published without any are stale until a backfill", typed[0].Name, typed[0].Type))
	}
	return nil
}

func (j *Job) noteSettings(h *ledger.Head) {
	s := j.pipeline.Source
	spelling := ledger.Spelling{Delimiter: s.Delimiter, Marks: s.Decimal+s.Thousands != ""}
	for _, name := range slices.Sorted(maps.Keys(s.Columns)) {
		if len(s.Columns[name].Formats) > 0 {
			spelling.Formatted = append(spelling.Formatted, schema.Fold(name))
		}
	}
	h.NoteSettings(j.schemaKey, definition.DriftItems(s), spelling)
}

// retypedByEdit warns of the columns whose types may have changed only because another date is the first of a new schema.
func (p *pass) retypedByEdit(ctx context.Context) (warnings []string) {
	j := p.job
	var last ledger.Schema
	for _, s := range p.head.Schemas {
		if s.Definition != j.schemaKey && len(s.Users) > 0 {
			last = s
		}
	}
	if last.Users == nil || last.Users[0] == p.date.String() || j.pipeline.Source.Path == "" {
		return nil
	}
	find := last.Columns.Finder()
	for _, c := range ledger.Retyped(last.Columns, p.columns) {
		was, _ := find(c.Name)
		if shape, err := j.shape(ctx); err != nil || !shape.Uses(c.Name) || was.Untyped || c.Untyped || j.declares(c.Name) {
			continue
		}
		if both := typing.Wider(was.Type, c.Type); batch.ArrowType(was.Type) != nil && batch.ArrowType(both) != nil {
			warnings = append(warnings, fmt.Sprintf("the column %.80q was %s, and is %s since the definition changed and this date's values set the types: "+
				"to hold the other dates' values too, write `%s` under columns", c.Name, was.Type, c.Type, typing.TypeLine(j.pipeline.Source, c.Name, both)))
		}
	}
	return warnings[:min(len(warnings), 10)]
}

// outputDrift returns an error if a reader could not take the two outputs for one table.
func outputDrift(before, now schema.Schema, columnsMayDiffer bool) error {
	if before == nil {
		return nil
	}
	var drift []string
	for _, c := range now {
		switch i := slices.Index(before.Names(), c.Name); {
		case i >= 0 && before[i].Type != c.Type:
			drift = append(drift, fmt.Sprintf("%q is %s, not %s", c.Name, c.Type, before[i].Type))
		case i < 0 && !columnsMayDiffer:
			drift = append(drift, fmt.Sprintf("%q is new", c.Name))
		}
	}
	for _, c := range before {
		if !columnsMayDiffer && !slices.Contains(now.Names(), c.Name) {
			drift = append(drift, fmt.Sprintf("%q is gone", c.Name))
		}
	}
	if drift == nil {
		return nil
	}
	return fault.Errorf(fault.Data, "the transform gives this date other columns than the other dates: %s. Declare the type under the lookup's columns or cast it in the SQL; to let columns come and go, set source.allow_new_columns",
		strings.Join(drift[:min(len(drift), 10)], ", "))
}

// prepareSchema settles the schema of a range, so that it does not depend on which of its dates finishes first.
func (j *Job) prepareSchema(ctx context.Context, first, last period.Period) error {
	head, err := j.currentHead(ctx)
	if settled := head.Of(j.schemaKey); err == nil && len(settled.Users) > 1 && slices.ContainsFunc(settled.Columns, j.inferredAsText) {
		if date, dateErr := j.Date(settled.Users[0], time.Time{}); dateErr == nil && !j.asPublished(ctx, date) {
			head, err = j.reviewCorrected(ctx, head, date)
		}
	}
	if err == nil {
		err = j.settleSchema(ctx, head, first, last)
	}
	if err == nil && j.mayGrow() {
		err = j.growSchema(ctx, first, last)
	}
	if err != nil || !j.hasSchema() {
		return err
	}
	return j.typeColumns(ctx, first, last)
}

// settleSchema sets the schema from the earliest date that has rows. A date that is
// alone in using the schema is free to set it anew, so it comes first if it has changed.
func (j *Job) settleSchema(ctx context.Context, head ledger.Head, first, last period.Period) error {
	const patience = 25 // dates with unreadable input; each of them reports its own failure
	if users := head.Of(j.schemaKey).Users; len(users) == 1 {
		if only, err := j.Date(users[0], time.Time{}); err == nil && period.Compare(first, only) <= 0 && period.Compare(only, last) <= 0 {
			if first = only; j.asPublished(ctx, only) {
				return nil
			}
		}
	}
	failures := 0
	for date := range period.Range(first, last) {
		if head.Bound(j.schemaKey, date.String()) != nil || failures == patience || !j.hasSchema() {
			return nil
		}
		columns, report, err := j.infer(ctx, date)
		switch kind := fault.KindOf(err); {
		case kind == fault.Data, kind == fault.Moved:
			failures++
		case err != nil && kind != fault.NotArrived:
			return err
		case err == nil && report.Read > report.Rejected+report.Outside:
			return j.settleAhead(ctx, date, nil, columns)
		}
	}
	return nil
}

// settleAhead records a date's schema before its run, unless another run has changed the schema meanwhile.
func (j *Job) settleAhead(ctx context.Context, date period.Period, bound, columns schema.Schema) error {
	columns, err := j.closeUnused(ctx, columns)
	if err != nil {
		return err
	}
	return j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
		h.Settle(j.schemaKey, date.String(), bound, columns)
		j.noteSettings(h)
		return nil
	})
}

// mayGrow reports whether a date can bring a column, or an optional field, that the schema lacks.
func (j *Job) mayGrow() bool {
	for name, c := range j.pipeline.Source.Columns {
		if c.Optional && strings.Contains(name, ".") {
			return true
		}
	}
	return j.pipeline.Source.AllowNewColumns
}

// growSchema adds the columns that a range brings, in the order of its dates,
// so that no date's columns depend on which of the others ran before it.
func (j *Job) growSchema(ctx context.Context, first, last period.Period) error {
	for date := range period.Range(first, last) {
		head, err := j.sink.Head(ctx)
		if err != nil {
			return err
		}
		bound := head.Bound(j.schemaKey, date.String())
		if bound == nil || !j.bringsColumns(ctx, date, bound) {
			continue
		}
		// An error is the date's own to report.
		if columns, _, err := j.InferSchema(ctx, date, bound); err == nil && columns.Outgrows(bound) {
			if err := j.settleAhead(ctx, date, bound, columns); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// bringsColumns looks at the start of a date's input, unless that is as it was when last published.
func (j *Job) bringsColumns(ctx context.Context, date period.Period, bound schema.Schema) bool {
	if j.asPublished(ctx, date) {
		return false
	}
	in := j.sources[mainInput]
	pin, err := in.Pin(ctx, date, bound)
	if err != nil || pin.Rows == 0 {
		return false
	}
	if pin.Files > 1 {
		return true // any of them may
	}
	rows, err := j.openInput(ctx, mainInput, date, source.Request{Token: pin.Token, Bound: bound})
	if err != nil {
		_, restart := errors.AsType[*source.Restart](err)
		return restart
	}
	defer rows.Close()
	return rows.Columns().Outgrows(bound)
}

// asPublished reports whether a date was published from its present input and definition, so that it has nothing new to tell.
func (j *Job) asPublished(ctx context.Context, date period.Period) bool {
	entry, err := j.sink.Entry(ctx, date)
	if err != nil || entry.Current == nil || !maps.Equal(entry.Current.Definition, j.parts) {
		return false
	}
	_, same := j.stamped(ctx, date, entry.Current)
	return same
}
