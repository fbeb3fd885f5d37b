package transform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/pipeline"
)

func TestSelects(t *testing.T) {
	states := record(t, `[{"state":"NJ","name":"New Jersey"},{"state":"NY","name":"New York, the state"},{"state":"CT"}]`, field("state", text), field("name", text))
	for query, want := range map[string]string{
		`SELECT state, count(*), sum(fine) FROM input GROUP BY ALL ORDER BY 2 DESC, 1`:                           "NY,2,165 | 99,1,65 | NJ,1,(null) | (null),1,10",
		"FROM Input SELECT id ORDER BY id DESC LIMIT 2; -- the last two; really\n":                               "5 | 4",
		`SELECT count(*) FROM input /* all /* of */ them; */ ;;`:                                                 "5",
		`SELECT id, name FROM input JOIN states USING (state)`:                                                   "1,New York, the state | 4,New York, the state | 5,New Jersey",
		`SELECT count(*) FROM states a, states b, input`:                                                         "45",
		`SELECT a.id, b.fine FROM input a JOIN input b ON a.id = b.id + 3 ORDER BY 1`:                            "4,50 | 5,65",
		`WITH x AS (FROM input) SELECT id FROM x WHERE fine = (SELECT max(fine) FROM x)`:                         "4",
		`WITH x AS NOT MATERIALIZED (FROM input) SELECT (SELECT count(*) FROM x), (SELECT max(state) FROM x)`:    "5,NY",
		`WITH input AS (FROM input WHERE id = 2) SELECT state FROM input`:                                        "99",
		`SELECT id, count(*) OVER (PARTITION BY state) FROM input WHERE state = 'NY' ORDER BY id`:                "1,2 | 4,2",
		`SELECT id FROM input QUALIFY row_number() OVER (PARTITION BY state ORDER BY fine DESC) = 1 ORDER BY id`: "2 | 3 | 4 | 5",
		`SELECT id FROM input a WHERE fine > (SELECT min(fine) FROM input b WHERE a.state = b.state)`:            "4",
		`WITH RECURSIVE r(n) AS (SELECT 1::BIGINT UNION ALL SELECT id FROM r JOIN input ON id = n + 2) FROM r`:   "1 | 3 | 5",
		`PIVOT input ON state USING sum(fine) GROUP BY id ORDER BY id LIMIT 2`:                                   "1,(null),(null),50 | 2,65,(null),(null)",
		`SELECT NY, $run_date FROM (PIVOT (SELECT state FROM input WHERE year($run_date) > 0) ON state)`:         "2,2024-03-10",
		`PIVOT (SELECT state FROM input) ON state IN ('NY', 'NJ')`:                                               "2,1",
		`UNPIVOT (SELECT id, fine FROM input LIMIT 1) ON id, fine`:                                               "id,1 | fine,50",
		`SELECT * FROM range(2), unnest(['a'])`:                                                                  "0,a | 1,a",
		`SELECT '$x;', $$ $y ' $$, E'\';$z', 1 AS "$w;"`:                                                         "$x;, $y ' ,';$z,1",
		"SELECT\u00a0max(id) -- é\nFROM input":                                                                   "5",
		`SELECT age(DATE '2024-03-01', DATE '2024-01-01')::VARCHAR, 'now()', 1e999 > 0`:                          "2 months,now(),true",
		`SELECT count(*) FROM input USING SAMPLE reservoir(2 ROWS) REPEATABLE (7)`:                               "2",
		`SELECT id FROM input WHERE false`:                                                                       "",
	} {
		sql(query).with("states", states).expect(t, cut(tickets(t), 2), want)
	}
}

func TestStepsRunInOrder(t *testing.T) {
	steps := []pipeline.Step{{Filter: "id > 1"}, {SQL: "SELECT id * 2 AS n FROM input"}, {Filter: "n < 10"}, {SQL: "SELECT sum(n) FROM input"}}
	job{steps: steps}.expect(t, cut(tickets(t), 2), "18")
	job{steps: steps}.expect(t, batch.Of(arrow.NewSchema(nil, nil)), "")
	job{}.expect(t, cut(tickets(t).NewSlice(0, 1), 1), "1,NY,50")
}

