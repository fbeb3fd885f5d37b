package workflows

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

// rounds bounds how often a run begins again because something moved under it.
const rounds = 4

func runDate(ctx workflow.Context, raw json.RawMessage) (Result, error) {
	in, err := decode[RunDateInput](raw, `{"pipeline":"parking","date":"2021-05-19"}`, "pipeline", "date")
	if err != nil {
		return Result{}, err
	}
	care, err := guards(in.Rerun, in.AllowShrink, in.TakeOver)
	if err != nil {
		return Result{}, err
	}
	self := workflow.GetInfo(ctx).WorkflowExecution
	request := wire.ReadRequest{Hash: in.Definition, Request: wire.Request{
		Pipeline: in.Pipeline, Date: in.Date, Now: began(ctx), Force: in.Force, Guards: care,
		Run: ledger.Run{Workflow: self.ID, ID: self.RunID, Backfill: in.Backfill},
	}}

	report, err := changeDate(ctx, func() (wire.Staged, error) {
		workflow.SetCurrentDetails(ctx, "Reading the input")
		var read wire.ReadResult
		if err := call(ctx, wire.ActivityRead, "Pin the input", request, &read); err != nil {
			return wire.Staged{}, err
		}
		request.Date = read.Date
		index(ctx, read.Indexed, in.Pipeline, read.Date)
		if read.Report.Outcome != "" {
			return wire.Staged{Report: read.Report}, nil
		}

		workflow.SetCurrentDetails(ctx, "Transforming into staging. The pending activity's heartbeat counts the rows.")
		var staged wire.Staged
		err := call(ctx, wire.ActivityTransform, "Transform, stage and check", read.Pinned, &staged)
		return staged, err
	})
	return finishDate(ctx, in.Pipeline, request.Date, report, err)
}

// changeDate stages a date and commits it, beginning again if the staging, the
// input or the workers' definition has moved meanwhile.
func changeDate(ctx workflow.Context, stage func() (wire.Staged, error)) (wire.Report, error) {
	for round := 1; ; round++ {
		staged, err := stage()
		if err == nil && staged.Report.Outcome == "" {
			err = commit(ctx, staged)
			staged.Report.Outcome = wire.Published
		}
		switch kind := kindOf(err); {
		case kind == string(fault.Superseded):
			_, reason := explain(err)
			return wire.Report{Outcome: wire.Superseded, Reason: reason}, nil
		case kind == string(fault.Moved) && round < rounds:
		case kind == wire.ErrorOtherDefinition && round == 1:
		default:
			return staged.Report, err
		}
	}
}

// commit does not stop half way: once ClearPartition has begun, cancelling waits for Write.
func commit(ctx workflow.Context, staged wire.Staged) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	rows := staged.Report.RowsWritten
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("Publishing %d rows", rows))
	if err := call(ctx, wire.ActivityClear, "Secure the old version", staged, nil); err != nil {
		return err
	}
	return call(ctx, wire.ActivityWrite, fmt.Sprintf("Publish %d rows", rows), staged.Ref, nil)
}

func finishDate(ctx workflow.Context, pipeline, date string, report wire.Report, err error) (Result, error) {
	result := resultOf(pipeline, date, report)
	if err != nil {
		result = failedResult(pipeline, date, err)
	}
	workflow.SetCurrentDetails(ctx, result.markdown())
	return result, failure(err, result)
}
