package worker_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"

	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

var errDenied = temporal.NewNonRetryableApplicationError("access denied", string(workflows.KindStorage), nil)

func TestAFailedCommitKeepsTheOldRowsForGood(t *testing.T) {
	s := newSite(t)
	p := s.serve()
	s.input(1, d1)
	s.run(p, d1)
	s.input(2, d1)
	s.shut("Write " + s.name + "/" + d1).open <- errDenied
	result, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1}, nil)
	mentions(t, err, "access denied")
	equal(t, "outcome", result.Outcome, workflows.Failed)
	equal(t, "activities", s.activities(s.name+"/"+d1), fourActivities+" AbortCommit ReportFailure")
	s.input(1, d1)
	equal(t, "the old input afterwards", s.run(p, d1).Outcome, workflows.Unchanged)
}

func TestACommitThatCannotBeEndedIsPending(t *testing.T) {
	s := newSite(t)
	p := s.serve()
	s.input(1, d1)
	deny := func() {
		s.shut("Write " + s.name + "/" + d1).open <- errDenied
		s.shut("AbortCommit " + s.name + "/" + d1).open <- errDenied
	}
	deny()
	result, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1}, nil)
	mentions(t, err, "pending", "access denied")
	equal(t, "outcome", result.Outcome, workflows.Pending)
	equal(t, "it is ErrFailed", errors.Is(err, starter.ErrFailed), true)

	deny()
	results, _ := s.backfill(p, workflows.BackfillInput{From: d1, To: d1}).Wait(s.ctx, nil)
	equal(t, "in a backfill", outcomes(results.Dates), "pending")
	equal(t, "the next run", s.run(p, d1).Outcome, workflows.Published)
}

// lostWrite lets Write do its work, and then fails it.
type lostWrite struct {
	interceptor.InterceptorBase
}

func (*lostWrite) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &lostWriteActivity{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type lostWriteActivity struct {
	interceptor.ActivityInboundInterceptorBase
}

func (l *lostWriteActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	out, err := l.Next.ExecuteActivity(ctx, in)
	if activity.GetInfo(ctx).ActivityType.Name == "Write" {
		return nil, errDenied
	}
	return out, err
}

func TestACommitThatLandedIsPublished(t *testing.T) {
	s := newSite(t)
	var err error
	s.client, err = client.DialContext(s.ctx, client.Options{
		HostPort: address, Logger: log.NewStructuredLogger(quiet), Interceptors: []interceptor.ClientInterceptor{&lostWrite{}},
	})
	s.must(err)
	t.Cleanup(s.client.Close)
	s.input(3, d1)
	result := s.run(s.serve(), d1)
	equal(t, "outcome", result.Outcome, workflows.Published)
	equal(t, "rows", result.RowsWritten, 3)
	mentions(t, result.Warnings, "access denied")
	equal(t, "published dates", s.published(), d1)
}

func TestARunThatIsResetAfterALaterOneIsSuperseded(t *testing.T) {
	s := newSite(t)
	p := s.serve()
	s.input(1, d1)
	older := s.execute(s.name+"/older", workflows.RunDate, workflows.RunDateInput{Pipeline: s.name, Date: d1})
	s.must(older.Get(s.ctx, nil))
	s.input(2, d1)
	s.run(p, d1)

	var afterTransform int64
	for _, event := range s.history(older.GetID(), older.GetRunID()) {
		if activityOf(event) == "ClearPartition" {
			afterTransform = event.GetActivityTaskScheduledEventAttributes().GetWorkflowTaskCompletedEventId()
		}
	}
	reset, err := s.client.ResetWorkflowExecution(s.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: client.DefaultNamespace, Reason: "test", WorkflowTaskFinishEventId: afterTransform,
		WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: older.GetID(), RunId: older.GetRunID()},
	})
	s.must(err)
	var result workflows.Result
	s.must(s.client.GetWorkflow(s.ctx, older.GetID(), reset.GetRunId()).Get(s.ctx, &result))
	equal(t, "outcome", result.Outcome, workflows.Superseded)
	equal(t, "rows afterwards", s.run(p, d1).RowsWritten, 2)
}

func TestABackfillFailsOnAWorkerWithAnotherDisk(t *testing.T) {
	s := newSite(t)
	s.input(1, d1, d2)
	elsewhere := filepath.Join(t.TempDir(), "copy")
	s.must(os.CopyFS(elsewhere, os.DirFS(s.dir)))
	first := s.startWorker()
	p, err := s.starter.Find(s.ctx, s.name)
	s.must(err)

	// The first worker plans the backfill, and the second takes over before any date is read.
	read := s.shut("Read " + s.name + "/" + d1)
	b := s.backfill(p, workflows.BackfillInput{From: d1, To: d2, Parallel: 1})
	s.reach(read)
	s.must(first.Stop())
	s.startWorker(func(o *worker.Options) { o.Paths = []string{elsewhere} })
	results, err := b.Wait(s.ctx, nil)
	mentions(t, err, "do not share the sink")
	equal(t, "outcomes", outcomes(results.Dates), "failed failed")
}
