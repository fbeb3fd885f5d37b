package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

// readers adds pipelines to the site's: NAME-count counts its rows, and NAME-total adds the counts up.
func (s *site) readers(extra string) {
	s.write(s.name+"-count.yaml", fmt.Sprintf(`start: %s
source: {pipeline: %s}
transform: [{sql: "SELECT count(*) AS n FROM input"}]
sink: {path: 'count/{date}'}
%s`, d1, s.name, extra))
	s.write(s.name+"-total.yaml", fmt.Sprintf(`start: %s
source: {pipeline: %s-count}
lookups:
  before: {pipeline: %[2]s-total, window: -1..-1, columns: {id: int}}
transform: [{sql: "SELECT unnest(range(n + (SELECT count(*) FROM before))) AS id FROM input"}]
sink: {path: 'total/{date}'}
%s`, d1, s.name, extra))
}

// parts gives the outcomes of each pipeline's dates, and the rows of the last pipeline's.
func parts(r starter.Results) string {
	var all []string
	for _, part := range r.Pipelines {
		var own []workflows.Result
		for _, d := range r.Dates {
			if d.Pipeline == part.Pipeline {
				own = append(own, d)
			}
		}
		all = append(all, outcomes(own))
	}
	return strings.Join(all, " | ")
}

func (s *site) totals(dates ...string) (rows string) {
	s.Helper()
	total, err := s.starter.Find(s.ctx, s.name+"-total")
	s.must(err)
	for _, date := range dates {
		result := s.run(total, date)
		equal(s, date+" of the totals", result.Outcome, workflows.Unchanged)
		rows += fmt.Sprint(result.RowsWritten, " ")
	}
	return strings.TrimSpace(rows)
}

func (s *site) children(b *starter.Backfill) (n int) {
	for _, e := range s.history(b.WorkflowID, "") {
		if ofType(enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED)(e) {
			n++
		}
	}
	return n
}

func TestDatesFlowAndAFailureHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	s := newSite(t, "start: "+d1)
	s.readers("")
	s.input(2, d1, d2, d3)
	s.startWorker()
	all, in := s.starter.Several(s.name, s.name+"-count", s.name+"-total"), workflows.BackfillInput{To: d3}
	slow, later := s.shut("step "+d2), s.shut("Write "+s.name+"-count/"+d3)
	b := s.backfill(all, in)
	s.reach(slow, later)
	later.open <- nil
	slow.open <- errors.New("bad rows")
	s.write("in/"+d2+".csv", "id\nx\n")
	results, err := b.Wait(s.ctx, nil)
	equal(t, "failed", errors.Is(err, starter.ErrFailed), true)
	equal(t, "outcomes", parts(results), "published failed published | published skipped published | published skipped skipped")
	mentions(t, results.Dates, "held back, because "+s.name+" "+d2+" failed")
	s.keep("Backfill-project", b.WorkflowID, "")

	s.input(2, d2)
	equal(t, "going on", parts(s.finish(s.backfill(all, in))), "unchanged published unchanged | unchanged published unchanged | unchanged published published")
	equal(t, "totals", s.totals(d1, d2, d3), "2 4 6")

	// Other rows of the same number change no count, so the totals are not even started.
	s.write("in/"+d1+".csv", "id\n7\n8\n")
	b = s.backfill(all, in)
	equal(t, "same counts", parts(s.finish(b)), "published unchanged unchanged | published unchanged unchanged | unchanged unchanged unchanged")
	equal(t, "children", s.children(b), 2)
}

