package workflows

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/internal/wire"
)

// A firing that meets a passing fault tries again for healTime, with pauses that double from firstPause to longestPause.
const healTime, firstPause, longestPause = 24 * time.Hour, 10 * time.Second, 5 * time.Minute

// firing is the work of one run of Scheduled.
type firing struct {
	pipeline string
	tick     wire.Tick
	// deadline ends the wait for input.
	deadline time.Time
	// heals is false in firings that an earlier release began.
	heals bool

	// retrying is the passing fault that the last round met. It is empty in the first.
	retrying string
	// followFrom is the first date whose followers earlier firings left undone.
	followFrom string
	warnings   []string
	result     ScheduledResult
}

// step is a part of a firing.
type step struct {
	run func(workflow.Context) error
	// needsEarlier says that it has to run again whenever an earlier step has.
	needsEarlier bool
	// endsRound says that the steps after it would most likely meet a fault that it meets twice.
	endsRound bool
	tried     bool
	err       error
}

// run runs the steps, and then again those that met a passing fault. Between the rounds it is only a timer in Temporal.
func (f *firing) run(ctx workflow.Context) error {
	own, catchUp, lookback, owed := &step{run: f.runOwn, endsRound: true}, &step{run: f.runCatchUp}, &step{run: f.runLookback}, &step{run: f.runOwed}
	earlier, expire := &step{run: f.runEarlier}, &step{run: f.expire}
	// Each firing looks at its followers after its own dates are published, so the last of several that overlap finds them whole.
	followers := &step{run: f.runFollowers, needsEarlier: true}
	dates := []*step{own, catchUp, lookback, owed}
	// The dates of a pipeline that reads itself run in order, also if their firings do not.
	if f.tick.InOrder {
		slices.Reverse(dates)
		own.needsEarlier, catchUp.needsEarlier, lookback.needsEarlier = true, true, true
	}
	steps := slices.Concat([]*step{earlier}, dates, []*step{followers, expire})

	until := workflow.Now(ctx).Add(healTime)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		cause := runRound(ctx, steps)
		if !f.heals || cause == nil || ctx.Err() != nil || workflow.Now(ctx).After(until) {
			break
		}
		_, message := explain(cause)
		if message != f.retrying {
			f.retrying = message
			_ = workflow.UpsertMemo(ctx, map[string]any{wire.MemoRetrying: text.Shorten(message, 500)}) // it fails only for what cannot be encoded
		}
		workflow.SetCurrentDetails(ctx, "**Trying again** in "+pause.String()+", and until "+until.UTC().Format(time.RFC3339)+", after:\n\n"+verbatim(message))
		if workflow.NewTimerWithOptions(ctx, pause, workflow.TimerOptions{Summary: "Wait for the fault to pass"}).Get(ctx, nil) != nil {
			break
		}
	}
	f.result.Warnings = append(f.result.Warnings, f.warnings...)
	return cmp.Or(own.err, catchUp.err, earlier.err, lookback.err, owed.err, followers.err, expire.err)
}

// runRound runs the steps that are due, and returns the first passing fault that is left.
func runRound(ctx workflow.Context, steps []*step) (cause error) {
	for i, s := range steps {
		if s.tried && !mayPass(s.err) {
			continue
		}
		again := s.err != nil
		s.tried, s.err = true, s.run(ctx)
		for _, later := range steps[i+1:] {
			later.tried = later.tried && !later.needsEarlier
		}
		if mayPass(s.err) {
			if cause = cmp.Or(cause, s.err); again && s.endsRound {
				break
			}
		}
	}
	return cause
}

// mayPass reports whether an error, or that of any date of a backfill, may go away by itself.
// What a person has stopped stays so, and a date that kills its workers is not given more of them.
func mayPass(err error) bool {
	passes := func(g Group) bool {
		switch g.Kind {
		case KindPassing:
			return !slices.ContainsFunc([]string{timedOut, hasPanicked, wasTerminated, wasCancelled}, func(start string) bool { return strings.HasPrefix(g.Message, start) })
		case KindSettings:
			return strings.HasPrefix(g.Message, wire.UnknownPipeline)
		default:
			return g.Kind == KindPending || g.Kind == KindMoved || g.Kind == KindOtherDefinition
		}
	}
	return slices.ContainsFunc(failuresIn(err), passes)
}

// failuresIn returns the causes behind an error: those of a backfill's dates, or else its own.
func failuresIn(err error) []Group {
	if err == nil {
		return nil
	}
	var report Report
	kind, message := explain(err)
	if kind == wire.ErrorDatesFailed && detailsOf(err, &report) {
		return report.Failures
	}
	return []Group{{Kind: ErrorKind(kind), Message: message}}
}

func (f *firing) runOwn(ctx workflow.Context) error {
	// Nobody has looked at this date either. An earlier firing may have published
	// it from input that has gone since, and one that is late or tries again may meet another job's data.
	date := f.tick.Date
	guarded := RunDateInput{Pipeline: f.pipeline, Date: date, Rerun: RerunStale, TakeOver: !f.tick.Late && f.retrying == "", Backfill: f.result.Backfill}
	var result Result
	err := untilArrived(ctx, f.deadline, func() error {
		workflow.SetCurrentDetails(ctx, "Running "+date)
		return dateChild(RunDate, "Run", f.pipeline, date, f.tick.Indexed).run(ctx, &result, guarded)
	})
	switch {
	case err != nil:
		f.result.Result = failedResult(f.pipeline, date, err)
	case result.Outcome != Unchanged || f.result.Outcome != Published: // an earlier round may have published it
		f.result.Result = result
	}
	if f.heals && notArrived(err) {
		reportFailure(ctx, wire.FailedRun{Pipeline: f.pipeline, Date: date, Backfill: f.result.Backfill, Final: true}, err)
	}
	return err
}

