package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

const fourActivities = "Read Transform ClearPartition Write"

func TestRunPublishesAndThenFindsNothingToDo(t *testing.T) {
	s := newSite(t)
	s.input(3, d1)
	p := s.serve()
	first := s.run(p, "20240301")
	encoded, _ := json.Marshal(first)
	mentions(t, string(encoded), `"date":"2024-03-01","outcome":"published","rows_read":3,"rows_rejected":0,"rows_outside":0,"rows_written":3`)
	equal(t, "activities", s.activities(s.name+"/"+d1), fourActivities)

	equal(t, "second run", s.run(p, d1).Outcome, workflows.Unchanged)
	equal(t, "its activities", s.activities(s.name+"/"+d1), "Read")
	forced, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1, Force: true}, nil)
	s.must(err)
	equal(t, "forced run", forced.Outcome, workflows.Published)
}

func TestWrongInputFailsAtOnceAndListsWhatIsValid(t *testing.T) {
	s := newSite(t)
	s.serve()
	for _, tc := range []struct{ kind, input, want string }{
		{workflows.RunDate, ``, "there is no input. The input is one JSON object"},
		{workflows.RunDate, `"2024-03-01"`, "is not an object"},
		{workflows.RunDate, `{"pipeline":"P","dat":"2024-03-01"}`, `unknown field "dat"`},
		{workflows.RunDate, `{"Pipeline":"P","date":"2024-03-01"}`, "Its fields are pipeline, date, force"},
		{workflows.RunDate, `{"pipeline":"P","date":20240301}`, `"date" must be text in double quotes`},
		{workflows.RunDate, `{"pipeline":"P"}`, `"date" is missing`},
		{workflows.RunDate, `{"pipeline":"P","date":"soon"}`, `"soon" is not a date`},
		{workflows.RunDate, `{"pipeline":"nope","date":"2024-03-01"}`, `unknown pipeline "nope": the worker holds ` + s.name},
		{workflows.Backfill, `{"pipeline":"P","form":"2024-03-01"}`, "Its fields are pipeline, from, to"},
		{workflows.Backfill, `{"pipeline":"P","from":"2024-03-01","parallel":"4"}`, "must be a whole number"},
		{workflows.Backfill, `{"pipeline":"P","from":"2024-03-01","parallel":-1}`, "from 1 to 256"},
		{workflows.Backfill, `{"pipeline":"P","from":"2024-03-01","rerun":"some"}`, "stale, missing, failed, all or repairable"},
		{workflows.Backfill, `{"pipeline":"P","from":"2024-03-02","to":"2024-03-01"}`, "swap from and to"},
		{workflows.Backfill, `{"pipeline":"P","from":"1024-03-02","to":"2024-03-01"}`, "the limit is 100000"},
		{workflows.Backfill, `{"pipeline":"P"} {"from":"2024-03-01"}`, "more than one input"},
		{workflows.Scheduled, `null`, `"pipeline" is missing`},
		{workflows.Scheduled, `{"pipeline":"nope"}`, "the worker holds " + s.name},
		{workflows.Rollback, `{"pipeline":"P"}`, "nothing to roll back"},
	} {
		var args []any
		for input := range strings.FieldsSeq(strings.ReplaceAll(tc.input, `"P"`, `"`+s.name+`"`)) {
			args = append(args, json.RawMessage(input))
		}
		err := s.execute(s.name+"/wrong", tc.kind, args...).Get(s.ctx, nil)
		app, ok := errors.AsType[*temporal.ApplicationError](err)
		if !ok || app.Type() != "Settings" || !strings.Contains(app.Message(), tc.want) {
			t.Errorf("%s %s: got %v, want a Settings error with %q", tc.kind, tc.input, err, tc.want)
		}
	}
}

func TestErrorsArePlainAndCanBeToldApart(t *testing.T) {
	s := newSite(t)
	s.write("in/"+d2+".csv", "id\n1\noops\n")
	p := s.serve()
	for date, want := range map[string]error{d1: starter.ErrNotArrived, d2: starter.ErrFailed, "soon": starter.ErrSettings} {
		result, err := p.Run(s.ctx, workflows.RunDateInput{Date: date}, nil)
		if !errors.Is(err, want) || strings.Contains(err.Error(), "workflow") || result.Outcome != workflows.Failed || result.Error != err.Error() {
			t.Errorf("%s: got %+v and %v, want %v", date, result, err, want)
		}
	}
	equal(t, "attempts at bad data", strings.Count(s.logs.String(), "kind=Data"), 1)
	equal(t, "published", s.published(), "")
	_, err := s.starter.Find(s.ctx, "nope")
	equal(t, "kind for an unknown pipeline", fault.KindOf(err), fault.Settings)
}

