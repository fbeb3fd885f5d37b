package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
)

// This file finds what edition 0 of ledger.Rules left wrong. Its ledgers do not say, so the inputs have to.

// review is the outcome of findMisreading and reviewColumns for one schema, which a job works out only once.
type review struct {
	sync.Mutex
	of, columns schema.Schema
	misread     string
}

// viewHead returns the head, with the pipeline's schema as the present rules have it.
func (j *Job) viewHead(ctx context.Context) (ledger.Head, error) {
	head, err := j.sink.Head(ctx)
	if err != nil {
		return head, err
	}
	j.inherit(&head)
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
	if j.inherit(&head) {
		if err := j.sink.UpdateHead(ctx, func(h *ledger.Head) error {
			j.inherit(h)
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
			h.Review(j.schemaKey, reviewed.Columns, reviewed.Misread)
		}
		return nil
	})
}

func (j *Job) upgraded(ctx context.Context, head ledger.Head) (ledger.Head, error) {
	old := head.Of(j.schemaKey)
	if old.Rules > 0 || len(old.Users) == 0 {
		return head, nil
	}
	j.review.Lock()
	defer j.review.Unlock()
	if !j.review.of.Equal(old.Columns) {
		misread, columns, err := j.findMisreading(ctx, old)
		if err == nil && misread == "" {
			columns, err = j.reviewColumns(ctx, old)
		}
		if err != nil {
			return head, err
		}
		j.review.of, j.review.columns, j.review.misread = old.Columns, columns, misread
	}
	head.Schemas = slices.Clone(head.Schemas)
	head.Review(j.schemaKey, j.review.columns, j.review.misread)
	return head, nil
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
