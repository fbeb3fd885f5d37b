package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/workflows"
)

// dryFlow is the dry run of a backfill whose dates depend on each other.
func (a *app) dryFlow(ctx context.Context, w *workspace, in workflows.BackfillInput, f dryRunFlags) error {
	flow, err := w.Plan(ctx, wire.BackfillRequest{
		Named: wire.Named{Pipeline: in.Pipeline}, From: in.From, To: in.To, Date: in.Date, Now: time.Now(), Force: in.Force,
		Guards: guardsOf(in), Reach: wire.Reach{Upstream: in.Upstream, Downstream: in.Downstream},
	})
	if err != nil {
		return err
	}
	page, statuses, err := w.Page(ctx, wire.FlowRequest{Flow: flow, Next: make([]int, len(flow.Parts)), Limit: -1})
	if err != nil {
		return err
	}
	parts := make([]plannedBackfill, len(flow.Parts))
	for i, part := range flow.Parts {
		parts[i] = plannedBackfill{Pipeline: part.Pipeline, DryRun: true, Dates: []plannedRun{}}
	}
	running := map[[2]int]bool{}
	for i, d := range page.Dates {
		job, err := w.Job(flow.Parts[d.Part].Pipeline)
		if err != nil {
			return err
		}
		s, verdict, flags := statuses[i], engine.Verdict{Outcome: d.Outcome, Reason: d.Reason, Guarded: d.Guarded}, f
		if d.Outcome == "" && s.State == engine.OK && !d.Force && (d.Guards == nil || d.Guards.Rerun != wire.RerunAll) {
			verdict.Outcome = wire.Unchanged
		}
		// What its input will be is not known yet, so it can be neither built nor said to fail.
		if !d.Final && slices.ContainsFunc(d.Needs, func(need wire.Need) bool { return anyRunning(running, need) }) {
			if verdict.Outcome != "" || s.State == engine.Waiting {
				verdict = engine.Verdict{Reason: "if the dates that it reads change"}
			}
			s.InputErr, flags.diff = nil, false
		}
		plan, err := a.planDate(ctx, job, s, verdict, d.Guards, flags)
		if err != nil {
			return err
		}
		running[[2]int{d.Part, d.Number}] = plan.WouldRun && plan.err == nil
		parts[d.Part].Dates = append(parts[d.Part].Dates, plan)
	}

	failing := 0
	for _, part := range parts {
		failing += a.summarizePlan(part, flow.Guards)
	}
	if a.json && (w.several || in.Upstream || in.Downstream) {
		printProject(a, parts)
	} else if a.json {
		a.printJSON(parts[0])
	}
	if failing > 0 {
		return errors.New(count(failing, "date") + " would fail")
	}
	return nil
}

func anyRunning(running map[[2]int]bool, need wire.Need) bool {
	for n := need.From; n < need.To; n++ {
		if running[[2]int{need.Part, n}] {
			return true
		}
	}
	return false
}