func TestParameters(t *testing.T) {
	schema := sql(`SELECT $run_date, $RUN_DATE - 1 AS before, $period_start::VARCHAR AS start, date_diff('hour', $period_start, $period_end) AS hours`).
		expect(t, cut(tickets(t), 5), "2024-03-10,2024-03-09,2024-03-10 00:00:00-05,23")
	if f := schema.Field(0); f.Name != "$run_date" || f.Type.ID() != arrow.DATE32 {
		t.Errorf("got %v", f)
	}

	const local = `[{"id":1,"at":"2024-03-09 23:59:59.999"},{"id":2,"at":"2024-03-10 00:00:00"},{"id":3,"at":"2024-03-10 23:59:59.999"},{"id":4,"at":"2024-03-11 00:00:00"}]`
	const utc = `[{"id":1,"at":"2024-03-10 04:59:59.999Z"},{"id":2,"at":"2024-03-10 05:00:00Z"},{"id":3,"at":"2024-03-11 03:59:59.999Z"},{"id":4,"at":"2024-03-11 04:00:00Z"}]`
	for _, unit := range []arrow.TimeUnit{arrow.Millisecond, arrow.Microsecond, arrow.Nanosecond} {
		for zone, rows := range map[string]string{"": local, "UTC": utc} {
			b := record(t, rows, field("id", integer), field("at", &arrow.TimestampType{Unit: unit, TimeZone: zone}))
			sql(`SELECT id FROM input WHERE "at" >= $period_start AND "at" < $period_end`).expect(t, cut(b, 3), "2 | 3")
			filter(`"at" BETWEEN $period_start AND $period_end - INTERVAL 1 MICROSECOND`).expect(t, cut(b, 3), strings.Join(lines(b)[1:3], " | "))
			sql(`SELECT id FROM input WHERE "at"::DATE = $run_date`).expect(t, cut(b, 3), "2 | 3")
		}
	}
}

func validate(t *testing.T, step pipeline.Step) error {
	plan, err := transform.Compile([]pipeline.Step{{Filter: "true"}, step}, nil)
	if err != nil {
		return err
	}
	return plan.Validate(t.Context(), []string{"codes"})
}

