package workflows

import (
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/wire"
)

// child is a child workflow to run.
type child struct {
	kind, id, summary string
	pipeline, date    string
	indexed           bool
	// beside runs the child at once, under another ID if its own is taken. The caller may hold that
	// ID itself, or one that its holder waits for. The ledger's fence still keeps the two apart.
	beside bool
}

func dateChild(kind, verb, pipeline, date string, indexed bool) child {
	return child{
		kind: kind, id: wire.DateWorkflowID(pipeline, date), summary: verb + " " + pipeline + " for " + date,
		pipeline: pipeline, date: date, indexed: indexed,
	}
}

// run runs the child, after any workflow that already has its ID.
func (c child) run(ctx workflow.Context, result any, args ...any) error {
	options := workflow.ChildWorkflowOptions{
		WorkflowID: c.id,
		// Unlike termination, cancellation lets a date finish its commit.
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WaitForCancellation:   true,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		StaticSummary:         c.summary,
	}
	if c.indexed {
		options.TypedSearchAttributes = temporal.NewSearchAttributes(attributes(c.pipeline, c.date)...)
	}
	for pause := time.Duration(0); ctx.Err() == nil; pause = min(2*pause+time.Second, 10*time.Minute) {
		err := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), c.kind, args...).Get(ctx, result)
		if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
			return err
		}
		if c.beside {
			options.WorkflowID = c.id + "/" + wire.BackfillID(workflow.GetInfo(ctx).WorkflowExecution.RunID)
			continue
		}
		// An activity waits, because that adds nothing to the history however
		// long it takes. The pause grows in case it keeps failing or others keep getting in first.
		if workflow.Sleep(ctx, pause) == nil {
			_ = call(ctx, wire.ActivityAwaitRun, "Wait for "+c.id+", which is already running", c.id, nil)
		}
	}
	return ctx.Err()
}
