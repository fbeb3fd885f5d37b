package workflows

import (
	"cmp"
	"encoding/json"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// runDate takes a second argument only from a backfill.
func runDate(ctx workflow.Context, raw json.RawMessage, mark wire.LedgerMark) (Result, error) {
	in, err := decode[RunDateInput](raw, `{"pipeline":"parking","date":"2021-05-19"}`, "pipeline", "date")
	if err != nil {
		return Result{}, err
	}
	care, err := guards(in.Rerun, in.AllowShrink, in.TakeOver)
	if err != nil {
		return Result{}, err
	}
	if in.Upstream || in.Downstream {
		return runDateInProject(ctx, in)
	}
	self := workflow.GetInfo(ctx).WorkflowExecution
	request := wire.ReadRequest{Hash: in.Definition, CanWait: true, Request: wire.Request{
		Pipeline: in.Pipeline, Date: in.Date, Now: began(ctx), Force: in.Force, Guards: care, Ledger: mark,
		Run: ledger.Run{Workflow: self.ID, ID: self.RunID, Backfill: in.Backfill},
	}}

	report, err := changeDate(ctx, func() (wire.Staged, error) {
		read, err := readInTurn(ctx, request)
		if err != nil {
			return wire.Staged{}, err
		}
		request.Date = read.Date
		index(ctx, read.Indexed, in.Pipeline, read.Date)
		if read.Report.Outcome != "" {
			return wire.Staged{Report: read.Report}, nil
		}

		workflow.SetCurrentDetails(ctx, "Transforming into staging. The pending activity's heartbeat counts the rows.")
		var staged wire.Staged
		err = call(ctx, wire.ActivityTransform, "Transform, stage and check", read.Pinned, &staged)
		return staged, err
	})
	if err != nil && ctx.Err() == nil && workflow.GetVersion(ctx, "report-failure", workflow.DefaultVersion, 1) == 1 {
		retried := in.Backfill != "" && wire.IsClash(explain(err))
		reported := reportFailure(ctx, wire.FailedRun{Pipeline: in.Pipeline, Date: request.Date, Backfill: in.Backfill, Retried: retried}, err)
		request.Date = cmp.Or(reported.Date, request.Date)
		index(ctx, reported.Indexed, in.Pipeline, request.Date)
	}
	return finishDate(ctx, in.Pipeline, request.Date, report, err)
}

// readInTurn calls Read, and again after each earlier run that it says to wait for.
func readInTurn(ctx workflow.Context, request wire.ReadRequest) (wire.ReadResult, error) {
	var awaited string
	for pause := 100 * time.Millisecond; ; {
		workflow.SetCurrentDetails(ctx, "Reading the input")
		var read wire.ReadResult
		if err := call(ctx, wire.ActivityRead, "Pin the input", request, &read); err != nil || read.Ahead == "" {
			return read, err
		}
		workflow.SetCurrentDetails(ctx, "The pipeline reads its earlier dates, so this one waits for\n\n"+verbatim(read.Ahead))
		// A wait may end early, and a workflow that has ended is listed for a moment longer.
		if read.Ahead == awaited {
			_ = workflow.Sleep(ctx, pause) // the next call reports a cancellation
			pause = min(2*pause, 10*time.Minute)
		}
		awaited = read.Ahead
		_ = call(ctx, wire.ActivityAwaitRun, "Wait for "+awaited+", which runs earlier dates", awaited, nil)
	}
}

func finishDate(ctx workflow.Context, pipeline, date string, report wire.Report, err error) (Result, error) {
	result := resultOf(pipeline, date, report)
	if err != nil {
		result = failedResult(pipeline, date, err)
	}
	workflow.SetCurrentDetails(ctx, result.markdown())
	return result, failure(err, result)
}
