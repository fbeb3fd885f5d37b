package workflows

import (
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/wire"
)

// runClashed runs the dates that failed because other dates held their rows' keys. Those have
// had their turn by now, and have given the keys up, unless they are among these dates themselves.
func (f *fanOut) runClashed(ctx workflow.Context) {
	r := &f.Report
	ctx, _ = workflow.NewDisconnectedContext(ctx) // as for any commit
	slices.Sort(f.Clashed)
	for len(f.Clashed) > 0 {
		n := min(len(f.Clashed), pageSize)
		request := wire.TogetherRequest{Request: f.request, Span: f.Span, Dates: f.Clashed[:n]}
		f.Clashed = f.Clashed[n:]
		workflow.SetCurrentDetails(ctx, "Moving rows between dates")
		var all []wire.Ended
		if err := call(ctx, wire.ActivityRunTogether, "Run the dates whose rows have moved", request, &all); err != nil {
			_, why := explain(err)
			for _, date := range request.Dates {
				r.Add(failedResult(r.Pipeline, date, temporal.NewApplicationError(wire.PendingCommit+why, wire.ErrorPending)))
			}
		}
		for _, ended := range all {
			if ended.Again {
				r.forgetSkip(ended.Date)
			}
			if ended.Error == "" {
				r.Add(resultOf(r.Pipeline, ended.Date, ended.Report))
			} else {
				r.Add(failedResult(r.Pipeline, ended.Date, temporal.NewApplicationError(ended.Error, ended.Kind)))
			}
		}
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
