package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/wire"
)

func rollback(ctx workflow.Context, raw, carried json.RawMessage) (Report, error) {
	in, err := decode[RollbackInput](raw, `{"pipeline":"parking","date":"2021-05-19"}`, "pipeline")
	if err != nil {
		return Report{}, err
	}
	if in.Date == "" && in.Backfill == "" {
		return Report{}, invalid(`there is nothing to roll back: give "date", or the ID of a backfill as "backfill"`)
	}
	f := fanOut{Report: Report{Pipeline: in.Pipeline, Backfill: in.Backfill, Parallel: DefaultParallel}}
	if err := f.resume(ctx, carried); err != nil {
		return Report{}, err
	}
	r := &f.Report

	var page wire.Page
	request := wire.PageRequest{Named: wire.Named{Pipeline: in.Pipeline}, Date: in.Date, Now: began(ctx), Backfill: in.Backfill, After: f.After, Limit: pageSize}
	if f.After == "" {
		request.Hash, request.Project, request.Downstream = in.Definition, !f.Alone, in.Downstream
	}
	if err := call(ctx, wire.ActivityListTargets, "Fix the versions to restore", request, &page); err != nil {
		return *r, failure(err, *r)
	}
	if page.Pipelines != nil {
		return rollbackProject(ctx, in, r, page.Pipelines)
	}
	index(ctx, page.Indexed, in.Pipeline, "")
	if r.Total = r.Done + len(page.Dates); len(page.Dates) > 0 {
		if r.To = page.Dates[len(page.Dates)-1]; r.From == "" {
			r.From = page.Dates[0]
		}
	}

	return f.run(ctx, raw, page, func(ctx workflow.Context, i int) (Result, error) {
		var result Result
		restore := wire.Restore{Pipeline: in.Pipeline, Target: page.Targets[i]}
		err := dateChild(wire.WorkflowRestore, "Roll back", in.Pipeline, page.Dates[i], page.Indexed).run(ctx, &result, restore)
		return result, err
	})
}

// restoreDate has the workflow ID of the date's runs, and so takes turns with them.
func restoreDate(ctx workflow.Context, in wire.Restore) (Result, error) {
	self := workflow.GetInfo(ctx).WorkflowExecution
	in.Workflow, in.Run = self.ID, self.RunID
	report, err := changeDate(ctx, func() (wire.Staged, error) {
		var staged wire.Staged
		err := call(ctx, wire.ActivityRestage, "Stage the earlier version", in, &staged)
		return staged, err
	})
	return finishDate(ctx, in.Pipeline, in.Target.Date, report, err)
}
