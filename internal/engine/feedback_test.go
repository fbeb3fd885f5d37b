package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

const stageAndFinal = `CREATE TABLE stage (id bigint, day date); CREATE TABLE final (id bigint, day date, noise text);
	INSERT INTO stage VALUES (1, '2024-03-01'), (2, '2024-03-01'), (2, '2024-03-02'), (3, '2024-03-02')`

func TestAnInputMustNotDependOnTheRowsThatItReplaces(t *testing.T) {
	const (
		lacking = "FROM stage WHERE id NOT IN (SELECT id FROM final)"
		own     = "INSERT INTO final VALUES (1, '2024-03-01', ''), (7, '2024-03-01', '');"
	)
	for name, c := range map[string]struct{ before, source, rest string }{
		"what the sink lacks":          {source: "query: 'SELECT * " + lacking + "'"},
		"with a random column":         {source: "query: 'SELECT *, CAST(random() AS text) AS noise " + lacking + "'"},
		"a sum beside a random column": {source: "query: 'SELECT (SELECT count(*) FROM final) AS id, min(day) AS day, CAST(random() AS text) AS noise FROM stage'"},
		"a part of its rows":           {before: own, source: "query: 'SELECT * FROM final WHERE id > 1'"},
		"its rows, changed":            {before: own, source: "query: 'SELECT id + 1 AS id, day FROM final'"},
		"a view":                       {before: own + "CREATE VIEW kept AS SELECT * FROM final", source: "table: kept", rest: "transform: [{filter: id > 1}]"},
		"a lookup": {source: "table: stage",
			rest: "lookups: {seen: {database: DB, query: SELECT id FROM final}}\ntransform: [{sql: FROM input ANTI JOIN seen USING (id)}]"},
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				db.Do(stageAndFinal + ";" + c.before)
				before := db.Rows("SELECT * FROM final")
				definition := between("{database: DB, date_column: day, "+c.source+"}", tableAt(db.Address, "final")) + "\n" + c.rest
				p := newProject(t, strings.ReplaceAll(definition, "database: DB", fmt.Sprintf("database: %q", db.Address)))
				p.fails(d1, fault.Settings, "depends on the rows that this run would replace", `"day" < $run_date`)
				db.Want("SELECT * FROM final", before...)
				if left := db.Tables("idem_staging"); len(left) > 0 {
					t.Errorf("staging is left: %q", left)
				}
			})
		})
	}
}

func TestAQueryMayReadOtherDatesOfItsSink(t *testing.T) {
	for _, noise := range []string{"'none'", "random()"} {
		t.Run(noise, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				db.Do(stageAndFinal)
				p := newProject(t, between(queryAt(db.Address, "SELECT *, CAST("+noise+` AS text) AS noise FROM stage
					WHERE day = $run_date AND id NOT IN (SELECT id FROM final WHERE day < $run_date)`), tableAt(db.Address, "final")))
				p.publish(d2)
				p.publish(d1)
				p.is(d2, InputChanged)
				p.publish(d2)
				db.Want("SELECT id, CAST(day AS text) FROM final", "1|2024-03-01", "2|2024-03-01", "3|2024-03-02")
				if noise != "random()" {
					p.expect(request(d1), wire.Unchanged)
					p.expect(request(d2), wire.Unchanged)
				}
				p.rollBack(d2)
				db.Want("SELECT id FROM final WHERE day = '2024-03-02'", "2", "3")
			})
		})
	}
}

func TestAPartitionOfTheSinkIsNoInput(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do(`CREATE TABLE final (id bigint, day date) PARTITION BY RANGE (day);
		CREATE TABLE march PARTITION OF final FOR VALUES FROM ('2024-03-01') TO ('2024-04-01');
		INSERT INTO final VALUES (1, '2024-03-01'), (2, '2024-03-01')`)
	p := newProject(t, between(tableAt(db.Address, "march"), tableAt(db.Address, "final"))+"\ntransform: [{filter: id > 1}]")
	p.fails(d1, fault.Settings, "depends on the rows")
	db.Want("SELECT id FROM final", "1", "2")
}
