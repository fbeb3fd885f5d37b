package worker_test

import (
	"fmt"
	"testing"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/internal/embedded"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/workflows"
)

const d8 = "2024-03-08"

// tableSite has a pipeline from a query to the table final. The table days has the numbers and dates of March 1 to 8.
func tableSite(s *site, db *sqltest.DB, tables, query, extra string) *site {
	db.Do("CREATE TABLE days (n bigint, day date)")
	for n := 1; n <= 8; n++ {
		db.Do(fmt.Sprintf("INSERT INTO days VALUES (%d, '2024-03-0%[1]d')", n))
	}
	db.Do(tables)
	s.write(s.name+".yaml", fmt.Sprintf("source: {database: %[1]q, query: %q}\nsink: {database: %[1]q, table: final, date_column: day}\n%[3]s",
		db.Address, query, extra))
	return s
}

// balances has a running total, which is right only if each date runs after the one before.
func balances(s *site, db *sqltest.DB, extra string) *site {
	return tableSite(s, db, "CREATE TABLE final (total bigint, day date)", "SELECT n + coalesce((SELECT total FROM final "+
		"WHERE day < $run_date ORDER BY day DESC LIMIT 1), 0) AS total, day FROM days WHERE day = $run_date", extra)
}

var totals = []string{"1", "3", "6", "10", "15", "21", "28", "36"}

func TestAPipelineThatReadsItsSinkIsBackfilledInOrder(t *testing.T) {
	db := sqltest.SQLite(t)
	server, err := embedded.Start(t.Context(), embedded.Options{Minimal: true}) // as a command has it
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() })
	s := balances(newSiteAt(t, server.Address()), db, "")
	p := s.serve()
	for i, in := range []workflows.BackfillInput{{Parallel: 4}, {Reverse: true}, {}} {
		db.Do("DELETE FROM final")
		in.From, in.To = d1, d4
		results := s.finish(s.backfill(p, in))
		db.Want("SELECT total FROM final", totals[:4]...)
		equal(t, "dates at a time", results.Parallel, 1)
		if i < 2 {
			mentions(t, results.Warnings, "reads its own sink")
		} else {
			equal(t, "warnings", len(results.Warnings), 0)
		}
	}
}

func TestQueuedRunsOfAPipelineThatReadsItsSinkGoInOrder(t *testing.T) {
	for name, queue := range map[string]func(*site) []client.WorkflowRun{
		"firings": func(s *site) []client.WorkflowRun {
			s.setSchedule()
			s.must(s.starter.PauseSchedule(s.ctx, s.name))
			return s.fire("2024-03-02T00:00:00Z", "2024-03-09T12:00:00Z", 8)
		},
		"runs under any ID, and a backfill": func(s *site) (runs []client.WorkflowRun) {
			for n := 8; n > 3; n-- {
				runs = append(runs, s.execute(fmt.Sprint(s.name, "-", n), workflows.RunDate, workflows.RunDateInput{Pipeline: s.name, Date: fmt.Sprint("2024030", n)}))
			}
			return append(runs, s.execute(s.name+"-early", workflows.Backfill, workflows.BackfillInput{Pipeline: s.name, From: d1, To: d3}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				s := balances(newSite(t), db, "start: 2024-03-01\nschedule: {cron: '0 2 * * *', lookback: 1}")
				runs := queue(s)
				s.eventually("the listing", func() bool {
					counted, err := s.client.CountWorkflow(s.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "TaskQueue = '" + s.name + "'"})
					s.must(err)
					return counted.GetCount() == int64(len(runs))
				})
				s.startWorker()
				for _, run := range runs {
					s.must(run.Get(s.ctx, nil))
				}
				db.Want("SELECT total FROM final", totals...)
				equal(t, "tables of replaced versions", len(db.Tables("idem_retired")), 0)
			})
		})
	}
}

func TestOneFiringMendsARunningBalance(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		s := balances(newSite(t), db, "start: 2024-03-01\nschedule: {cron: '0 2 * * *', lookback: stale}")
		s.finish(s.backfill(s.serve(), workflows.BackfillInput{From: d1, To: "2024-03-07"}))
		db.Do("UPDATE days SET n = n + 100 WHERE n < 4")
		s.setSchedule()
		s.must(s.starter.PauseSchedule(s.ctx, s.name))
		result := s.resultOf(s.fire("2024-03-09T00:00:00Z", "2024-03-09T12:00:00Z", 1)[0])
		equal(t, "dates", fmt.Sprint(result.Lookback.Published, " and ", result.Date), "7 and "+d8)
		db.Want("SELECT total FROM final", "101", "203", "306", "310", "315", "321", "328", "336")
	})
}

func TestOneBackfillMovesRowsThatHaveAKey(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		s := tableSite(newSite(t), db, "CREATE TABLE final (n bigint PRIMARY KEY, day date)", "SELECT * FROM days WHERE day = $run_date", "")
		p, all := s.serve(), workflows.BackfillInput{From: d1, To: d4, FailFast: true, Parallel: 1}
		s.finish(s.backfill(p, all))
		db.Do("UPDATE days SET day = CASE n WHEN 1 THEN $1 WHEN 2 THEN $2 WHEN 4 THEN $3 ELSE day END", d2, d1, d3)
		_, err := p.Run(s.ctx, workflows.RunDateInput{Date: d1}, nil)
		mentions(t, err, "published in "+d2, "idem backfill "+s.file()+" --from "+d1+" --to "+d4)

		results := s.finish(s.backfill(p, all))
		db.Want("SELECT n, CAST(day AS text) FROM final", "1|"+d2, "2|"+d1, "3|"+d3, "4|"+d3)
		equal(t, "outcomes", outcomes(results.Dates), "published published published published")
		equal(t, "done, published, skipped, warnings", fmt.Sprint(results.Done, results.Published, results.Skipped, results.Warnings), "4 4 0 []")

		db.Do("INSERT INTO days VALUES (3, '2024-03-01')")
		results, err = s.backfill(p, all).Wait(s.ctx, nil)
		mentions(t, err, "1 of 4 dates failed", "has a key twice")
		equal(t, "outcomes with a key twice", outcomes(results.Dates), "failed unchanged unchanged unchanged")
		db.Want("SELECT count(*) FROM final", "4")
	})
}
