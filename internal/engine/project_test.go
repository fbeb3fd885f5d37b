package engine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

// reader returns a pipeline in a folder of its own that can read p's, which is named test.
func (p *fixture) reader(definition string) *fixture {
	r := &fixture{T: p.T, dir: p.TempDir()}
	r.define("name: reader\nsink: {path: 'out/{run_id}'}\n" + definition)
	r.job.Upstream = func(string) (*Job, error) { return p.job, nil }
	return r
}

func (r *fixture) withUpstream() Project {
	up, _ := r.job.Upstream("test")
	jobs := map[string]*Job{"test": up, "reader": r.job}
	return Project{project.New([]*pipeline.Pipeline{up.pipeline, r.job.pipeline}), func(name string) (*Job, error) { return jobs[name], nil }}
}

// surveyed checks a reader's state with all that is upstream of it.
func (r *fixture) surveyed(date string, want State, mentions ...string) {
	r.Helper()
	all := r.withUpstream()
	statuses, err := all.Assess(r.Context()).Status("reader", period.Span{First: r.date(date), Last: r.date(date)}, sink.Glance)
	r.must(err)
	for _, mention := range append(mentions, "") {
		if s := statuses[0]; s.State != want || !strings.Contains(s.Reason, mention) {
			r.Fatalf("%s is %s (%s), want %s mentioning %q", date, s.State, s.Reason, want, mention)
		}
	}
}

func TestAReaderFollowsItsUpstreamOnEverySink(t *testing.T) {
	eachSink(t, func(p *fixture, define func(string)) {
		define(", retain: 3")
		p.at(3)
		r := p.reader("source: {pipeline: test, window: -1..0}\ntransform: [{sql: 'SELECT sum(id)::INT, typeof(max(id)) FROM input'}]")
		p.write("in/"+d1+".csv", "id | 1")
		p.publish(d1)
		r.surveyed(d2, Waiting, "test "+d2, "there is no input")
		r.fails(d2, fault.NotArrived, "test "+d2)
		p.write("in/"+d2+".csv", "id | 10")
		p.publish(d2)
		r.publish(d2)
		r.holds(d2, "11,BIGINT")

		p.expect(backfilled(d1, true), wire.Published)
		r.surveyed(d2, OK)
		p.write("in/"+d1+".csv", "id | 2")
		r.surveyed(d2, UpstreamStale, "test "+d1+" is input-changed")
		p.publish(d1)
		r.surveyed(d2, InputChanged, "test "+d1)
		p.rollBack(d1)
		r.surveyed(d2, OK)

		p.at(5)
		p.gc(time.Hour, false)
		r.surveyed(d2, OK)
		r.expect(request(d2), wire.Unchanged)
		p.write("in/"+d2+".csv", "id | 20")
		p.publish(d2)
		r.surveyed(d2, InputGone, "has expired")
		r.fails(d2, fault.NotArrived, "has expired")
		r.holds(d2, "11,BIGINT")
	})
}

func TestAReaderNeverPublishesAMixOfVersions(t *testing.T) {
	eachSink(t, func(p *fixture, define func(string)) {
		define("")
		r := p.reader("source: {pipeline: test}\ntransform: [{sql: 'SELECT count(*), min(id), max(id) FROM input'}]")
		version := func(n int) string { return fmt.Sprintf("%d,%[1]d,%[1]d", n) }
		deliver := func(n int) { p.write("in/"+d1+".csv", "id"+strings.Repeat(fmt.Sprint(" | ", n), n)) }
		deliver(1)
		p.publish(d1)
		// The upstream's commit stops after each of its steps in turn, while the reader runs.
		for step, stopped := 1, true; stopped; step++ {
			deliver(step + 1)
			staged := p.stage(request(d1))
			p.must(p.job.Clear(p.Context(), staged))
			steps := 0
			_, _ = p.job.Write(sink.Inject(p.Context(), func(string) error {
				if steps++; steps >= step {
					return errors.New("the storage is away")
				}
				return nil
			}), staged.Ref)
			stopped = steps >= step
			if _, err := r.attempt(backfilled(d1, true)); err != nil {
				r.wantError(err, fault.Moved)
			} else if got := r.rows(d1); got != version(step) && got != version(step+1) {
				p.Fatalf("after step %d the reader has %s", step, got)
			} else if p.job.sink.Guarantee().KeepsCopy {
				r.is(d1, OK)
			}
			_, err := p.attempt(request(d1))
			p.must(err)
		}
	})
}

