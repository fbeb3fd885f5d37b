package workflows

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/internal/wire"
)

// pageSize is how many dates one workflow run takes before it continues as
// new. A date adds up to nine events to the history.
const pageSize = 400

// fanOut runs a child for each of many dates. Its exported fields are all that
// one workflow run hands to the next, as a second argument.
type fanOut struct {
	Report Report `json:"report"`
	// Span is a backfill's range, once it is planned.
	Span wire.Span `json:"span,omitzero"`
	// After is the last date that was started.
	After string `json:"after,omitempty"`
	// Lookback is set by Scheduled. Input that has not arrived then skips a date instead of failing it.
	Lookback bool `json:"lookback,omitempty"`
	// Forward is the first page's.
	Forward bool `json:"forward,omitempty"`
	// Clashed holds the dates of a backfill that wait for runClashed.
	Clashed []string `json:"clashed,omitempty"`

	failFast bool
	// request is what runClashed asks for each date.
	request wire.Request
}

// resume restores what an earlier run or Scheduled handed over, if anything,
// and begins to answer the query.
func (f *fanOut) resume(ctx workflow.Context, carried json.RawMessage) error {
	if len(carried) > 0 {
		f.Report = Report{}
		//workflowcheck:ignore JSON decoding depends on its input alone
		if json.Unmarshal(carried, f) != nil || checkParallel(f.Report.Parallel) != nil {
			return invalid("there is more than one input: put all the fields in one JSON object")
		}
	}
	return workflow.SetQueryHandler(ctx, QueryProgress, func() (Report, error) { return f.Report, nil })
}

// run works through a page in a sliding window. Then it ends the workflow, or continues it as new.
func (f *fanOut) run(ctx workflow.Context, input json.RawMessage, page wire.Page, runChild func(ctx workflow.Context, i int) (Result, error)) (Report, error) {
	r, info := &f.Report, workflow.GetInfo(ctx)
	events := workflow.NewSelector(ctx)
	f.listen(ctx, events)
	events.AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {})
	ended := workflow.NewBufferedChannel(ctx, MaxParallel)
	onEnded := func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, nil) }
	events.AddReceive(ended, onEnded)

	next := 0
	stopped := func() bool { return ctx.Err() != nil || f.failFast && r.Failed > 0 }
	wanted := func() bool { return next < len(page.Dates) && !stopped() && !info.GetContinueAsNewSuggested() }
	for {
		// Signals are taken before dates start, and before the run ends, so that none is lost.
		for ctx.Err() == nil && events.HasPending() {
			events.Select(ctx)
		}
		for ; wanted() && !r.Paused && len(r.Running) < r.Parallel; next++ {
			i, date := next, page.Dates[next]
			f.After, r.Running = date, append(r.Running, date)
			workflow.Go(ctx, func(ctx workflow.Context) {
				result, err := runChild(ctx, i)
				f.record(ctx, date, result, err)
				ended.SendAsync(nil)
			})
		}
		workflow.SetCurrentDetails(ctx, r.markdown())
		if len(r.Running) == 0 && !wanted() {
			break
		}
		if ctx.Err() != nil {
			ended.Receive(ctx, nil)
		} else {
			events.Select(ctx)
		}
	}

	switch {
	case ctx.Err() != nil:
		return *r, temporal.NewCanceledError(*r)
	case !stopped() && (next < len(page.Dates) || page.More):
		return *r, workflow.NewContinueAsNewError(ctx, info.WorkflowType.Name, input, f)
	}
	if f.runClashed(ctx); r.Failed > 0 {
		return *r, temporal.NewNonRetryableApplicationError(r.failures(), wire.ErrorDatesFailed, nil, *r)
	}
	return *r, nil
}

func (f *fanOut) listen(ctx workflow.Context, events workflow.Selector) {
	events.AddReceive(workflow.GetSignalChannel(ctx, SignalPause), func(c workflow.ReceiveChannel, _ bool) {
		c.ReceiveAsync(nil)
		f.Report.Paused = true
	})
	events.AddReceive(workflow.GetSignalChannel(ctx, SignalResume), func(c workflow.ReceiveChannel, _ bool) {
		c.ReceiveAsync(nil)
		f.Report.Paused = false
	})
	events.AddReceive(workflow.GetSignalChannel(ctx, SignalParallel), func(c workflow.ReceiveChannel, _ bool) {
		var input json.RawMessage // Temporal would drop, without a word, what it cannot decode as a number
		c.ReceiveAsync(&input)
		n, err := strconv.Atoi(string(input))
		if err != nil || checkParallel(n) != nil {
			f.Report.Warnings = group(f.Report.Warnings, "", fmt.Sprintf("a signal was ignored: parallel takes a number from 1 to %d", MaxParallel), f.After)
			return
		}
		f.Report.Parallel = n
	})
}

func (f *fanOut) record(ctx workflow.Context, date string, result Result, err error) {
	r := &f.Report
	r.Running = slices.DeleteFunc(r.Running, func(running string) bool { return running == date })
	switch {
	case err == nil:
		r.Add(result)
	case wire.IsClash(explain(err)):
		f.Clashed = append(f.Clashed, date)
	case ctx.Err() == nil || !temporal.IsCanceledError(err):
		r.Add(failedResult(r.Pipeline, date, err))
	}
}

// failures says in one message what went wrong.
func (r *Report) failures() string {
	message := fmt.Sprintf("%d of %d dates failed", r.Failed, r.Total)
	if left := r.Total - r.Done; left > 0 {
		message += fmt.Sprintf(", and %d were not started", left)
	}
	for _, g := range r.Failures {
		message += "\n" + g.dates() + ": " + text.Shorten(g.Message, 500)
	}
	return message
}
