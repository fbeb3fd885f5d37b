package workflows

import (
	"encoding/json"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/internal/wire"
)

// flow is the state of a backfill whose dates depend on each other.
type flow struct {
	Plan wire.Flow `json:"plan"`
	// Next is the number of the first date of each part that no page has had yet.
	Next []int `json:"next"`
	// Blocked holds the dates of each part that failed or were held back, in order.
	Blocked [][]blocked `json:"blocked"`
}

// blocked is some dates whose readers must not run. Cause names the first date that failed.
type blocked struct {
	wire.Range
	Cause string `json:"cause"`
}

const (
	// pagesPerRun bounds the history of a run whose dates need no children.
	pagesPerRun = 10
	// maxBlocked bounds the ranges of a part. Beyond it the oldest are joined, which holds back too much rather than too little.
	maxBlocked = 32
	// A project's report has this many groups for each pipeline, with messages this long.
	maxPartGroups, maxPartMessage = 4, 600
)

// beginFlow takes up a plan. A project has a report for each of its pipelines.
func (f *fanOut) beginFlow(plan wire.Flow, project bool) {
	r := &f.Report
	f.Flow = &flow{Plan: plan, Next: make([]int, len(plan.Parts)), Blocked: make([][]blocked, len(plan.Parts))}
	if project {
		r.Pipelines = []Report{}
	}
	for _, part := range plan.Parts {
		if r.Total += part.Count; part.Pipeline == r.Pipeline {
			r.From, r.To = part.First, part.Last
		}
		if project {
			r.Pipelines = append(r.Pipelines, Report{
				Pipeline: part.Pipeline, Backfill: r.Backfill, From: part.First, To: part.Last, Total: part.Count, Parallel: r.Parallel,
			})
		}
	}
}

// runFlow works through the plan a page at a time. Then it ends the workflow, or continues it as new.
func (f *fanOut) runFlow(ctx workflow.Context, input json.RawMessage) (Report, error) {
	r, info, w := &f.Report, workflow.GetInfo(ctx), f.newWindow(ctx)
	more := func() bool {
		return !slices.EqualFunc(f.Flow.Next, f.Flow.Plan.Parts, func(next int, part wire.Part) bool { return next == part.Count })
	}
	children := 0
	for pages := 0; more() && !w.stopped() && pages < pagesPerRun && children < pageSize/2 && !info.GetContinueAsNewSuggested(); pages++ {
		var page wire.FlowPage
		request := wire.FlowRequest{Flow: f.Flow.Plan, Next: f.Flow.Next, Limit: pageSize}
		if err := call(ctx, wire.ActivityListFlow, "Find the states of the next dates", request, &page); err != nil {
			return *r, failure(err, *r)
		}
		if !wire.NamesSeveral(r.Pipeline) {
			index(ctx, page.Indexed, r.Pipeline, "")
		}
		for i, next := range page.Next {
			f.addTotal(i, f.Flow.Next[i]-next)
		}
		for _, d := range page.Dates {
			f.addTotal(d.Part, 1)
		}
		f.Flow.Next = page.Next
		children += f.runPage(ctx, w, page)
	}
	w.takeSignals()
	return f.end(ctx, input, more() && !w.stopped())
}

func (f *fanOut) addTotal(part, n int) {
	if f.Report.Total += n; f.Report.Pipelines != nil {
		f.Report.Pipelines[part].Total += n
	}
}

// progress is how far a date of a page has got.
type progress int

const (
	// kept and replaced have ended, the one with the rows that the date had and the other perhaps not.
	kept progress = iota
	replaced
	// pending has not begun, is running, or was cancelled with the whole.
	pending
	// clashing waits for runClashed.
	clashing
)

// runPage starts each date as soon as those that it needs have ended, and returns how many had a child.
func (f *fanOut) runPage(ctx workflow.Context, w *window, page wire.FlowPage) (children int) {
	r := &f.Report
	states := map[[2]int]progress{}
	first := slices.Clone(page.Next)
	for _, d := range page.Dates {
		states[[2]int{d.Part, d.Number}], first[d.Part] = pending, min(first[d.Part], d.Number)
	}
	// upstream tells whether the dates that d needs have ended, and whether any was replaced.
	upstream := func(d wire.FlowDate) (ended, changed bool) {
		for _, need := range d.Needs {
			for n := need.To - 1; n >= max(need.From, first[need.Part]); n-- {
				state := states[[2]int{need.Part, n}]
				if state >= pending {
					return false, false
				}
				changed = changed || state == replaced
			}
		}
		return true, changed
	}

	var childless []Result
	var clashed []wire.FlowDate
	left := page.Dates
	startSome := func() bool {
		var still []wire.FlowDate
		for _, d := range left {
			ended, changed := upstream(d)
			if !ended || r.Paused {
				still = append(still, d)
				continue
			}
			key, part := [2]int{d.Part, d.Number}, f.Flow.Plan.Parts[d.Part]
			result := Result{Pipeline: part.Pipeline, Date: d.Date, Outcome: Outcome(d.Outcome), Reason: d.Reason, RowsWritten: d.Rows}
			switch cause := f.Flow.blockerOf(d); {
			case cause != "" && !d.Final:
				result.Outcome, result.Reason, result.RowsWritten = Skipped, "held back, because "+cause+" failed", 0
				f.Flow.block(d, cause)
			case d.Final || d.Outcome != "" && !changed:
				if d.Guarded {
					result.Warnings = []string{"kept as it is: " + d.Reason}
				}
			case len(r.Running) >= r.Parallel:
				still = append(still, d)
				continue
			default:
				children++
				w.start(f.label(part.Pipeline, d.Date), func(ctx workflow.Context) {
					if states[key] = f.runFlowDate(ctx, d, page.Indexed); states[key] == clashing {
						clashed = append(clashed, d)
					}
				})
				continue
			}
			states[key], childless = kept, append(childless, result)
			f.addToFlow(d, result)
		}
		left = still
		return len(left) > 0 && len(clashed) == 0
	}
	for w.run(startSome); len(clashed) > 0 && ctx.Err() == nil; w.run(startSome) {
		f.runClashedInFlow(ctx, clashed)
		for _, d := range clashed {
			states[[2]int{d.Part, d.Number}] = replaced
		}
		clashed = nil
	}
	// The history then has every date's result, for those who follow it.
	if len(childless) > 0 {
		workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "The dates that needed no run"}, func(workflow.Context) any { return childless })
	}
	return children
}

