package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// runClashed runs the dates that failed because other dates held their rows' keys. Those have
// had their turn by now, and have given the keys up, unless they are among these dates themselves.
// record gets each result, and whether its date had been counted as skipped.
func (f *fanOut) runClashed(ctx workflow.Context, each wire.Request, span wire.Span, dates []string, record func(result Result, again bool)) {
	ctx, _ = workflow.NewDisconnectedContext(ctx) // as for any commit
	self := workflow.GetInfo(ctx).WorkflowExecution
	each.Run = ledger.Run{Workflow: self.ID, ID: self.RunID, Backfill: f.Report.Backfill}
	for slices.Sort(dates); len(dates) > 0; dates = dates[min(len(dates), pageSize):] {
		request := wire.TogetherRequest{Request: each, Span: span, Dates: dates[:min(len(dates), pageSize)]}
		workflow.SetCurrentDetails(ctx, "Moving rows between dates")
		var all []wire.Ended
		if err := call(ctx, wire.ActivityRunTogether, "Run the dates whose rows have moved", request, &all); err != nil {
			_, why := explain(err)
			for _, date := range request.Dates {
				record(failedResult(each.Pipeline, date, temporal.NewApplicationError(wire.PendingCommit+why, wire.ErrorPending)), false)
			}
		}
		for _, ended := range all {
			if ended.Error == "" {
				record(resultOf(each.Pipeline, ended.Date, ended.Report), ended.Again)
			} else {
				cause := temporal.NewApplicationError(ended.Error, ended.Kind)
				reportFailure(ctx, wire.FailedRun{Pipeline: each.Pipeline, Date: ended.Date, Backfill: f.Report.Backfill}, cause)
				record(failedResult(each.Pipeline, ended.Date, cause), ended.Again)
			}
		}
	}
}

// runClashedInFlow is runClashed for the dates of a page.
func (f *fanOut) runClashedInFlow(ctx workflow.Context, clashed []wire.FlowDate) {
	for i, part := range f.Flow.Plan.Parts {
		each := wire.Request{Pipeline: part.Pipeline, Guards: &wire.Guards{Rerun: wire.RerunRepairable}}
		var dates []string
		for _, d := range clashed {
			if d.Part == i {
				dates, each.Force, each.Guards = append(dates, d.Date), d.Force, cmp.Or(d.Guards, each.Guards)
			}
		}
		f.runClashed(ctx, each, part.Span, dates, func(result Result, again bool) {
			d := wire.FlowDate{Part: i, Number: -1}
			if at := slices.IndexFunc(clashed, func(d wire.FlowDate) bool { return d.Part == i && d.Date == result.Date }); at >= 0 {
				d = clashed[at]
			}
			if again {
				if f.Report.forgetSkip(f.label(part.Pipeline, result.Date)); f.Report.Pipelines != nil {
					f.Report.Pipelines[i].forgetSkip(result.Date)
				}
			}
			f.addToFlow(d, result)
		})
	}
}

// forgetSkip takes back a date that was counted as skipped, and its warnings.
func (r *Report) forgetSkip(date string) {
	r.Done, r.Skipped = r.Done-1, r.Skipped-1
	for i := range r.Warnings {
		if g := &r.Warnings[i]; slices.Contains(g.Dates, date) {
			g.Dates, g.Count = slices.DeleteFunc(g.Dates, func(d string) bool { return d == date }), g.Count-1
		}
	}
	r.Warnings = slices.DeleteFunc(r.Warnings, func(g Group) bool { return g.Count == 0 })
}
