package engine

import (
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

func TestNoDateIsOKAfterAStaleOneThatItReads(t *testing.T) {
	const d3, d4, d5 = "2024-03-03", "2024-03-04", "2024-03-05"
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(`CREATE TABLE stage (n bigint, day date); CREATE TABLE final (total bigint, day date);
			INSERT INTO stage VALUES (1, '2024-03-01'), (2, '2024-03-02'), (4, '2024-03-04'), (5, '2024-03-05')`)
		p := newProject(t, between(queryAt(db.Address, "SELECT n + coalesce((SELECT total FROM final WHERE day < $run_date ORDER BY day DESC LIMIT 1), 0) "+
			"AS total, day FROM stage WHERE day = $run_date"), tableAt(db.Address, "final")))
		for _, date := range []string{d1, d2, d4, d5} {
			p.publish(date)
		}
		p.is(d5, OK) // the day that was left out has no rows
		repairFrom := func(date string) {
			t.Helper()
			statuses, err := p.job.Status(t.Context(), p.date(date), p.date(d5), sink.Glance)
			p.must(err)
			r := p.job.Advise(statuses).Repairs[0]
			for date := range period.Range(r.First, r.Last) {
				_, err := p.attempt(guarded(date.String(), wire.Guards{Rerun: r.Rerun}))
				p.must(err)
			}
			p.is(d5, OK)
		}

		db.Do("INSERT INTO stage VALUES (3, '2024-03-03')")
		p.is(d2, OK)
		p.is(d5, InputChanged, d3+" is missing")
		repairFrom(d1)
		db.Do("UPDATE stage SET n = 12 WHERE n = 2")
		p.is(d1, OK)
		p.is(d3, InputChanged, d2+" is input-changed")
		p.is(d5, InputChanged, d2)
		repairFrom(d4)
		db.Want("SELECT total FROM final", "1", "13", "16", "20", "25")

		// A date whose input is gone stays as it is, and so do those after it.
		db.Do("DELETE FROM stage WHERE n = 1")
		p.is(d1, InputGone)
		p.is(d5, OK)
	})
}

func TestRowsThatEarlierDatesTookAreNoLostInput(t *testing.T) {
	const unseen = "SELECT * FROM stage s WHERE NOT EXISTS (SELECT 1 FROM SINK WHERE final.id = s.id AND final.day < s.day)"
	for name, source := range map[string]string{
		"a query":         "query: '" + unseen + "; -- done'",
		"with its schema": "query: 'WITH found AS (" + strings.Replace(unseen, "SINK", `SCHEMA."final"`, 1) + ") SELECT * FROM found'",
		"a view of views": "table: SCHEMA.outer_view",
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				schema := "main"
				if db.Postgres {
					schema = db.Rows("SELECT current_schema()")[0]
				}
				named := strings.NewReplacer("SINK", "FINAL", "SCHEMA", schema).Replace
				db.Do(named(stageAndFinal + "; DELETE FROM stage WHERE id = 3; CREATE VIEW Unseen (a, b) AS " + unseen +
					"; CREATE VIEW outer_view AS SELECT a AS id, b AS day FROM unseen"))
				p := newProject(t, between(`{database: "`+db.Address+`", date_column: day, `+named(source)+"}", tableAt(db.Address, "final")))
				p.publish(d2)
				p.publish(d1)
				p.is(d2, InputChanged)
				db.Do("UPDATE stage SET day = '2024-03-09' WHERE day = '2024-03-02'")
				p.is(d2, InputGone)
				db.Do("UPDATE stage SET day = '2024-03-02' WHERE day = '2024-03-09'")
				p.expect(guarded(d2, wire.Guards{}), wire.Published)
				db.Want("SELECT id, CAST(day AS text) FROM final", "1|"+d1, "2|"+d1)
			})
		})
	}
}