func TestAProjectIsPausedCancelledAndRolledBackAsOne(t *testing.T) {
	s := newSite(t, "start: "+d1)
	s.readers("")
	s.input(1, d1, d2)
	p, in := s.serve(), workflows.BackfillInput{To: d2, Downstream: true}
	first := s.shut("step " + d1)
	b := s.backfill(p, in)
	s.reach(first)
	s.must(b.Pause(s.ctx))
	first.open <- nil
	s.eventually("the first pipeline", func() bool { return s.progress(b).Pipelines[0].Done == 2 && len(s.progress(b).Running) == 0 })
	equal(t, "totals while paused", s.progress(b).Pipelines[2].Done, 0)
	s.must(b.Cancel(s.ctx))
	_, err := b.Wait(s.ctx, nil)
	equal(t, "cancelled", errors.Is(err, context.Canceled), true)

	s.finish(s.backfill(p, in))
	s.input(5, d1)
	bad := s.finish(s.backfill(p, workflows.BackfillInput{From: d1, To: d1, Downstream: true}))
	equal(t, "beyond the range", parts(bad), "published | published | published published")
	equal(t, "totals", s.totals(d1, d2), "5 6")
	undone, err := p.Rollback(s.ctx, workflows.RollbackInput{Backfill: bad.Backfill}, nil)
	s.must(err)
	equal(t, "restored", parts(undone), "published | published | published published")
	equal(t, "restored rows", undone.Pipelines[2].RowsWritten, 3)
}

func TestRunDateTakesUpstreamAndDownstreamUnderItsDatesID(t *testing.T) {
	s := newSite(t, "start: "+d1)
	s.readers("")
	s.input(1, d1, d2)
	s.startWorker(func(o *worker.Options) { o.Paths = []string{s.dir + "/" + s.name + "-total.yaml"} })
	run := func(name string, in workflows.RunDateInput) (result workflows.Result, err error) {
		in.Pipeline = name
		err = s.execute(name+"/"+in.Date, workflows.RunDate, in).Get(s.ctx, &result)
		return result, err
	}
	_, err := run(s.name+"-total", workflows.RunDateInput{Date: d2})
	mentions(t, err, "NotArrived", "waiting for "+s.name+"-count "+d2)
	result, err := run(s.name+"-total", workflows.RunDateInput{Date: d2, Upstream: true})
	s.must(err)
	equal(t, "rows and pipelines", [2]int{int(result.RowsWritten), len(result.Pipelines)}, [2]int{2, 3})

	s.input(3, d1)
	_, err = run(s.name, workflows.RunDateInput{Date: d1, Downstream: true})
	s.must(err)
	equal(t, "totals", s.totals(d1, d2), "3 4")
	s.must(s.execute(s.name, workflows.Rollback, workflows.RollbackInput{Pipeline: s.name, Date: d1, Downstream: true}).Get(s.ctx, nil))
	equal(t, "after a rollback", s.totals(d1, d2), "1 2")
	s.keep("Rollback-project", s.name, "")
}

func TestFollowersLoseNoDateToFiringsThatOverlap(t *testing.T) {
	s := scheduledSite(t, "start: "+d1, "schedule: {cron: '0 2 * * *', lookback: 0}")
	s.readers("schedule: {follow: true}")
	s.input(1, d1, d2, d3, d4)
	slow := s.shut("step " + d1)
	firings := s.fire("2024-03-02T00:00:00Z", "2024-03-05T12:00:00Z", 4)
	s.reach(slow)
	followed := 0
	for _, firing := range firings[1:] { // one may take up the followers of another
		followed += s.resultOf(firing).Followers.Published
	}
	equal(t, "followers of the later firings", followed, 3)
	slow.open <- nil
	s.resultOf(firings[0])
	equal(t, "totals", s.totals(d1, d2, d3, d4), "1 2 3 4")
}

func TestFiringsOfAPipelineThatReadsItselfGoInOrder(t *testing.T) {
	s := newSite(t)
	s.write(s.name+".yaml", fmt.Sprintf(`start: %s
source: {path: 'in/{date}.csv'}
lookups: {before: {pipeline: %s, window: -1..-1, columns: {id: int}}}
transform: [{sql: "SELECT id FROM input UNION ALL SELECT id FROM before"}]
sink: {path: 'out/{date}'}
schedule: {cron: '0 2 * * *'}`, d1, s.name))
	s.setSchedule()
	s.must(s.starter.PauseSchedule(s.ctx, s.name))
	s.input(1, d1, d2, d3, d4)
	firings := s.fire("2024-03-02T00:00:00Z", "2024-03-05T12:00:00Z", 4)
	s.startWorker()
	for i, firing := range firings {
		equal(t, "rows", s.resultOf(firing).RowsWritten, int64(i+1))
	}
}