func TestRefusedWithoutData(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "other.csv")
	if err := os.WriteFile(secret, []byte("a\n1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]string{
		`SELECT now()`:                                   "$run_date",
		`SELECT main."NOW"()`:                            "$run_date",
		`SELECT CURRENT_DATE`:                            "$run_date",
		`SELECT localtimestamp`:                          "$run_date",
		`SELECT current_localtimestamp()`:                "$run_date",
		`SELECT ago(INTERVAL 1 DAY)`:                     "$run_date",
		`SELECT age(born) FROM input`:                    "$run_date",
		`SELECT born.age() FROM input`:                   "$run_date",
		`FROM input ORDER BY random()`:                   "random()",
		`SELECT list_transform([1], lambda x: uuid())`:   "uuid()",
		`WITH a AS (SELECT (SELECT today())) SELECT 1`:   "today()",
		`FROM range((random() * 9)::INT)`:                "random()",
		`PIVOT input ON state, id USING max(now())`:      "now()",
		`PIVOT input ON random() > 0.5`:                  "random()",
		`FROM input USING SAMPLE 10%`:                    "seed",
		`FROM input TABLESAMPLE 3 ROWS`:                  "seed",
		`SELECT current_setting('threads')`:              "current_setting()",
		`FROM inputs`:                                    `["input" "codes"]`,
		`FROM '` + secret + `'`:                          "lookups",
		`FROM read_csv('` + secret + `')`:                "lookups",
		`FROM query('SELECT 1')`:                         "not allowed",
		`FROM information_schema.tables`:                 "no table",
		`SELECT (WITH a AS (SELECT 1) FROM a), (FROM a)`: `no table "a"`,
		`SHOW TABLES`:                                    "one SELECT",
		`SELECT $day`:                                    "no parameter $day",
		`SELECT ?`:                                       "no parameter ?",
		`SELECT 1; SELECT 2`:                             "one statement",
		`COPY input TO '` + secret + `'`:                 "one SELECT",
		`CREATE TABLE t AS PIVOT input ON state`:         "one SELECT",
		`SET threads = 2`:                                "one SELECT",
		`SELECT 'open`:                                   "unterminated",
		`;`:                                              "empty",
		"SELECT 1\x00 FROM input":                        "plain text",
		"SELECT " + strings.Repeat("(", 20000) + "1":     "step 2",
		"SELECT 'ééé', $run_date,\n  'ééé' FORM input\nWHERE id > 100": "line 2: syntax error at or near \"input\"\n      'ééé' FORM input\n                 ^",
		"SELECT 'ééé',\n  'ééé', now()":                                "line 2: now() differs from run to run: use $run_date, $period_start or $period_end\n      'ééé', now()\n             ^",
	} {
		t.Run(query[:min(len(query), 30)], func(t *testing.T) {
			expectError(t, validate(t, pipeline.Step{SQL: query, File: "clean.sql"}), fault.Settings, "step 2 (clean.sql)", want)
			_, _, err := sql(query).with("codes", tickets(t)).try(t.Context(), cut(tickets(t), 5))
			expectError(t, err, fault.Settings, "step 1 (sql)")
		})
	}
	expectError(t, validate(t, pipeline.Step{Filter: "random() < 0.1"}), fault.Settings, "step 2 (filter), line 1", "random()")
	if err := validate(t, pipeline.Step{SQL: "SELECT input.current_date, anything FROM input, codes"}); err != nil {
		t.Error(err)
	}
}

func TestErrorsPointAtTheSQL(t *testing.T) {
	for _, c := range []struct {
		query string
		kind  fault.Kind
		want  []string
	}{
		{"SELECT 'é', $run_date,\n  stat\nFROM input", fault.Settings, []string{"line 2", `Candidate bindings: "state"`, "\n      stat\n      ^"}},
		{"SELECT uper(state) FROM input", fault.Settings, []string{"line 1", `Did you mean "upper"`}},
		{"SELECT input.current_date FROM input", fault.Settings, []string{"current_date"}},
		{"SELECT id,\nstate::INT AS n FROM input", fault.Data, []string{"line 2", "'NY'", "TRY_CAST"}},
		{"SELECT error('stop ' || chr(27) || repeat('x', 9999)) FROM input", fault.Data, []string{`stop \x1b`, "…"}},
		{"SELECT DATE 'today'", fault.Data, []string{"today"}},
		{"SELECT id, state AS ID FROM input", fault.Settings, []string{`two columns named "ID"`}},
		{"SELECT * FROM input a JOIN input b ON a.id = b.id", fault.Settings, []string{`two columns named "id"`}},
		{"SELECT [INTERVAL 1 DAY] AS d", fault.Settings, []string{`column "d"`, "epoch()"}},
		{"SELECT 'infinity'::DATE AS d", fault.Data, []string{`column "d"`, "infinite"}},
		{"SELECT '-infinity'::TIMESTAMPTZ AS d", fault.Data, []string{`column "d"`, "infinite"}},
		{"SELECT 170141183460469231731687303715884105727 AS n", fault.Data, []string{`column "n"`, "38 digits"}},
		{"SELECT 340282366920938463463374607431768211455::UHUGEINT AS n", fault.Data, []string{`column "n"`, "38 digits"}},
	} {
		_, _, err := sql(c.query).try(t.Context(), cut(tickets(t), 2))
		expectError(t, err, c.kind, append(c.want, "step 1 (sql)")...)
	}
}