// runFlowDate runs one date, and tells whether its readers have to be looked at again.
func (f *fanOut) runFlowDate(ctx workflow.Context, d wire.FlowDate, indexed bool) progress {
	part := f.Flow.Plan.Parts[d.Part]
	in := RunDateInput{Pipeline: part.Pipeline, Date: d.Date, Backfill: f.Report.Backfill, Force: d.Force}
	if g := d.Guards; g != nil {
		in.Rerun, in.AllowShrink, in.TakeOver = Rerun(g.Rerun), g.AllowShrink, g.TakeOver
	}
	c := dateChild(RunDate, "Run", part.Pipeline, d.Date, indexed)
	c.beside = f.Beside
	var result Result
	switch err := c.run(ctx, &result, in, part.Ledger); {
	case err == nil:
	case ctx.Err() != nil && temporal.IsCanceledError(err):
		return pending
	case wire.IsClash(explain(err)):
		return clashing
	default:
		result = failedResult(part.Pipeline, d.Date, err)
	}
	f.addToFlow(d, result)
	// A date that needed a run and is now unchanged may have been replaced by another run.
	if result.Outcome == Published && !result.SameRows || result.Outcome == Superseded || result.Outcome == Unchanged {
		return replaced
	}
	return kept
}

// label names a date in the report of the whole.
func (f *fanOut) label(pipeline, date string) string {
	if f.Report.Pipelines == nil {
		return date
	}
	return wire.DateWorkflowID(pipeline, date)
}

func (f *fanOut) addToFlow(d wire.FlowDate, result Result) {
	if result.Error != "" {
		f.Flow.block(d, result.Pipeline+" "+d.Date)
	}
	if part := f.Flow.Plan.Parts[d.Part]; part.Asked.Has(d.Number) && (f.Flow.Plan.Direct || f.Beside) {
		f.Report.Result = new(result)
	}
	if f.Report.Pipelines != nil {
		part := &f.Report.Pipelines[d.Part]
		part.Add(result)
		part.Failures, part.Warnings = trimGroups(part.Failures), trimGroups(part.Warnings)
	}
	result.Date = f.label(result.Pipeline, result.Date)
	f.Report.Add(result)
	f.noteSkip(result)
}

// trimGroups folds the groups beyond maxPartGroups into a last one.
func trimGroups(groups []Group) []Group {
	for len(groups) > maxPartGroups {
		last, extra := &groups[maxPartGroups-1], groups[len(groups)-1]
		last.Kind, last.Message, last.Count = "", otherCauses, last.Count+extra.Count
		last.Dates = append(last.Dates, extra.Dates[:min(len(extra.Dates), maxGroupDates-len(last.Dates))]...)
		groups = groups[:len(groups)-1]
	}
	for i := range groups {
		groups[i].Message = text.Shorten(groups[i].Message, maxPartMessage)
	}
	return groups
}

// blockerOf names a failed date that d needs, directly or not, if there is one.
func (f *flow) blockerOf(d wire.FlowDate) string {
	for _, need := range d.Needs {
		for _, b := range f.Blocked[need.Part] {
			if b.From < need.To && need.From < b.To {
				return b.Cause
			}
		}
	}
	return ""
}

func (f *flow) block(d wire.FlowDate, cause string) {
	all := f.Blocked[d.Part]
	i, _ := slices.BinarySearchFunc(all, d.Number, func(b blocked, n int) int { return b.From - n })
	all = slices.Insert(all, i, blocked{wire.Range{From: d.Number, To: d.Number + 1}, cause})
	for i := len(all) - 1; i > 0; i-- {
		if all[i-1].To >= all[i].From || i == 1 && len(all) > maxBlocked {
			all[i-1].To = max(all[i-1].To, all[i].To)
			all = slices.Delete(all, i, i+1)
		}
	}
	f.Blocked[d.Part] = all
}
