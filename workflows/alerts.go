package workflows

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/alert"
	"github.com/idemdata/idem/internal/watcher"
	"github.com/idemdata/idem/internal/wire"
)

const (
	// Failures are gathered until none has come for quietTime, but no longer than gatherTime, so that one message names them all.
	quietTime, gatherTime = 3 * time.Second, 30 * time.Second
	// maxGathered bounds the failures that wait for a check.
	maxGathered = 1000
	// The watcher looks by itself this often, and at shortCheck while it has work left over.
	longCheck, shortCheck = time.Hour, 15 * time.Second
	// forgetAfter is how long it outlives a pipeline that no worker holds.
	forgetAfter  = 12 * time.Hour
	checksPerRun = 100
)

// watchAlerts keeps a pipeline's incidents, and posts them. Runs only signal it, so no webhook can fail or delay one.
func watchAlerts(ctx workflow.Context, in watcher.Check) error {
	signals := workflow.GetSignalChannel(ctx, watcher.SignalName)
	// receive reports whether a signal came in time.
	receive := func(wait time.Duration) bool {
		var failure *alert.Failure
		came := signals.ReceiveAsync(&failure)
		if !came && wait > 0 {
			came, _ = signals.ReceiveWithTimeout(ctx, wait, &failure)
		}
		if failure != nil && len(in.Failures) < maxGathered {
			in.Failures = append(in.Failures, *failure)
		}
		return came
	}
	in.Answered = cmp.Or(in.Answered, workflow.Now(ctx))
	for checks := 0; ctx.Err() == nil; checks++ {
		for until := workflow.Now(ctx).Add(gatherTime); receive(quietTime) && workflow.Now(ctx).Before(until); {
		}
		var checked watcher.Checked
		err := call(ctx, wire.ActivityCheckAlerts, "Look for late and recovered dates", in, &checked)
		if checked.Off || err != nil && workflow.Now(ctx).Sub(in.Answered) > forgetAfter {
			return nil
		}
		if err == nil {
			in.State, in.Failures, in.Answered = checked.State, nil, workflow.Now(ctx)
			err = postOutbox(ctx, &in.State)
		}
		pause := longCheck
		if len(in.Failures)+len(in.State.Outbox) > 0 || !in.State.Blind.IsZero() {
			pause = shortCheck
		}
		// A date may be mended by a command that has a server of its own, which sends no signal.
		for _, incident := range in.State.Incidents {
			pause = min(pause, shortCheck+workflow.Now(ctx).Sub(incident.At)/10)
		}
		if !checked.NextDue.IsZero() {
			pause = min(pause, checked.NextDue.Sub(workflow.Now(ctx)))
		}
		workflow.SetCurrentDetails(ctx, incidentsMarkdown(in.State, err))
		receive(pause)

		if checks >= checksPerRun || workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			for receive(0) {
			}
			return workflow.NewContinueAsNewError(ctx, watcher.Workflow, in)
		}
	}
	return ctx.Err()
}

// postOutbox posts in order, and stops at the first message that the webhook does not take.
func postOutbox(ctx workflow.Context, state *alert.State) error {
	for ; len(state.Outbox) > 0; state.Outbox = state.Outbox[1:] {
		message := state.Outbox[0]
		if err := call(ctx, wire.ActivityPostAlert, "Post "+string(message.Body.Event), message, nil); err != nil {
			return err
		}
	}
	return nil
}

func incidentsMarkdown(state alert.State, err error) string {
	message := fmt.Sprintf("**Open incidents: %d.** Messages to post: %d.", len(state.Incidents), len(state.Outbox))
	if err != nil {
		_, why := explain(err)
		message += " It will try again after:\n\n" + verbatim(why)
	}
	for _, in := range state.Incidents {
		message += "\n\n" + verbatim(string(in.Event)+" on "+strings.Join(in.Open[:min(len(in.Open), 10)], ", ")+": "+in.Reason)
	}
	return message
}

// reportFailure tells the watcher of a run that has failed with cause. Its own failure changes nothing.
func reportFailure(ctx workflow.Context, run wire.FailedRun, cause error) (reported wire.Reported) {
	run.Kind, run.Message = explain(cause)
	run.Now, run.Unknown = began(ctx), isUnknownPipeline(cause) && strings.Contains(run.Message, strconv.Quote(run.Pipeline))
	_ = call(ctx, wire.ActivityReportFailure, "Report the failure", run, &reported)
	return reported
}