func TestAPassingFailureIsRetried(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	s.shut("Write " + s.name + "/" + d1).open <- errors.New("connection reset")
	equal(t, "outcome", s.run(s.serve(), d1).Outcome, workflows.Published)
	equal(t, "activities", s.activities(s.name+"/"+d1), fourActivities)
}

func TestInputThatMovesSendsTheRunBackToRead(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	transform := s.shut("Transform " + s.name + "/" + d1)
	ended := s.runAside(s.ctx, s.serve(), d1)
	s.reach(transform)
	s.input(5, d1)
	transform.open <- nil
	result := <-ended
	s.must(result.err)
	equal(t, "rows", result.RowsWritten, 5)
	equal(t, "activities", s.activities(s.name+"/"+d1), "Read Transform "+fourActivities)
}

func TestTheLaterRunWins(t *testing.T) {
	s := newSite(t)
	s.input(2, d1)
	p := s.serve()
	clearing := s.shut("ClearPartition " + s.name + "/older")
	older := s.execute(s.name+"/older", workflows.RunDate, workflows.RunDateInput{Pipeline: s.name, Date: d1})
	s.reach(clearing)
	s.input(3, d1)
	s.run(p, d1)
	clearing.open <- nil
	var result workflows.Result
	s.must(older.Get(s.ctx, &result))
	equal(t, "older run", result.Outcome, workflows.Superseded)
	after := s.run(p, d1)
	equal(t, "the date afterwards", after.Outcome, workflows.Unchanged)
	equal(t, "its rows", after.RowsWritten, 3)
}

func TestRunWaitsForADateThatIsRunning(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	p, step := s.serve(), s.shut("step "+d1)
	first := s.runAside(s.ctx, p, d1)
	s.reach(step)
	second := s.runAside(s.ctx, p, d1)
	mentions(t, <-s.notices, "already running")
	step.open <- nil
	equal(t, "first", (<-first).Outcome, workflows.Published)
	equal(t, "second", (<-second).Outcome, workflows.Unchanged)
}

func TestProgressIsWatchedAndCancellingPublishesNothing(t *testing.T) {
	s := newSite(t)
	s.input(4, d1)
	s.shut("step " + d1)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	_, err := s.serve().Run(ctx, workflows.RunDateInput{Date: d1}, func(p starter.Progress) {
		if p.Activity == "Transform" && p.TotalBytes == int64(len("id\n1\n2\n3\n4\n")) {
			cancel()
		}
	})
	equal(t, "cancelled", errors.Is(err, context.Canceled) && s.ctx.Err() == nil, true)
	s.await(s.name+"/"+d1, ofType(enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCELED))
	equal(t, "published", s.published(), "")
}

func TestCancellingAfterClearPartitionWaitsForWrite(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	clearing := s.shut("ClearPartition " + s.name + "/" + d1)
	ctx, cancel := context.WithCancel(s.ctx)
	ended := s.runAside(ctx, s.serve(), d1)
	s.reach(clearing)
	cancel()
	s.await(s.name+"/"+d1, ofType(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED))
	clearing.open <- nil
	equal(t, "outcome", (<-ended).Outcome, workflows.Published)
	equal(t, "published", s.published(), d1)
}

func TestCheckRefusesAnotherDefinition(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	s.serve()
	edited := s.load()
	edited.Sink.Path = "elsewhere/{date}"
	_, err := s.starter.Check(s.ctx, edited)
	equal(t, "refused", errors.Is(err, starter.ErrSettings), true)
	mentions(t, err, "another definition")

	p, err := s.starter.Check(s.ctx, s.load())
	s.must(err)
	equal(t, "outcome", s.run(p, d1).Outcome, workflows.Published)
}

func TestARunWaitsForAWorkerWithItsDefinition(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	p, err := s.starter.Check(s.ctx, s.load())
	s.must(err)
	mentions(t, <-s.notices, "no worker polls", s.name)

	s.define("timezone: Asia/Tokyo")
	s.startWorker(func(o *worker.Options) { o.Paths = []string{s.file()} })
	result, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1}, func(p starter.Progress) {
		if strings.Contains(p.LastError, "another definition") {
			s.define()
		}
	})
	s.must(err)
	equal(t, "outcome", result.Outcome, workflows.Published)
	mentions(t, s.logs.String(), "kind=OtherDefinition")
}
