package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/wire"
)

// childBackfill runs a backfill on behalf of the calling workflow. It takes that workflow's ID for rollbacks from carried.
func childBackfill(ctx workflow.Context, id, summary string, in BackfillInput, carried fanOut) (*Report, error) {
	workflow.SetCurrentDetails(ctx, summary)
	carried.Report.Pipeline, carried.Report.Parallel = in.Pipeline, DefaultParallel
	report := carried.Report
	err := child{kind: Backfill, id: id, summary: summary}.run(ctx, &report, in, carried)
	detailsOf(err, &report)
	return &report, err
}

// runDateInProject is RunDate with upstream or downstream.
func runDateInProject(ctx workflow.Context, in RunDateInput) (Result, error) {
	backfill := BackfillInput{
		Pipeline: in.Pipeline, Date: in.Date, Force: in.Force, Upstream: in.Upstream, Downstream: in.Downstream, Definition: in.Definition,
	}
	if in.Rerun != "" {
		backfill.Date, backfill.From, backfill.To = "", in.Date, in.Date
		backfill.Rerun, backfill.AllowShrink, backfill.TakeOver = in.Rerun, in.AllowShrink, in.TakeOver
	}
	id := workflow.GetInfo(ctx).WorkflowExecution.ID + "/project"
	report, err := childBackfill(ctx, id, "Run "+in.Pipeline+" for "+in.Date+", with the dates around it", backfill,
		fanOut{Report: Report{Backfill: in.Backfill}, Beside: true})
	result := failedResult(in.Pipeline, in.Date, cmp.Or[error](err, temporal.NewCanceledError()))
	if report.Result != nil {
		result = *report.Result
	}
	result.Pipelines = report.Pipelines
	workflow.SetCurrentDetails(ctx, result.markdown()+"\n\n"+report.markdown())
	return result, failure(err, result)
}

// rollbackProject rolls back in each of some pipelines, and then perhaps builds their readers again.
func rollbackProject(ctx workflow.Context, in RollbackInput, r *Report, pipelines []string) (Report, error) {
	id := workflow.GetInfo(ctx).WorkflowExecution.ID
	var stop error
	note := func(err error) {
		if kindOf(err) != wire.ErrorDatesFailed {
			stop = cmp.Or(stop, err)
		}
		workflow.SetCurrentDetails(ctx, r.markdown())
	}
	for _, name := range pipelines {
		report := Report{Pipeline: name, Backfill: in.Backfill, Parallel: DefaultParallel}
		c := child{kind: Rollback, id: id + "/" + name, summary: "Roll back in " + name}
		err := c.run(ctx, &report, RollbackInput{Pipeline: name, Date: in.Date, Backfill: in.Backfill}, fanOut{Report: report, Alone: true})
		detailsOf(err, &report)
		r.addPipeline(report)
		note(err)
	}
	for _, restored := range slices.Clone(r.Pipelines) {
		if !in.Downstream || restored.From == "" || stop != nil {
			continue
		}
		report, err := childBackfill(ctx, id+"/"+restored.Pipeline+"/downstream", "Run the readers of "+restored.Pipeline,
			BackfillInput{Pipeline: restored.Pipeline, From: restored.From, To: restored.To, Downstream: true}, fanOut{ReadersOnly: true})
		for _, part := range report.Pipelines {
			r.addPipeline(part)
		}
		note(err)
	}
	if stop == nil && r.Failed > 0 {
		return *r, temporal.NewNonRetryableApplicationError(r.failures(), wire.ErrorDatesFailed, nil, *r)
	}
	return *r, failure(stop, *r)
}

// addPipeline counts one pipeline's report in that of a project.
func (r *Report) addPipeline(part Report) {
	r.addCounts(part, part.Pipeline+"/")
	if i := slices.IndexFunc(r.Pipelines, func(p Report) bool { return p.Pipeline == part.Pipeline }); i >= 0 {
		r.Pipelines[i].addCounts(part, "")
	} else {
		r.Pipelines = append(r.Pipelines, part)
	}
}

func (r *Report) addCounts(other Report, prefix string) {
	r.Total, r.Done, r.RowsWritten = r.Total+other.Total, r.Done+other.Done, r.RowsWritten+other.RowsWritten
	r.Published, r.Unchanged, r.Failed = r.Published+other.Published, r.Unchanged+other.Unchanged, r.Failed+other.Failed
	r.Skipped, r.Superseded = r.Skipped+other.Skipped, r.Superseded+other.Superseded
	add := func(to, groups []Group) []Group {
		for _, g := range groups {
			g.Dates = slices.Clone(g.Dates)
			for i := range g.Dates {
				g.Dates[i] = prefix + g.Dates[i]
			}
			to = append(to, g)
		}
		return trimGroups(to)
	}
	r.Failures, r.Warnings = add(r.Failures, other.Failures), add(r.Warnings, other.Warnings)
}
