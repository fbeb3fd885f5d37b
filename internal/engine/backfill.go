package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

// PrepareBackfill does what a backfill must do once, before its dates run side
// by side: it stops at unmanaged dates, and settles the schema.
func (j *Job) PrepareBackfill(ctx context.Context, first, last period.Period, guards wire.Guards) error {
	if err := j.Validate(ctx); err != nil {
		return err
	}
	if _, err := j.sink.Head(ctx); err != nil {
		return err
	}
	if !guards.TakeOver && guards.Rerun != wire.RerunRepairable {
		if err := j.refuseUnmanaged(ctx, first, last); err != nil {
			return err
		}
	}
	return j.prepareSchema(ctx, first, last)
}

func (j *Job) refuseUnmanaged(ctx context.Context, first, last period.Period) error {
	statuses, err := j.eachDate(ctx, first, last, func(ctx context.Context, date period.Period, entry ledger.Entry) (Status, error) {
		if entry.Live() != nil || entry.Intent != nil || !j.needsInput(date, false, false) {
			return Status{}, nil
		}
		return j.assessUnfenced(ctx, evidence{date: date, entry: entry})
	})
	if err != nil {
		return err
	}
	var dates []string
	for _, s := range statuses {
		if s.State == Unmanaged {
			dates = append(dates, s.Date.String())
		}
	}
	if len(dates) == 0 {
		return nil
	}
	const shown = 30
	if more := len(dates) - shown; more > 0 {
		dates = append(dates[:shown], fmt.Sprintf("and %d more", more))
	}
	next := "Add --take-over to replace them"
	if j.keep() == 0 {
		next = "Set sink.keep to 1 or more, and then add --take-over to replace them"
	}
	return fault.Errorf(fault.Data, "nothing was run, because these dates are unmanaged (they hold data that the ledger does not know): %s. "+
		"%s; what they hold becomes their retired version", strings.Join(dates, ", "), next)
}