func (f *firing) runCatchUp(ctx workflow.Context) error {
	return untilArrived(ctx, f.deadline, func() (err error) {
		f.result.CatchUp, err = f.runSpan(ctx, "catch-up", f.tick.CatchUp, false)
		return err
	})
}

func (f *firing) runLookback(ctx workflow.Context) (err error) {
	if f.tick.Lookback.Count > 0 {
		f.result.Lookback, err = f.runSpan(ctx, "lookback", f.tick.Lookback, true)
	}
	return err
}

// runEarlier stands for catch-up and lookback in a pipeline that reads itself.
func (f *firing) runEarlier(ctx workflow.Context) (err error) {
	if span := f.tick.Earlier; span.Count > 0 {
		f.result.Lookback, err = childBackfill(ctx, f.pipeline+"/lookback/"+span.First+".."+span.Last, "The dates of "+f.pipeline+" before "+f.tick.Date,
			BackfillInput{Pipeline: f.pipeline, From: span.First, To: span.Last, Rerun: RerunRepairable}, fanOut{Report: Report{Backfill: f.result.Backfill}})
	}
	return err
}

// runOwed takes up the dates whose own firing failed or was missed. One that fails for a lasting cause does not fail this firing too.
func (f *firing) runOwed(ctx workflow.Context) error {
	if !f.heals {
		return nil
	}
	request := wire.OwedRequest{Pipeline: f.pipeline, Tick: f.tick}
	request.Schedule, _ = workflow.GetTypedSearchAttributes(ctx).GetKeyword(scheduleKey)
	var owed wire.Owed
	if err := call(ctx, wire.ActivityFindOwed, "Find what earlier firings left undone", request, &owed); err != nil {
		return err
	}
	f.followFrom = cmp.Or(f.followFrom, owed.Followers)
	report, err := f.runSpan(ctx, "owed", owed.Span, true)
	f.result.Owed = cmp.Or(report, f.result.Owed)
	if kindOf(err) == wire.ErrorDatesFailed && !mayPass(err) {
		f.warnings = append(f.warnings, "of the dates that earlier firings left, "+report.failures())
		return nil
	}
	return err
}

func (f *firing) runFollowers(ctx workflow.Context) (err error) {
	if tick := f.tick; tick.Followed {
		first := cmp.Or(f.followFrom, tick.Earlier.First, tick.Lookback.First, tick.CatchUp.First, tick.Date)
		f.result.Followers, err = childBackfill(ctx, f.pipeline+"/followers/"+first+".."+tick.Date, "The pipelines that follow "+f.pipeline,
			BackfillInput{Pipeline: f.pipeline, From: first, To: tick.Date, Downstream: true},
			fanOut{Report: Report{Backfill: f.result.Backfill}, ReadersOnly: true, Follow: true})
	}
	return err
}

func (f *firing) expire(ctx workflow.Context) error {
	if !f.tick.Expires {
		return nil
	}
	var expiry wire.Expiry
	err := call(ctx, wire.ActivityExpire, "Remove the dates beyond retain", wire.Named{Pipeline: f.pipeline}, &expiry)
	f.result.Expired, f.warnings = expiry.Removed, append(f.warnings, expiry.Warnings...)
	return err
}

// runSpan runs dates that nobody has looked at, under a backfill's guards. Unlike a backfill it
// does not stop at an unmanaged date, but skips it. With lookback it skips absent input too.
func (f *firing) runSpan(ctx workflow.Context, purpose string, span wire.Span, lookback bool) (*Report, error) {
	if span.Count == 0 {
		return nil, nil
	}
	c := child{
		kind: Backfill, id: f.pipeline + "/" + purpose + "/" + span.First + ".." + span.Last,
		summary: "The " + purpose + " dates of " + f.pipeline + " from " + span.First + " to " + span.Last,
	}
	workflow.SetCurrentDetails(ctx, c.summary)
	report := Report{Pipeline: f.pipeline, Backfill: f.result.Backfill, From: span.First, To: span.Last, Total: span.Count, Parallel: DefaultParallel}
	err := c.run(ctx, &report, BackfillInput{Pipeline: f.pipeline, From: span.First, To: span.Last}, fanOut{Report: report, Span: span, Lookback: lookback})
	detailsOf(err, &report)
	return &report, err
}

// untilArrived repeats try while its input has not arrived. The pauses grow so
// that it tries little more than a hundred times, however far off the deadline is.
func untilArrived(ctx workflow.Context, deadline time.Time, try func() error) error {
	longest := max(deadline.Sub(workflow.Now(ctx))/100, 5*time.Second)
	for pause := time.Second; ; pause = min(2*pause, longest) {
		err := try()
		left := deadline.Sub(workflow.Now(ctx))
		if left <= 0 || !notArrived(err) {
			return err
		}
		_, message := explain(err)
		workflow.SetCurrentDetails(ctx, "Waiting for input until "+deadline.UTC().Format(time.RFC3339)+"\n\n"+verbatim(message))
		timer := workflow.NewTimerWithOptions(ctx, min(pause, left), workflow.TimerOptions{Summary: "Wait for the input"})
		if err := timer.Get(ctx, nil); err != nil {
			return err
		}
	}
}

func notArrived(err error) bool {
	return slices.ContainsFunc(failuresIn(err), func(g Group) bool { return g.Kind == KindNotArrived })
}
