package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/typing"
)

// Any value fits a text column, so no run fails when one should have another type, and its
// numbers go on sorting as text. This file looks at such columns again when there is cause to.

// reviewCorrected reviews the schema if a date's corrected files have no text left in a text column. It returns the head as it is then.
func (j *Job) reviewCorrected(ctx context.Context, head ledger.Head, date period.Period) (ledger.Head, error) {
	bound := head.Bound(j.schemaKey, date.String())
	open, reopened, err := j.reopenText(ctx, bound)
	if err != nil || len(reopened) == 0 || j.pipeline.Source.Path == "" {
		return head, err
	}
	own, err := j.sampleOf(ctx, date, open)
	if err != nil || len(ledger.Retyped(bound, own)) == 0 {
		return head, err
	}
	columns, err := j.reviewColumns(ctx, head.Of(j.schemaKey))
	if err != nil {
		return head, err
	}
	for i, c := range bound {
		if c.Optional { // no date's digest covers it, so none would go stale
			columns[i] = c
		}
	}
	if err := j.settleAhead(ctx, date, bound, columns); err != nil {
		return head, err
	}
	return j.sink.Head(ctx)
}

func (j *Job) declares(column string) bool {
	for name, declared := range j.pipeline.Source.Columns {
		if declared.Type+declared.Timezone != "" && schema.Fold(name) == schema.Fold(column) {
			return true
		}
	}
	return false
}

func (j *Job) inferredAsText(c schema.Column) bool {
	return c.Type == schema.Text && !c.Untyped && !j.declares(c.Name) && schema.Fold(c.Name) != schema.Fold(j.pipeline.Source.DateColumn)
}

// reopenText returns a schema in which the columns that were inferred as text, and that matter, are untyped again.
func (j *Job) reopenText(ctx context.Context, columns schema.Schema) (open schema.Schema, reopened []int, err error) {
	open = slices.Clone(columns)
	if !slices.ContainsFunc(columns, j.inferredAsText) {
		return open, nil, nil
	}
	shape, err := j.shape(ctx)
	for i, c := range columns {
		if j.inferredAsText(c) && shape.Uses(c.Name) {
			open[i].Untyped, reopened = true, append(reopened, i)
		}
	}
	return open, reopened, err
}

// reviewColumns finds the text columns that hold no text on any published date. Each gets the type that holds all its values.
func (j *Job) reviewColumns(ctx context.Context, old ledger.Schema) (schema.Schema, error) {
	open, undecided, err := j.reopenText(ctx, old.Columns)
	first, dateErr := j.Date(old.Users[0], time.Time{})
	if err != nil || dateErr != nil || len(undecided) == 0 {
		return old.Columns, err
	}
	columns := slices.Clone(open)
	// take adds the types of one date. A column that has text in it is decided.
	take := func(found schema.Schema) {
		find := found.Finder()
		undecided = slices.DeleteFunc(undecided, func(i int) bool {
			c := columns[i]
			own, ok := find(c.Name)
			switch {
			case !ok || own.Untyped:
				return false
			case c.Untyped:
				columns[i], columns[i].Name, columns[i].Optional = own, c.Name, c.Optional
			default:
				columns[i].Type = typing.Wider(c.Type, own.Type)
			}
			if columns[i].Type == schema.Text {
				open[i], columns[i] = old.Columns[i], old.Columns[i]
			}
			return columns[i].Type == schema.Text
		})
	}
	// Most text shows in the first rows. Without that date's input, nothing tells how its columns came to be text.
	found, err := j.sampleOf(ctx, first, open)
	if found == nil {
		return old.Columns, err
	}
	take(slices.DeleteFunc(found, func(c schema.Column) bool { return c.Type != schema.Text }))
	dates, err := j.knownDates(ctx)
	for _, date := range dates {
		if err != nil || len(undecided) == 0 {
			break
		}
		if found, err = j.publishedValues(ctx, date, open); errors.Is(err, errUnreadable) {
			// Its dates or numbers may need the spelling that an earlier date has shown.
			found, err = j.publishedValues(ctx, date, columns)
		}
		if errors.Is(err, errUnreadable) {
			return old.Columns, nil
		}
		take(found)
	}
	return columns, err
}

var errUnreadable = errors.New("the input can be read only with the schema that it was published with")

// publishedValues returns the schema that a date's input has, if the date was published from rows.
func (j *Job) publishedValues(ctx context.Context, date period.Period, bound schema.Schema) (schema.Schema, error) {
	entry, err := j.sink.Entry(ctx, date)
	if err != nil || entry.Current == nil || entry.Current.Counts.Passed() == 0 {
		return nil, err
	}
	columns, _, err := j.InferSchema(ctx, date, bound)
	if err == nil || unlessOwnFault(err) != nil {
		return columns, err
	}
	head, err := j.sink.Head(ctx)
	if err != nil {
		return nil, err
	}
	// An input that is gone, or wrong with any types, tells nothing.
	if columns, err = j.valuesOf(ctx, mainInput, date, head.Of(j.schemaKey).Columns); columns != nil {
		return nil, errUnreadable
	}
	return nil, err
}
