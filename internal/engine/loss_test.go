package engine

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// ids returns a file with the rows from first to last.
func ids(first, last int) string {
	text := "id,day"
	for id := first; id <= last; id++ {
		text += fmt.Sprintf(" | %d,%s", id, d1)
	}
	return text
}

func TestFilesThatGoAreALossOnlyIfTheirRowsGo(t *testing.T) {
	type files = map[string]string
	many := func(n int, more files) files {
		for i := range n {
			more[fmt.Sprintf("a%02d", i)] = ids(1000+i, 1000+i)
		}
		return more
	}
	for name, c := range map[string]struct {
		before, after files
		want          State
	}{
		"a small late file":        {files{"part": ids(1, 100)}, files{"late": ids(101, 103)}, InputGone},
		"a large late file":        {files{"part": ids(1, 100)}, files{"late": ids(101, 400)}, InputGone},
		"one of two, and late":     {files{"a": ids(1, 20), "b": ids(21, 100)}, files{"b": ids(21, 100), "late": ids(101, 200)}, InputGone},
		"beyond the named files":   {many(25, files{"x": ids(1, 100)}), many(25, files{"y": ids(101, 103)}), InputGone},
		"split":                    {files{"part": ids(1, 100)}, files{"a": ids(1, 50), "b": ids(51, 100)}, InputChanged},
		"merged":                   {files{"a": ids(1, 50), "b": ids(51, 100)}, files{"all": ids(1, 100)}, InputChanged},
		"sent again, corrected":    {files{"v1": ids(1, 100)}, files{"v2": ids(2, 101)}, InputChanged},
		"corrected in place":       {files{"a": ids(1, 100), "b": ids(101, 102)}, files{"a": ids(1, 3), "b": ids(101, 102)}, InputChanged},
		"renamed, and a late file": {files{"a": ids(1, 100)}, files{"b": ids(1, 100), "late": ids(101, 102)}, InputChanged},
	} {
		for _, keys := range []string{"", ", date_column: day"} {
			t.Run(name+keys, func(t *testing.T) {
				p := newProject(t, between("{path: 'in/{date}/'"+keys+"}", "{path: 'out/{run_id}'}"))
				deliver := func(all files) {
					p.must(os.RemoveAll(p.path("in")))
					for name, rows := range all {
						p.write("in/"+d1+"/"+name+".csv", rows)
					}
				}
				deliver(c.before)
				p.publish(d1)
				deliver(c.after)
				if keys != "" && (name == "split" || name == "merged") {
					p.expect(backfilled(d1, true), wire.Published) // the date's own rows may count as the same
					return
				}
				p.is(d1, c.want)
				p.expect(backfilled(d1, false), map[State]wire.Outcome{InputGone: wire.Skipped, InputChanged: wire.Published}[c.want])
			})
		}
	}
}

func TestTheRepairPassesOverWhatItMustNotTouch(t *testing.T) {
	p := newProject(t, perDate)
	for day := 1; day <= 7; day++ {
		if day != 2 && day != 3 {
			p.write("in/"+march(day)+".csv", "id | 1")
			p.publish(march(day))
			p.write("in/"+march(day)+".csv", "id | 2")
		}
	}
	p.write("in/"+march(3)+".csv", "id | 2")
	p.write("out/20240303/theirs.txt", "precious")
	p.must(os.Remove(p.path("in/" + march(4) + ".csv")))
	for _, day := range []int{5, 6} {
		p.publish(march(day))
		p.rollBack(march(day))
	}
	states := func() (all []Status, names string) {
		all, err := p.job.Status(t.Context(), p.date(d1), p.date(march(7)), sink.Glance)
		p.must(err)
		for _, s := range all {
			names += " " + string(s.State)
		}
		return all, names
	}
	before, _ := states()
	advice := p.job.Advise(before)
	for _, r := range advice.Repairs {
		guards := wire.Guards{Rerun: r.Rerun}
		p.must(p.job.PrepareBackfill(t.Context(), r.First, r.Last, guards))
		for date := range period.Range(r.First, r.Last) {
			req := guarded(date.String(), guards)
			req.Force = r.Force
			_, err := p.attempt(req)
			p.must(err)
		}
	}
	after, names := states()
	if len(advice.Repairs) != 2 || len(advice.Notes) != 3 || names != " ok missing unmanaged input-gone ok ok ok" || len(p.job.Advise(after).Repairs) > 0 {
		t.Errorf("following %+v leaves%s", advice, names)
	}
	p.holds(march(4), "1")
}

func TestARowThatMovedIsToldFromAPurge(t *testing.T) {
	p := newProject(t, byDay)
	days := func(days ...int) {
		rows := "id,day"
		for i, day := range days {
			rows += fmt.Sprintf(" | %d,%s", 4-len(days)+i, march(day))
		}
		p.write("in.csv", rows)
	}
	days(1, 2, 3, 4)
	for day := 1; day <= 4; day++ {
		p.publish(march(day))
	}
	notes := func() []Note {
		statuses, err := p.job.Status(t.Context(), p.date(d1), p.date(march(4)), sink.Glance)
		p.must(err)
		return p.job.Advise(statuses).Notes
	}
	days(3, 4)
	if got := notes(); len(got) != 1 || slices.ContainsFunc(got, func(n Note) bool { return n.Run != nil }) {
		t.Errorf("after a purge: %+v", got)
	}
	if advice := p.job.Advise([]Status{p.is(d2, InputGone)}); advice.Notes[0].Run != nil {
		t.Errorf("for one of the purged dates: %+v", advice)
	}
	days(1, 4, 3, 4)
	got := notes()
	if len(got) != 1 || got[0].Run == nil || !strings.Contains(got[0].Text, "count in both") {
		t.Fatalf("after a move: %+v", got)
	}
	p.publish(got[0].Run.String())
	p.is(d2, OK)
	p.holds(d2, "")
}

func TestOnlyANewMarkerVouchesForFewerFiles(t *testing.T) {
	p := newProject(t, between("{path: 'in/{date}/'}", "{path: 'out/{run_id}'}"))
	marker := "in/" + d1 + "/_SUCCESS"
	p.write("in/"+d1+"/part.csv", ids(1, 100))
	p.write(marker, "")
	p.publish(d1)
	p.must(os.Remove(p.path("in/" + d1 + "/part.csv")))
	p.write("in/"+d1+"/late.csv", ids(101, 103))
	p.is(d1, InputGone)
	p.must(os.Chtimes(p.path(marker), time.Time{}, time.Now().Add(time.Hour)))
	p.is(d1, InputChanged)
}
