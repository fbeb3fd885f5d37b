package activities

import (
	"context"
	"errors"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc/codes"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/workflows"
)

// runAhead returns the ID of an open workflow that a date has to wait for, because its pipeline reads
// its own sink and that workflow runs only earlier dates. Waits all point to the past, so they cannot deadlock.
// A project's workflow may run dates beyond its range, and so only its single dates are waited for.
func (s *Set) runAhead(ctx context.Context, job *engine.Job, req wire.Request) (string, error) {
	date, err := job.Date(req.Date, req.Now)
	if err != nil {
		return "", err
	}
	feeds, err := job.FeedsItself(ctx, date)
	if fault.KindOf(err) != fault.Transient {
		err = nil // the run meets it too, and records it in the ledger
	}
	if !feeds || err != nil {
		return "", err
	}
	// The listing lags behind, so the run that is likeliest to have just begun is asked for by name.
	server, previous := activity.GetClient(ctx), wire.DateWorkflowID(req.Pipeline, date.Prev().String())
	described, err := server.DescribeWorkflowExecution(ctx, previous, "")
	if described.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return previous, nil
	}
	if err != nil && !isNotFound(err) {
		return "", err
	}
	var id string
	var latest period.Period
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running' AND WorkflowType IN ('" +
		workflows.RunDate + "', '" + workflows.Backfill + "', '" + workflows.Scheduled + "')"}
	for {
		page, err := server.ListWorkflow(ctx, request)
		if cannotList(err) {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		for _, open := range page.GetExecutions() {
			if wire.BackfillID(open.GetExecution().GetRunId()) == req.Run.Backfill {
				continue // it waits for this run
			}
			last, ours, err := s.lastDateOf(ctx, job, open)
			if err != nil && !isNotFound(err) {
				return "", err
			}
			if ours && period.Compare(last, date) < 0 && (id == "" || period.Compare(last, latest) > 0) {
				id, latest = open.GetExecution().GetWorkflowId(), last
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return id, nil
		}
	}
}

// cannotList is true of a server that will never give the listing, such as the one that lasts for one command.
func cannotList(err error) bool {
	switch serviceerror.ToStatus(err).Code() {
	case codes.FailedPrecondition, codes.InvalidArgument, codes.PermissionDenied, codes.Unimplemented:
		return true
	}
	return false
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

// lastDateOf returns the latest date that an open workflow runs, if it is one of the job's that is due.
func (s *Set) lastDateOf(ctx context.Context, job *engine.Job, open *workflowpb.WorkflowExecutionInfo) (_ period.Period, ours bool, err error) {
	// The ID stands in for an input that a codec has made unreadable.
	var in struct {
		Pipeline, Date, To   string
		Upstream, Downstream bool
	}
	id, name := open.GetExecution().GetWorkflowId(), job.Pipeline().Name
	in.Pipeline, in.Date, _ = strings.Cut(id, "/")
	_, in.To, _ = strings.Cut(in.Date, "..")
	if open.GetTaskQueue() != activity.GetInfo(ctx).TaskQueue || open.GetExecutionTime().AsTime().After(time.Now().Add(time.Minute)) ||
		in.Pipeline != name && in.Date != "" && s.holds(in.Pipeline) {
		return period.Period{}, false, nil
	}
	events := activity.GetClient(ctx).GetWorkflowHistory(ctx, id, open.GetExecution().GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !events.HasNext() {
		return period.Period{}, false, nil
	}
	first, err := events.Next()
	if err != nil {
		return period.Period{}, false, err
	}
	started, at, decoder := first.GetWorkflowExecutionStartedEventAttributes(), first.GetEventTime().AsTime(), converter.GetDefaultDataConverter()
	_ = decoder.FromPayloads(started.GetInput(), &in)
	if in.Pipeline != name || in.Upstream || in.Downstream || started.GetCronSchedule() != "" { // a cron workflow never ends
		return period.Period{}, false, nil
	}
	last := job.Calendar().At(at).Prev()
	switch kind := open.GetType().GetName(); {
	case kind == workflows.RunDate:
		last, err = job.Date(in.Date, at)
	case kind == workflows.Backfill && in.To != "":
		_, last, err = job.Range(in.To, in.To, at)
	case kind == workflows.Scheduled:
		if nominal := started.GetSearchAttributes().GetIndexedFields()[wire.AttributeNominal]; nominal != nil {
			err = decoder.FromPayload(nominal, &at)
			last = job.Calendar().At(at).Prev()
		}
	}
	return last, err == nil, nil
}

func (s *Set) holds(pipeline string) bool {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	return s.registry.current[pipeline] != nil
}