func TestAReaderPublishesNoEmptyDateForOneBeforeTheUpstreamsStart(t *testing.T) {
	p := newProject(t, perDate+"\nstart: "+d2)
	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	r := p.reader("source: {pipeline: test}")
	r.fails(d1, fault.Settings, "make that start earlier")
	p.define(perDate + "\nstart: " + d1)
	r.publish(d1)
	r.holds(d1, "1")
}

func TestAReaderRefusesADamagedUpstream(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv'}\nsink: {path: 'out/{run_id}', partition_by: [k]}")
	r := p.reader("source: {pipeline: test}")
	p.write("in/"+d1+".csv", "id,k | 1,1.10 | 2,x")
	p.publish(d1)
	r.publish(d1)
	r.holds(d1, "1,1.10 | 2,x")
	p.must(os.RemoveAll(p.path("out/20240301/k=x")))
	r.surveyed(d1, UpstreamStale, "damaged")
	_, err := r.attempt(backfilled(d1, true))
	r.wantError(err, fault.Data, "test "+d1+" is damaged")
}

func TestADateColumnCutsTheUpstreamToTheWindow(t *testing.T) {
	p := newProject(t, perDate)
	r := p.reader("timezone: America/New_York\nsource: {pipeline: test, date_column: at}")
	p.write("in/"+d1+".csv", "id,at | 1,2024-03-01 04:59:59 | 2,2024-03-01 05:00:00")
	p.write("in/"+d2+".csv", "id,at | 3,2024-03-02 04:59:59 | 4,2024-03-02 05:00:00")
	p.publish(d1)
	p.publish(d2)
	if report := r.publish(d1); report.RowsWritten != 2 || report.Counts.Outside != 2 || !strings.HasPrefix(r.rows(d1), "2,") {
		t.Errorf("the report is %+v, and the rows are %s", report, r.rows(d1))
	}
	p.write("in/"+d2+".csv", "id,at | 5,2024-03-02 06:00:00 | 3,2024-03-02 04:59:59")
	p.publish(d2)
	r.surveyed(d1, OK)
	p.write("in/"+d2+".csv", "id,at | 6,2024-03-02 04:59:59")
	p.publish(d2)
	r.surveyed(d1, InputChanged)
}

func TestAnEmptyUpstreamDateStillHasItsColumns(t *testing.T) {
	eachSink(t, func(p *fixture, define func(string)) {
		define("")
		r := p.reader("source: {pipeline: test}\ntransform: [{sql: 'SELECT count(*), typeof(max(id)) FROM input'}]")
		p.write("in/"+d1+".csv", "id")
		p.publish(d1)
		r.publish(d1)
		r.holds(d1, "0,BIGINT")
	})
}

// planned returns the dates that a flow over a reader and its upstream would run.
func (r *fixture) planned(in wire.BackfillRequest) (dates string) {
	r.Helper()
	all := r.withUpstream()
	in.Now = r.job.Now()
	flow, err := all.Plan(r.Context(), in)
	r.must(err)
	page, _, err := all.Page(r.Context(), wire.FlowRequest{Flow: flow, Next: make([]int, len(flow.Parts)), Limit: -1})
	r.must(err)
	for _, d := range page.Dates {
		if d.Outcome == "" {
			dates += fmt.Sprintf("%s %s, ", flow.Parts[d.Part].Pipeline, d.Date)
		}
	}
	return strings.TrimSuffix(dates, ", ")
}

