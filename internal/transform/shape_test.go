package transform_test

import (
	"testing"

	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/pipeline"
)

func shapeOf(t *testing.T, steps ...pipeline.Step) transform.Shape {
	t.Helper()
	plan, err := transform.Compile(steps, nil)
	if err != nil {
		t.Fatal(err)
	}
	shape, err := plan.Shape(t.Context(), []string{"rev"})
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

func TestWhichQueriesGiveNoRowsFromNone(t *testing.T) {
	for query, want := range map[string]bool{
		"SELECT a + 1 AS b, upper(c), nullif(d, 0), list_sum(e), list_transform(e, x -> x) FROM input": true,
		"FROM input QUALIFY sum(a) OVER (PARTITION BY b) > 1":                                          true,
		"SELECT a, (SELECT max(b) FROM rev) FROM input":                                                true,
		"SELECT a, count(*) FROM input GROUP BY a HAVING count(*) > 1":                                 true,
		"SELECT upper(a), count(*) FROM input GROUP BY ALL":                                            true,
		"WITH x AS (FROM input), y AS (FROM x) FROM (FROM y) LEFT JOIN rev USING (a)":                  true,
		"FROM rev JOIN input USING (a)":                                                                true,
		"FROM input, unnest(a)":                                                                        true,
		"FROM input UNION ALL FROM input":                                                              true,
		"FROM input EXCEPT FROM rev":                                                                   true,
		"UNPIVOT input ON a, b":                                                                        true,
		"PIVOT input ON a USING sum(b) GROUP BY c":                                                     true,

		"SELECT count(*) FROM input":                              false,
		"SELECT coalesce(round(sum(a), 2), 0) FROM input":         false,
		"SELECT geomean(a) FROM input":                            false,
		"SELECT a.max() FROM input":                               false,
		"SELECT string_agg(a, ',' ORDER BY b) FROM input":         false,
		"SELECT sum(count(*)) OVER () FROM input":                 false,
		"SELECT 1 FROM input HAVING true":                         false,
		"SELECT $run_date, count(*) FROM input GROUP BY ALL":      false,
		"SELECT a, sum(b) FROM input GROUP BY ROLLUP (a)":         false,
		"SELECT sum(b) FROM input GROUP BY ()":                    false,
		"FROM (SELECT count(*) FROM input)":                       false,
		"SELECT (SELECT count(*) FROM input)":                     false,
		"FROM rev LEFT JOIN input USING (a)":                      false,
		"FROM input FULL JOIN rev USING (a)":                      false,
		"FROM rev ANTI JOIN input USING (a)":                      false,
		"FROM input POSITIONAL JOIN rev":                          false,
		"FROM input UNION ALL FROM input UNION ALL FROM rev":      false,
		"WITH input AS (FROM rev) FROM input":                     false,
		"SUMMARIZE input":                                         false,
		"PIVOT (SELECT a, b FROM input) ON a IN (1) USING sum(b)": false,
	} {
		if got := shapeOf(t, pipeline.Step{Filter: "z"}, pipeline.Step{SQL: query}).KeepsEmpty; got != want {
			t.Errorf("KeepsEmpty is %v for %s", got, query)
		}
	}
}

func TestWhichQueriesUseAColumn(t *testing.T) {
	for query, want := range map[string]bool{
		"SELECT count(*), 2 * b, 'refund' FROM input": false,
		"SELECT max(input.REFUND) FROM input":         true,
		"SELECT refund.upper() FROM input":            true,
		"SELECT b FROM input JOIN rev USING (refund)": true,
		"SELECT b FROM input NATURAL JOIN rev":        true,
		"FROM input":                                  true,
		"SELECT min(COLUMNS('r.*')) FROM input":       true,
		"SELECT #2 FROM input":                        true,
		"SELECT to_json(i) FROM input AS i":           true,
		"SELECT y FROM input AS i(x, y)":              true,
		"UNPIVOT input ON b":                          true,

		"WITH x AS (SELECT * FROM input) SELECT DISTINCT b FROM x":                                   false,
		"WITH x AS (SELECT b FROM input) SELECT * FROM x":                                            false,
		"WITH x AS MATERIALIZED (FROM input), y AS (SELECT x.* FROM x) SELECT b FROM y GROUP BY ALL": false,
		"SELECT b FROM (SELECT *, row_number() OVER (PARTITION BY b) r FROM input) WHERE r = 1":      false,
		"SELECT b FROM (SELECT DISTINCT ON (b) * EXCLUDE (c) FROM input ORDER BY d) t":               false,
		"SELECT b FROM input WHERE NOT EXISTS (SELECT * FROM rev WHERE c = b)":                       false,
		"SELECT b FROM (FROM input) UNION SELECT b FROM rev":                                         false,

		"WITH x AS (FROM input) FROM x":                                 true,
		"WITH input AS (FROM input) FROM input":                         true,
		"WITH x AS (SELECT b FROM input) FROM x JOIN input USING (b)":   true,
		"WITH x(y) AS (FROM input) SELECT y FROM x":                     true,
		"WITH x AS (FROM input) SELECT hash(x) FROM x":                  true,
		"WITH RECURSIVE x AS (FROM input UNION FROM x) SELECT b FROM x": true,
		"WITH x AS MATERIALIZED (FROM input) FROM x":                    true,
		"SELECT b FROM (SELECT DISTINCT * FROM input)":                  true,
		"SELECT b FROM (SELECT DISTINCT ON (2) * FROM input)":           true,
		"SELECT b FROM (FROM input UNION FROM rev)":                     true,
		"SELECT b FROM (FROM input UNION ALL FROM rev)":                 true,
		"SELECT b FROM (FROM input EXCEPT FROM rev)":                    true,
		"SELECT b FROM (SELECT *, count(*) FROM input GROUP BY ALL)":    true,
		"SELECT b FROM (FROM input ORDER BY 2 LIMIT 1)":                 true,
		"SELECT b FROM (FROM input ORDER BY 2 COLLATE nocase LIMIT 1)":  true,
		"SELECT b FROM (FROM input ORDER BY ALL LIMIT 1)":               true,
		"SELECT b FROM (SELECT COLUMNS('r.*') FROM input)":              true,
		"SELECT b FROM (SELECT * LIKE 'r%' FROM input)":                 true,
		"SELECT b FROM (SELECT * RENAME (refund AS b) FROM input)":      true,
		"SELECT b FROM (SELECT * EXCLUDE (refund) FROM input)":          true,
		"SELECT b FROM (SELECT * EXCLUDE (input.refund) FROM input)":    true,
		"SELECT b FROM (SELECT * REPLACE (1 AS refund) FROM input)":     true,
		"SELECT b FROM (SELECT refund.* FROM input)":                    true,
		"SELECT b FROM (SELECT *, 1 AS refund FROM input)":              true,
		"SELECT b FROM (SELECT hash(*COLUMNS(*)) b FROM input)":         true,
		"SELECT b FROM (FROM input) t(b)":                               true,
		"SELECT hash(t) FROM (FROM input) t":                            true,
		"SELECT t.hash() FROM (FROM input) t":                           true,
		"SELECT unnamed_subquery FROM (FROM input)":                     true,
		"SELECT #2 FROM (FROM input)":                                   true,
		"SELECT b FROM (FROM input) NATURAL JOIN rev":                   true,
		"SELECT refund_1 FROM (FROM input, rev)":                        true,
		"SELECT b FROM input WHERE b IN (FROM rev)":                     true,
	} {
		if got := shapeOf(t, pipeline.Step{SQL: query}).Uses("Refund"); got != want {
			t.Errorf("Uses is %v for %s", got, query)
		}
	}
	for last, want := range map[string]bool{"SELECT c FROM input": false, "FROM input": true, "SELECT c FROM (SELECT DISTINCT * FROM input)": true} {
		steps := []pipeline.Step{{SQL: "SELECT *, 2 * b AS c FROM input"}, {Filter: "c > 0"}, {SQL: last}}
		if got := shapeOf(t, steps...).Uses("refund"); got != want {
			t.Errorf("Uses is %v for a star and then %s", got, last)
		}
	}
	if !shapeOf(t).Uses("refund") || !shapeOf(t, pipeline.Step{Filter: "b"}).Uses("refund") {
		t.Error("a column that is passed on counts as unused")
	}
}
