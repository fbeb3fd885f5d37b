package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source/typing"
)

// This file finds what edition 0 of ledger.Rules left wrong. Its ledgers do not say, so the inputs have to.

// review is the outcome of reviewColumns for one schema, which a job works out only once.
type review struct {
	sync.Mutex
	of, columns schema.Schema
}

// viewHead returns the head, with the pipeline's schema as the present rules have it.
func (j *Job) viewHead(ctx context.Context) (ledger.Head, error) {
	head, err := j.sink.Head(ctx)
	if err != nil {
		return head, err
	}
	head.Inherit(j.schemaKey, j.strictKey)
	return j.upgraded(ctx, head)
}

// currentHead is viewHead for those who may write, and stores what it has found out.
func (j *Job) currentHead(ctx context.Context) (ledger.Head, error) {
	head, err := j.sink.Head(ctx)
	if err != nil {
		return head, err
	}
	return j.storeUpgraded(ctx, head)
}

func (j *Job) storeUpgraded(ctx context.Context, head ledger.Head) (ledger.Head, error) {
	if head.Inherit(j.schemaKey, j.strictKey) {
		if err := j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
			h.Inherit(j.schemaKey, j.strictKey)
			return nil
		}); err != nil {
			return head, err
		}
	}
	old := head.Of(j.schemaKey)
	head, err := j.upgraded(ctx, head)
	reviewed := head.Of(j.schemaKey)
	if err != nil || reviewed.Rules == old.Rules {
		return head, err
	}
	return head, j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
		if now := h.Of(j.schemaKey); now.Rules == 0 && now.Columns.Equal(old.Columns) {
			h.Review(j.schemaKey, reviewed.Columns)
		}
		return nil
	})
}

func (j *Job) upgraded(ctx context.Context, head ledger.Head) (ledger.Head, error) {
	old := head.Of(j.schemaKey)
	if old.Rules > 0 || len(old.Users) == 0 || !slices.ContainsFunc(old.Columns, j.inferredAsText) {
		return head, nil
	}
	j.review.Lock()
	defer j.review.Unlock()
	if !j.review.of.Equal(old.Columns) {
		columns, err := j.reviewColumns(ctx, old)
		if err != nil {
			return head, err
		}
		j.review.of, j.review.columns = old.Columns, columns
	}
	head.Schemas = slices.Clone(head.Schemas)
	head.Review(j.schemaKey, j.review.columns)
	return head, nil
}

func (j *Job) inferredAsText(c schema.Column) bool {
	for name, declared := range j.pipeline.Source.Columns {
		if declared.Type != "" && schema.Fold(name) == schema.Fold(c.Name) {
			return false
		}
	}
	return c.Type == schema.Text && schema.Fold(c.Name) != schema.Fold(j.pipeline.Source.DateColumn)
}

// reviewColumns finds the columns that are text only because the schema's first date had
// no values for them. Each gets the type that holds its values on all the published dates.
func (j *Job) reviewColumns(ctx context.Context, old ledger.Schema) (schema.Schema, error) {
	open := slices.Clone(old.Columns)
	for i, c := range open {
		open[i].Untyped = j.inferredAsText(c)
	}
	open, err := j.closeUnused(ctx, open)
	first, dateErr := j.Date(old.Users[0], time.Time{})
	if err != nil || dateErr != nil || len(open.Untyped()) == 0 {
		return old.Columns, err
	}
	columns := slices.Clone(open)
	// take adds the types of one date. A column that has text in it is decided.
	take := func(found schema.Schema) {
		for i, c := range columns {
			own, ok := found.Column(c.Name)
			switch {
			case !open[i].Untyped || !ok || own.Untyped:
				continue
			case c.Untyped:
				columns[i], columns[i].Name, columns[i].Optional = own, c.Name, c.Optional
			default:
				columns[i].Type = typing.Wider(c.Type, own.Type)
			}
			if columns[i].Type == schema.Text {
				open[i], columns[i] = old.Columns[i], old.Columns[i]
			}
		}
	}
	// Most text shows in the first rows. Without that date's input, nothing tells how its columns came to be text.
	found, err := j.sampleOf(ctx, first, open)
	if found == nil {
		return old.Columns, err
	}
	take(slices.DeleteFunc(found, func(c schema.Column) bool { return c.Type != schema.Text }))
	dates, err := j.knownDates(ctx)
	for _, date := range dates {
		if err != nil || len(open.Untyped()) == 0 {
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

// whyMisbuilt says what is wrong with a date that edition 0 built from an input without rows, if anything is.
func (j *Job) whyMisbuilt(ctx context.Context, e evidence) (reason string, err error) {
	v := e.entry.Current
	if v.Rules > 0 || v.Counts.Passed() > 0 || len(j.pipeline.Transform) == 0 {
		return "", nil
	}
	if shape, err := j.shape(ctx); err != nil || shape.KeepsEmpty {
		return "", unlessOwnFault(err)
	}
	if e.pins, e.pinErr = j.pin(ctx, e.date, e.bound); e.pinErr != nil {
		if e.acceptAbsence(len(j.sources)); e.pinErr != nil {
			return "", unlessOwnFault(e.pinErr)
		}
	}
	const skipped = "an earlier release skipped the steps, because the source had no rows"
	err = j.newPass(e.date, e.head, e.pins.tokens(), &meter{}).run(ctx, func(content sink.Content) (err error) {
		if v.Output.Rows > 0 {
			if reason, err = j.whyStoredAsText(ctx, e.date, content.Rows.Schema()); err != nil {
				return err
			}
		}
		for b, err := range batch.All(content.Rows) {
			if err != nil {
				return err
			}
			if b.NumRows() > 0 && v.Output.Rows == 0 {
				reason = skipped
			}
		}
		return nil
	})
	if err != nil && v.Output.Rows == 0 {
		reason = skipped
	}
	return reason, unlessOwnFault(err)
}

// whyStoredAsText names a column that a date holds as text, and that is a number, a boolean or a date in its output now.
func (j *Job) whyStoredAsText(ctx context.Context, date period.Period, output *arrow.Schema) (string, error) {
	stored, err := j.sink.Scan(ctx, date, ledger.Published, nil)
	if err != nil {
		return "", err
	}
	defer stored.Close()
	for _, f := range output.Fields() {
		was, now := stored.Schema().FieldIndices(f.Name), batch.TypeOf(f.Type)
		if len(was) > 0 && stored.Schema().Field(was[0]).Type.ID() == arrow.STRING && now != schema.Text && batch.ArrowType(now) != nil {
			return fmt.Sprintf("the column %q was taken for text when the source had no rows, and is %s", f.Name, now), nil
		}
	}
	return "", nil
}
