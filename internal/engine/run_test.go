package engine

import (
	"os"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
)

func TestRerunLeavesOnlyItsOwnRows(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv'}\nsink: {path: 'out/{run_id}', partition_by: [k]}")
	p.write("in/"+d1+".csv", "id,k | 1,a | 2,b | 3,c")
	p.write("in/"+d2+".csv", "id,k | 9,a")
	p.publish(d1)
	p.publish(d2)
	if report := p.expect(request(d1), wire.Unchanged); report.RowsWritten != 3 || report.Counts.Read != 3 {
		t.Errorf("an unchanged run reports %+v", report)
	}
	p.write("in/"+d1+".csv", "id,k | 2,b")
	p.publish(d1)
	p.holds(d1, "2,b")
	p.write("in/"+d1+".csv", "id,k")
	p.publish(d1)
	p.holds(d1, "")
	p.holds(d2, "9,a")
}

func TestALookupsWarningsAreTheRuns(t *testing.T) {
	p := newProject(t, perDate+"\nlookups: {names: {path: names.csv}}\ntransform: [{sql: SELECT name FROM input JOIN names USING (id)}]")
	p.write("in/"+d1+".csv", "id | 1")
	p.write("names.csv", "id,name | 1,Ren\xe9e")
	if warnings := strings.Join(p.publish(d1).Warnings, " "); !strings.Contains(warnings, "lookups.names: ") || !strings.Contains(warnings, "1252") {
		t.Errorf("the warnings are %q", warnings)
	}
	p.holds(d1, "Renée")
}

var numericSteps = []string{"filter: n > 1", "sql: SELECT * FROM input WHERE n > 1"}

func TestHeaderOnlyInputPassesSQLOnNumbers(t *testing.T) {
	for _, step := range numericSteps {
		t.Run(step, func(t *testing.T) {
			p := newProject(t, perDate+"\ntransform: [{"+step+"}]")
			p.write("in/"+d1+".csv", "n | 1 | 2")
			p.publish(d1)
			p.write("in/"+d1+".csv", "n")
			p.publish(d1)
			p.holds(d1, "")
		})
	}
}

func TestSQLSeesTypesThatOnlyLateRowsShow(t *testing.T) {
	for _, step := range numericSteps {
		t.Run(step, func(t *testing.T) {
			p := newProject(t, perDate+"\ntransform: [{"+step+"}]")
			p.write("in/"+d1+".csv", numbered("id,n", "%d,", 400_000)+" | 0,2")
			p.publish(d1)
			p.holds(d1, "0,2")
		})
	}
}

func TestFailedRunsLeaveThePublishedVersion(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', columns: {n: int}}\nchecks: [{unique: [id]}]\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d1+".csv", "id,n | 1,5")
	p.publish(d1)

	p.write("in/"+d1+".csv", "id,n | 1,5 | 2,oops")
	p.fails(d1, fault.Data, d1+".csv", "line 3", `"n"`, "oops")
	p.is(d1, Failed, "oops")
	p.write("in/"+d1+".csv", "id,n | 1,5 | 1,31337")
	p.fails(d1, fault.Data, "unique")
	if failure, _ := p.job.LastFailure(t.Context(), p.date(d1)); strings.Contains(failure.Cause, "31337") || failure.Sample == "" {
		t.Errorf("offending rows belong in the sample alone: %+v", failure)
	}
	p.must(os.Remove(p.path("in/" + d1 + ".csv")))
	p.fails(d1, fault.NotArrived, "in/"+d1+".csv")

	p.holds(d1, "1,5")
	if n := p.stored(d1); n != 0 {
		t.Errorf("failed runs left %d stagings", n)
	}
}

