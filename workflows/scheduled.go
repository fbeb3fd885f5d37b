package workflows

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
)

var nominalKey = temporal.NewSearchAttributeKeyTime(wire.AttributeNominal)

// scheduled never continues as new, which would end a classic cron series. It leaves ranges to Backfill.
func scheduled(ctx workflow.Context, raw json.RawMessage) (ScheduledResult, error) {
	in, err := decode[ScheduledInput](raw, `{"pipeline":"parking"}`, "pipeline")
	if err != nil {
		return ScheduledResult{}, err
	}
	request := tickRequest(ctx, in.Pipeline)
	var tick wire.Tick
	if err := call(ctx, wire.ActivityPlanTick, "Find the dates of this firing", request, &tick); err != nil {
		// This firing covered nothing, and the next one has to know since when.
		return ScheduledResult{}, failure(err, ScheduledResult{Nominal: cmp.Or(request.Covered, request.Created), Result: failedResult(in.Pipeline, "", err)})
	}
	index(ctx, tick.Indexed, in.Pipeline, tick.Date)
	result := ScheduledResult{Nominal: tick.Nominal, Backfill: wire.BackfillID(workflow.GetInfo(ctx).WorkflowExecution.RunID)}
	deadline := workflow.Now(ctx).Add(tick.Wait)

	// The dates of a pipeline that reads itself run in order, also if their firings do not.
	var lookback error
	firing := fanOut{Report: Report{Backfill: result.Backfill}}
	if span := tick.Earlier; span.Count > 0 {
		result.Lookback, lookback = childBackfill(ctx, in.Pipeline+"/lookback/"+span.First+".."+span.Last, "The dates of "+in.Pipeline+" before "+tick.Date,
			BackfillInput{Pipeline: in.Pipeline, From: span.First, To: span.Last, Rerun: RerunRepairable}, firing)
	}

	// Nobody has looked at this date either. An earlier firing may have published
	// it from input that has gone since, and a late one may meet another job's data.
	guarded := RunDateInput{Pipeline: in.Pipeline, Date: tick.Date, Rerun: RerunStale, TakeOver: !tick.Late, Backfill: result.Backfill}
	var own, catchUp error
	steps := []func(){
		func() {
			own = untilArrived(ctx, deadline, func() error {
				workflow.SetCurrentDetails(ctx, "Running "+tick.Date)
				return dateChild(RunDate, "Run", in.Pipeline, tick.Date, tick.Indexed).run(ctx, &result.Result, guarded)
			})
			if own != nil {
				result.Result = failedResult(in.Pipeline, tick.Date, own)
			}
		},
		func() {
			catchUp = untilArrived(ctx, deadline, func() (err error) {
				result.CatchUp, err = runSpan(ctx, in.Pipeline, result.Backfill, tick.CatchUp, false)
				return err
			})
		},
		func() {
			if tick.Lookback.Count > 0 {
				result.Lookback, lookback = runSpan(ctx, in.Pipeline, result.Backfill, tick.Lookback, true)
			}
		},
	}
	if tick.InOrder {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		step()
	}
	// Each firing looks at its followers after its own dates are published, so the last of several that overlap finds them whole.
	var following error
	if tick.Followed {
		first := cmp.Or(tick.Earlier.First, tick.Lookback.First, tick.CatchUp.First, tick.Date)
		firing.ReadersOnly, firing.Follow = true, true
		result.Followers, following = childBackfill(ctx, in.Pipeline+"/followers/"+first+".."+tick.Date, "The pipelines that follow "+in.Pipeline,
			BackfillInput{Pipeline: in.Pipeline, From: first, To: tick.Date, Downstream: true}, firing)
	}
	var expiring error
	if tick.Expires {
		var expiry wire.Expiry
		expiring = call(ctx, wire.ActivityExpire, "Remove the dates beyond retain", wire.Named{Pipeline: in.Pipeline}, &expiry)
		result.Expired, result.Warnings = expiry.Removed, append(result.Warnings, expiry.Warnings...)
	}

	workflow.SetCurrentDetails(ctx, tick.Date+": "+result.markdown()+"\n\nThe ID that a rollback takes:\n\n"+verbatim(result.Backfill))
	if err := ctx.Err(); err != nil {
		return result, failure(err, result)
	}
	if err := cmp.Or(own, catchUp, lookback, following, expiring); err != nil {
		// Not failure: a child that somebody cancelled must not end a cron series.
		kind, message := explain(err)
		return result, temporal.NewNonRetryableApplicationError(message, kind, nil, result)
	}
	return result, nil
}

func tickRequest(ctx workflow.Context, pipeline string) wire.TickRequest {
	info := workflow.GetInfo(ctx)
	request := wire.TickRequest{Pipeline: pipeline, At: began(ctx)}
	if nominal, ok := workflow.GetTypedSearchAttributes(ctx).GetTime(nominalKey); ok {
		request.At = nominal
	} else if info.CronSchedule != "" {
		// Classic cron drops the ticks that pass while a run is open, so each run carries on from the last.
		request.Cron, request.Created = info.CronSchedule, info.WorkflowStartTime
		var last ScheduledResult
		if detailsOf(workflow.GetLastError(ctx), &last) || workflow.GetLastCompletionResult(ctx, &last) == nil {
			request.Covered = last.Nominal
		}
	}
	return request
}

// runSpan runs dates that nobody has looked at, under a backfill's guards.
// Unlike a backfill it does not stop at an unmanaged date, but skips it.
func runSpan(ctx workflow.Context, pipeline, firing string, span wire.Span, lookback bool) (*Report, error) {
	if span.Count == 0 {
		return nil, nil
	}
	purpose := "catch-up"
	if lookback {
		purpose = "lookback"
	}
	c := child{
		kind: Backfill, id: pipeline + "/" + purpose + "/" + span.First + ".." + span.Last,
		summary: "The " + purpose + " of " + pipeline + " from " + span.First + " to " + span.Last,
	}
	workflow.SetCurrentDetails(ctx, c.summary)
	report := Report{Pipeline: pipeline, Backfill: firing, From: span.First, To: span.Last, Total: span.Count, Parallel: DefaultParallel}
	err := c.run(ctx, &report, BackfillInput{Pipeline: pipeline, From: span.First, To: span.Last}, fanOut{Report: report, Span: span, Lookback: lookback})
	detailsOf(err, &report)
	return &report, err
}

// untilArrived repeats try while its input has not arrived. The pauses grow so
// that it tries little more than a hundred times, however far off the deadline is.
func untilArrived(ctx workflow.Context, deadline time.Time, try func() error) error {
	longest := max(deadline.Sub(workflow.Now(ctx))/100, 5*time.Second)
	for pause := time.Second; ; pause = min(2*pause, longest) {
		err := try()
		left := deadline.Sub(workflow.Now(ctx))
		if left <= 0 || !notArrived(err) {
			return err
		}
		_, message := explain(err)
		workflow.SetCurrentDetails(ctx, "Waiting for input until "+deadline.UTC().Format(time.RFC3339)+"\n\n"+verbatim(message))
		timer := workflow.NewTimerWithOptions(ctx, min(pause, left), workflow.TimerOptions{Summary: "Wait for the input"})
		if err := timer.Get(ctx, nil); err != nil {
			return err
		}
	}
}

func notArrived(err error) bool {
	var report Report
	if kindOf(err) == wire.ErrorDatesFailed && detailsOf(err, &report) {
		return slices.ContainsFunc(report.Failures, func(g Group) bool { return g.Kind == KindNotArrived })
	}
	return kindOf(err) == string(fault.NotArrived)
}