func TestWhichDatesAFlowRuns(t *testing.T) {
	p := newProject(t, perDate)
	r := p.reader("source: {pipeline: test, window: -2..-2}\nschedule: {follow: true}")
	p.at(4)
	r.at(4)
	for day := 1; day <= 4; day++ {
		p.write("in/"+march(day)+".csv", "id | 1")
	}
	p.publish(d1)
	want := func(what, want string, in wire.BackfillRequest) {
		t.Helper()
		if got := r.planned(in); got != want {
			t.Errorf("%s runs %q, want %q", what, got, want)
		}
	}
	one, both, everywhere := wire.Named{Pipeline: "test"}, wire.Named{Pipeline: "test,reader"}, wire.Reach{Upstream: true, Downstream: true}
	want("a firing", "reader 2024-03-03",
		wire.BackfillRequest{Named: one, From: march(3), To: march(3), Reach: wire.Reach{Downstream: true, ReadersOnly: true, Follow: true}})
	want("a repair that reaches into today", "test 2024-03-02, test 2024-03-03, reader 2024-03-03",
		wire.BackfillRequest{Named: both, From: march(3), To: march(4), Reach: everywhere, Guards: wire.Guards{Rerun: wire.RerunRepairable}})
}

func TestAReaderOfAMissedSnapshotIsSkipped(t *testing.T) {
	p := newProject(t, "source: {path: in.csv, snapshot: true}\nsink: {path: 'out/{run_id}'}")
	r := p.reader("source: {pipeline: test}")
	p.at(9)
	r.surveyed(d1, Missing, "not taken in its time")
	r.expect(backfilled(d1, false), wire.Skipped)
}

func TestTypesThatDifferInAWindowNeverBecomeText(t *testing.T) {
	const upstream = "source: {path: 'in/{date}.csv', columns: {v: %q}}\nsink: {path: 'out/{run_id}'}"
	const reading = "source: {pipeline: test, window: -1..0%s}\ntransform: [{sql: 'SELECT max(v) FROM input'}]"
	p := newProject(t, fmt.Sprintf(upstream, "decimal(10,2)"))
	p.write("in/"+d1+".csv", "v | 9.50")
	p.write("in/"+d2+".csv", "v | 10.25")
	p.publish(d1)
	p.define(fmt.Sprintf(upstream, "float"))
	p.publish(d2)
	p.reader(fmt.Sprintf(reading, "")).fails(d2, fault.Data, "decimal(10,2) on "+d1, "source.columns")
	r := p.reader(fmt.Sprintf(reading, ", columns: {v: float}"))
	r.publish(d2)
	r.holds(d2, "10.25")
}

func TestAFlowFollowsAQueryThatReadsItsSink(t *testing.T) {
	db := sqltest.SQLite(t)
	db.Do("CREATE TABLE pay (day date, n integer); CREATE TABLE bal (day date, n integer)")
	db.Do("INSERT INTO pay VALUES ('2024-03-01', 1), ('2024-03-02', 2)")
	query := "SELECT n + coalesce((SELECT max(n) FROM bal WHERE day < $run_date), 0) AS n FROM pay WHERE day = $run_date"
	p := newProject(t, between(fmt.Sprintf("{database: %q, query: %q}", db.Address, query), tableAt(db.Address, "bal")))
	r := p.reader("source: {pipeline: test}")
	p.publish(d1)
	p.publish(d2)
	r.publish(d2)
	db.Do("UPDATE pay SET n = 5 WHERE day = '2024-03-01'")
	for _, in := range []wire.BackfillRequest{
		{Named: wire.Named{Pipeline: "test"}, Date: d1, Reach: wire.Reach{Downstream: true}},
		{Named: wire.Named{Pipeline: "reader"}, Date: d2, Reach: wire.Reach{Upstream: true}},
	} {
		if got := r.planned(in); !strings.Contains(got, "test "+d1) || !strings.Contains(got, "test "+d2) {
			t.Errorf("%+v runs %q", in, got)
		}
	}
}
