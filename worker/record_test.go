package worker_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/workflows"
)

var record = flag.String("record", "", "a `folder` in which to save the histories, such as ../workflows/testdata/v2")

// Package workflows replays the histories that earlier versions saved here.
func TestFreshHistoriesReplay(t *testing.T) {
	s := scheduledSite(t, "  wait: 1h", "schedule: {cron: '0 2 * * mon,wed', lookback: 1}")
	p, err := s.starter.Find(s.ctx, s.name)
	s.must(err)

	s.input(1, d1)
	transform := s.shut("Transform " + s.name + "/" + d1)
	ended := s.runAside(s.ctx, p, d1)
	s.reach(transform)
	s.input(2, d1, d3)
	b := s.backfill(p, workflows.BackfillInput{From: d1, To: d3, Parallel: 2})
	s.await(b.WorkflowID, func(e *historypb.HistoryEvent) bool { return activityOf(e) == "AwaitRun" })
	s.must(b.Pause(s.ctx))
	described, err := s.client.DescribeWorkflowExecution(s.ctx, s.name+"/"+d1, "")
	s.must(err)
	transform.open <- nil
	s.must((<-ended).err)
	s.keep("RunDate", s.name+"/"+d1, described.GetWorkflowExecutionInfo().GetExecution().GetRunId())
	s.must(b.SetParallel(s.ctx, 1))
	s.must(b.Resume(s.ctx))
	_, err = b.Wait(s.ctx, nil)
	mentions(t, err, "1 of 3 dates failed")
	s.keep("Backfill", b.WorkflowID, "")

	s.input(3, d3)
	step := s.shut("step " + d3)
	b = s.backfill(p, workflows.BackfillInput{From: d3, To: d4, Parallel: 1})
	s.reach(step)
	s.must(b.Cancel(s.ctx))
	_, err = b.Wait(s.ctx, nil)
	mentions(t, err, "cancelled")
	s.keep("Backfill-cancelled", b.WorkflowID, "")
	s.keep("RunDate-cancelled", s.name+"/"+d3, "")

	s.input(1, d4)
	firing := s.fire("2024-03-06T00:00:00Z", "2024-03-06T12:00:00Z", 1)[0]
	s.await(firing.GetID(), ofType(enumspb.EVENT_TYPE_TIMER_STARTED))
	s.input(1, "2024-03-05")
	s.resultOf(firing)
	s.keep("Scheduled", firing.GetID(), "")

	_, err = p.Rollback(s.ctx, workflows.RollbackInput{Date: d3}, nil)
	s.must(err)
	s.keep("Rollback", s.name+"/rollback/"+d3, "")
	s.keep("RestoreDate", s.name+"/"+d3, "")
}

// machineNames matches the fields in which the SDK and the server name a host or a process.
var machineNames = regexp.MustCompile(`("identity":\s*")[^"]*|("name":\s*")[^"]*:[0-9a-f-]{36}`)

// keep replays a history, and saves it if asked, without what names this machine.
func (s *site) keep(name, id, runID string) {
	s.Helper()
	replayer := sdk.NewWorkflowReplayer()
	workflows.Register(replayer)
	s.must(replayer.ReplayWorkflowHistoryWithOptions(quiet, &historypb.History{Events: s.history(id, runID)}, sdk.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: id}}))
	if *record == "" {
		return
	}
	history := &historypb.History{Events: s.history(id, runID)} // anew, since replaying changes it
	s.must(proxy.VisitPayloads(s.ctx, history, proxy.VisitPayloadsOptions{Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
		for _, payload := range payloads {
			payload.Data = bytes.ReplaceAll(payload.Data, []byte(s.dir), []byte("/data"))
		}
		return payloads, nil
	}}))
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	s.must(err)
	text = machineNames.ReplaceAll(bytes.ReplaceAll(text, []byte(s.dir), []byte("/data")), []byte("${1}${2}worker"))
	text = regexp.MustCompile(`\{"eventId"`).ReplaceAll(text, []byte("\n$0"))
	s.must(os.MkdirAll(*record, 0o777))
	s.must(os.WriteFile(filepath.Join(*record, name+".json"), append(text, '\n'), 0o666))
}
