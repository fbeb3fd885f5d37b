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
	} {
		if got := shapeOf(t, pipeline.Step{SQL: query}).Uses("Refund"); got != want {
			t.Errorf("Uses is %v for %s", got, query)
		}
	}
	if !shapeOf(t).Uses("refund") || !shapeOf(t, pipeline.Step{Filter: "b"}).Uses("refund") {
		t.Error("a column that is passed on counts as unused")
	}
}
