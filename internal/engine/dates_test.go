package engine

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/wire"
)

func TestDaysOfDaylightSavingHaveTheirOwnHours(t *testing.T) {
	p := newProject(t, "timezone: America/New_York\n"+byDay)
	text := "day"
	for _, start := range []time.Time{time.Date(2024, 3, 8, 0, 0, 0, 0, time.UTC), time.Date(2024, 11, 1, 0, 0, 0, 0, time.UTC)} {
		for hour := range 120 {
			text += "\n" + start.Add(time.Duration(hour)*time.Hour).Format(time.RFC3339)
		}
	}
	p.write("in.csv", text)
	for date, want := range map[string]int64{
		"2024-03-09": 24, "2024-03-10": 23, "2024-03-11": 24, "2024-11-02": 24, "2024-11-03": 25, "2024-11-04": 24,
	} {
		if got := p.publish(date).RowsWritten; got != want {
			t.Errorf("%s has %d rows, want %d", date, got, want)
		}
	}
}

func TestTheRepeatedHourIsTwoDates(t *testing.T) {
	p := newProject(t, "period: hour\ntimezone: America/New_York\n"+byDay)
	p.write("in.csv", "id,day | 1,2024-11-03T05:30:00Z | 2,2024-11-03T06:30:00Z")
	for date, id := range map[string]string{"2024-11-03T01": "1,", "2024-11-03T01-0500": "2,"} {
		if p.publish(date).RowsWritten != 1 || !strings.HasPrefix(p.rows(date), id) {
			t.Errorf("%s holds %s", date, p.rows(date))
		}
	}
}

func TestMidnightBelongsToTheNewDay(t *testing.T) {
	p := newProject(t, byDay)
	p.write("in.csv", "id,day | 1,"+d1+" 23:59:59.999999 | 2,"+d2+" 00:00:00")
	for _, date := range []string{d1, d2} {
		if report := p.publish(date); report.RowsWritten != 1 || report.Counts != (ledger.Counts{Read: 2, Outside: 1}) {
			t.Errorf("%s reports %+v", date, report)
		}
	}
}

func TestADateWithoutRowsWarnsOfNothing(t *testing.T) {
	p := newProject(t, byDay)
	p.write("in.csv", "id,day | 1,"+d1)
	if report := p.publish(d2); report.RowsWritten != 0 || len(report.Warnings) > 0 {
		t.Errorf("the report is %+v", report)
	}
}

func TestRowsWithoutADateAreCountedAndReported(t *testing.T) {
	p := newProject(t, byDay)
	p.write("in.csv", "id,day | 1,"+d1+" | 2, | 3,soon | 4,"+d2+" | 5,"+d2)
	report := p.publish(d1)
	if report.Counts != (ledger.Counts{Read: 5, Rejected: 2, Outside: 2}) || !strings.Contains(strings.Join(report.Warnings, " "), "line 3") {
		t.Errorf("the report is %+v", report)
	}
	if text := p.rejects(d1); !strings.Contains(text, "3,soon") {
		t.Errorf("the quarantine holds %s", text)
	}
	if warnings := p.expect(request(d1), wire.Unchanged).Warnings; len(warnings) == 0 {
		t.Error("an unchanged run keeps quiet about them")
	}
	p.write("in.csv", "id,day | 1,soon")
	p.fails(d1, fault.Data, "day")
}

func TestLateRowsMakeOnlyTheirOwnDateStale(t *testing.T) {
	for file, versions := range map[string][2]string{
		"in.csv": {"id,day | 1," + d1 + " | 2," + d2, "id,day | 3," + d2 + " | 1," + d1 + " | 2," + d2},
		"in.jsonl": {
			`{"id":1,"day":"` + d1 + `"} | {"id":2,"day":"` + d2 + `"}`,
			`{"day":"` + d2 + `","id":3} | {"id":1,"day":"` + d1 + `"} | {"id":2,"day":"` + d2 + `"}`,
		},
	} {
		t.Run(file, func(t *testing.T) {
			p := newProject(t, strings.Replace(byDay, "in.csv", file, 1))
			p.write(file, versions[0])
			p.publish(d1)
			p.publish(d2)
			p.write(file, versions[1])
			p.is(d1, OK)
			p.is(d2, InputChanged, "2 rows, not 1")
			p.expect(request(d1), wire.Unchanged)
		})
	}
}

func TestOneDatesBadValueFailsNoOther(t *testing.T) {
	p := newProject(t, "source: {path: in.csv, date_column: day, columns: {n: int}}\nsink: {path: 'out/{run_id}'}")
	p.write("in.csv", "n,day | 1,"+d1+" | oops,"+d2)
	p.publish(d1)
	p.fails(d2, fault.Data, "in.csv", "line 3", "oops")
}

func TestLateReadsTheFollowingPaths(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', date_column: day, late: 2, ready: 'in/{date}.done'}\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d1+".csv", "id,day | 1,"+d1)
	p.fails(d1, fault.NotArrived, "marker")
	p.write("in/"+d1+".done", "")
	p.publish(d1)
	p.write("in/"+d2+".csv", "id,day | 2,"+d2)
	p.is(d1, OK)
	p.write("in/2024-03-03.csv", "id,day | 3,"+d1)
	p.write("in/2024-03-04.csv", "id,day | 4,"+d1)
	p.publish(d1)
	p.holds(d1, "1,"+d1+" | 3,"+d1)
}

func TestAPipelineGoesStaleWhereItsUpstreamChanged(t *testing.T) {
	const upstream = "source: {path: in.csv, date_column: day}\nsink: {path: 'out/{run_id}', partition_by: [k]}"
	up := newProject(t, upstream)
	up.write("in.csv", "id,day,k | 1,"+d1+",a/b | 2,"+d1+",c | 3,"+d2+",c")
	down := &fixture{T: t, dir: t.TempDir()}
	down.define("source: {path: '" + up.path("out/{run_id}") + "'}\nsink: {path: 'out/{run_id}'}")
	for _, date := range []string{d1, d2, "2024-03-03"} {
		up.publish(date)
		down.publish(date)
	}
	down.holds(d1, "1,"+d1+",a/b | 2,"+d1+",c")
	up.define(upstream + "\ntransform: [{filter: id <> 1}]")
	up.publish(d1)
	up.publish(d2)
	down.is(d1, InputChanged)
	down.is(d2, OK)
}

func TestTheParkingSampleByIssueDate(t *testing.T) {
	p := newProject(t, "source: {path: '"+testenv.Shared(t, "data", "pv_2018_sample.csv")+"', date_column: Issue Date}\nsink: {path: 'out/{run_id}'}")
	first, last := p.date("2019-05-26"), p.date("2019-10-28")
	p.must(p.job.PrepareBackfill(t.Context(), first, last, wire.Guards{}))
	var dates, empty, rows int64
	for date := range period.Range(first, last) {
		written := p.expect(guarded(date.String(), wire.Guards{}), wire.Published).RowsWritten
		if dates, rows = dates+1, rows+written; written == 0 {
			empty++
		}
		p.expect(guarded(date.String(), wire.Guards{}), wire.Unchanged)
	}
	if dates != 156 || empty != 25 || rows != 1000 {
		t.Errorf("%d dates, %d of them empty, hold %d rows", dates, empty, rows)
	}
	_, err := os.Stat(p.path("out/20191028/_SUCCESS"))
	p.must(err)
}
