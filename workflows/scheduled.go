package workflows

import (
	"cmp"
	"encoding/json"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/wire"
)

var (
	nominalKey  = temporal.NewSearchAttributeKeyTime(wire.AttributeNominal)
	scheduleKey = temporal.NewSearchAttributeKeyKeyword(wire.AttributeSchedule)
)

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
	f := firing{pipeline: in.Pipeline, tick: tick, deadline: workflow.Now(ctx).Add(tick.Wait)}
	f.result = ScheduledResult{Nominal: tick.Nominal, Backfill: wire.BackfillID(workflow.GetInfo(ctx).WorkflowExecution.RunID)}
	f.heals = workflow.GetVersion(ctx, "heal", workflow.DefaultVersion, 1) == 1
	err = f.run(ctx)
	switch result := f.result; {
	case ctx.Err() != nil:
		workflow.SetCurrentDetails(ctx, "**The firing was cancelled.** The next one takes up what it left.\n\n"+result.markdown())
		return result, failure(ctx.Err(), result)
	case err != nil:
		// Not failure: a child that somebody cancelled must not end a cron series.
		kind, message := explain(err)
		workflow.SetCurrentDetails(ctx, "**The firing failed**\n\n"+verbatim(message)+"\n\n"+result.markdown())
		return result, temporal.NewNonRetryableApplicationError(message, kind, nil, result)
	default:
		workflow.SetCurrentDetails(ctx, result.markdown())
		return result, nil
	}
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