func TestMissingInputLeavesNothingBehind(t *testing.T) {
	p := newProject(t, "source: {path: 'in/*.csv'}\nsink: {path: 'out/{run_id}'}")
	p.fails(d1, fault.NotArrived, "no file matches")
	if entries, _ := os.ReadDir(p.dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestInputMayNotOverlapTheOutput(t *testing.T) {
	for name, path := range map[string]string{
		"in the date's folder":     "out/{run_id}/in.csv",
		"in another date's folder": "out/20240229/in.csv",
		"through a link":           "link/in.csv",
		"glob over the output":     "**/*",
		"folder above the output":  ".",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "source: {path: '"+path+"'}\nsink: {path: 'out/{run_id}'}")
			p.write("out/20240301/in.csv", "id | 1")
			p.write("out/20240229/in.csv", "id | 1")
			p.must(os.Symlink("out/20240301", p.path("link")))
			p.fails(d1, fault.Settings, "own output")
			_, err := os.Stat(p.path("out/20240301/in.csv"))
			p.must(err)
		})
	}
	t.Run("beside the dates", func(t *testing.T) {
		p := newProject(t, "source: {path: 'data/*.csv'}\nsink: {path: 'data/{run_id}'}")
		p.write("data/in.csv", "id | 1")
		p.publish(d1)
		p.expect(request(d1), wire.Unchanged)
	})
}

func TestRetriedReadKeepsItsFenceAndOutcome(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	req := request(d1)
	first, err := p.job.Read(t.Context(), req)
	p.must(err)
	p.expect(request(d1), wire.Unchanged)
	again, err := p.job.Read(t.Context(), req)
	if err != nil || again.Fence != first.Fence || again.Report.Outcome != wire.Unchanged {
		t.Errorf("the retry gives %+v, %v after %+v", again, err, first)
	}
}

func TestUnchangedShutsOutAnOlderRun(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	p.write("in/"+d1+".csv", "id | 2")
	older := p.stage(request(d1))
	p.write("in/"+d1+".csv", "id | 1")
	p.expect(request(d1), wire.Unchanged)
	_, err := p.commit(older)
	p.wantError(err, fault.Superseded)
	p.holds(d1, "1")
	if n := p.stored(d1); n != 0 {
		t.Errorf("%d stagings are left", n)
	}
}

func TestAFailedRunShutsOutNobody(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id,n | 1,2")
	older := p.stage(request(d1))
	p.write("in/"+d1+".csv", "id,n | 1,2 | 3,4 | 5,6,7")
	p.fails(d1, fault.Data, "line 4")
	_, err := p.commit(older)
	p.must(err)
	p.holds(d1, "1,2")
}

func TestInputThatMovesUnderItsPinSendsTheRunBack(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1")
	req := request(d1)
	pinned, err := p.job.Read(t.Context(), req)
	p.must(err)
	p.write("in/"+d1+".csv", "id | 2")
	_, err = p.job.Transform(t.Context(), pinned, nil)
	p.wantError(err, fault.Moved)
	p.expect(req, wire.Published)
	p.holds(d1, "2")
}

func TestQuarantineIsReplacedWithTheOutput(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', columns: {n: int}, bad_rows: {max: 2}}\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d1+".csv", "id,n | 1,5 | 2,oops | 3")
	if report := p.publish(d1); report.Counts.Read != 3 || report.Counts.Rejected != 2 || report.RowsWritten != 1 {
		t.Errorf("the report is %+v", report)
	}
	if text := p.rejects(d1); !strings.Contains(text, `"line":3,"text":"2,oops"`) || strings.Count(text, "\n") != 2 {
		t.Errorf("the quarantine holds %s", text)
	}
	p.write("in/"+d1+".csv", "id,n | 1,5")
	p.publish(d1)
	if _, err := p.job.Rejects(t.Context(), p.date(d1)); err == nil {
		t.Error("the old quarantine is still there")
	}
}

func TestLookupsArePinnedLikeTheSource(t *testing.T) {
	p := newProject(t, perDate+"\nlookups: {names: {path: names.csv}}\ntransform: [{sql: 'SELECT id, name FROM input JOIN names USING (id)'}]")
	p.write("in/"+d1+".csv", "id | 1")
	p.write("names.csv", "id,name | 1,one")
	p.publish(d1)
	p.write("names.csv", "id,name | 1,uno")
	p.is(d1, InputChanged, "lookups.names")
	p.publish(d1)
	p.holds(d1, "1,uno")
}
