package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

// backfillTogether does what a backfill of the first four days does, and returns their outcomes.
func (p *fixture) backfillTogether() string {
	p.Helper()
	span := wire.Span{First: d1, Last: "2024-03-04"}
	outcomes := make([]string, 4)
	var clashed []string
	for i := range outcomes {
		date := fmt.Sprint("2024-03-0", i+1)
		report, err := p.attempt(guarded(date, wire.Guards{}))
		if outcomes[i] = string(report.Outcome); err != nil {
			p.wantError(err, fault.Data, wire.KeysHeld, "idem backfill "+p.path("test.yaml")+" --from "+span.First+" --to "+span.Last)
			clashed = append(clashed, date)
		}
	}
	members, err := p.job.RunTogether(p.Context(), guarded("", wire.Guards{}), span, clashed)
	p.must(err)
	for _, m := range members {
		if outcomes[m.Date.Start.Day()-1] = string(m.Report.Outcome); m.Err != nil {
			outcomes[m.Date.Start.Day()-1] = "failed"
		}
	}
	return strings.Join(outcomes, " ")
}

func TestRowsWithAKeyChangeDates(t *testing.T) {
	move := func(id, day int) string {
		return fmt.Sprintf("UPDATE stage SET day = '2024-03-0%d' WHERE id = %d;", day, id)
	}
	for name, c := range map[string]struct{ change, outcomes, ids string }{
		"earlier":                  {move(3, 1), "published published unchanged unchanged", "1|1 2|1 3|1 4|2 5|3 6|4"},
		"later":                    {move(1, 3), "published unchanged published unchanged", "1|3 2|1 3|2 4|2 5|3 6|4"},
		"a swap":                   {move(1, 2) + move(3, 1), "published published unchanged unchanged", "1|2 2|1 3|1 4|2 5|3 6|4"},
		"a ring":                   {move(1, 2) + move(3, 3) + move(5, 1), "published published published unchanged", "1|2 2|1 3|3 4|2 5|1 6|4"},
		"an only row, earlier":     {move(5, 1), "published unchanged published unchanged", "1|1 2|1 3|2 4|2 5|1 6|4"},
		"an only row, later":       {move(5, 4), "unchanged unchanged published published", "1|1 2|1 3|2 4|2 5|4 6|4"},
		"only rows that swap":      {move(5, 4) + move(6, 3), "unchanged unchanged published published", "1|1 2|1 3|2 4|2 5|4 6|3"},
		"all rows, to two dates":   {move(3, 1) + move(4, 4), "published published unchanged published", "1|1 2|1 3|1 4|4 5|3 6|4"},
		"one moved and one purged": {move(3, 1) + "DELETE FROM stage WHERE id = 4", "failed skipped unchanged unchanged", "1|1 2|1 3|2 4|2 5|3 6|4"},
		"a key twice beside a swap": {move(5, 4) + move(6, 3) + "INSERT INTO stage VALUES (3, '2024-03-01')",
			"failed unchanged published published", "1|1 2|1 3|2 4|2 5|4 6|3"},
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				key := "integer PRIMARY KEY"
				if strings.Contains(name, "later") {
					if key = "bigint UNIQUE"; db.Postgres {
						key += " DEFERRABLE INITIALLY DEFERRED"
					}
				}
				db.Do(`CREATE TABLE stage (id bigint, day date); CREATE TABLE final (id ` + key + `, day date); INSERT INTO stage VALUES
					(1, '2024-03-01'), (2, '2024-03-01'), (3, '2024-03-02'), (4, '2024-03-02'), (5, '2024-03-03'), (6, '2024-03-04')`)
				p := newProject(t, between(tableAt(db.Address, "stage"), tableAt(db.Address, "final")))
				p.backfillTogether()
				db.Do(c.change)
				statuses, err := p.job.Status(t.Context(), p.date(d1), p.date("2024-03-04"), sink.Glance)
				p.must(err)
				r := p.job.Advise(statuses).Repairs[0]
				for i, outcome := range strings.Fields(c.outcomes) {
					if outcome == "published" && (i+1 < r.First.Start.Day() || i+1 > r.Last.Start.Day()) {
						t.Errorf("the repair, from %s to %s, leaves out day %d", r.First, r.Last, i+1)
					}
				}
				if got := p.backfillTogether(); got != c.outcomes {
					t.Errorf("the dates ended %s, want %s", got, c.outcomes)
				}
				db.Want("SELECT id, substr(CAST(day AS text), 10) FROM final", strings.Fields(c.ids)...)
				for i, outcome := range strings.Fields(c.outcomes) {
					want := map[string]State{"published": OK, "unchanged": OK, "failed": Failed, "skipped": InputGone}[outcome]
					retired := p.is(fmt.Sprint("2024-03-0", i+1), want).Entry.Retired
					if outcome == "published" && (len(retired) != 1 || retired[0].Damaged) {
						t.Errorf("day %d has the retired versions %+v", i+1, retired)
					}
				}
				if left := db.Tables("idem_staging"); len(left) > 0 {
					t.Errorf("staging is left: %q", left)
				}
			})
		})
	}
}

func TestAKeyTwiceInOneDateIsNoMove(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(stageAndFinal + ", (1, '2024-03-01'); CREATE UNIQUE INDEX ids ON final (id)")
		p := newProject(t, between(tableAt(db.Address, "stage"), tableAt(db.Address, "final")))
		_, err := p.attempt(request(d1))
		if p.wantError(err, fault.Data, "refuses the new rows"); strings.Contains(err.Error(), "backfill") {
			t.Errorf("the error is %v", err)
		}
	})
}
