package transform_test

import (
	"testing"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
)

func TestFilter(t *testing.T) {
	const all = "1,NY,50 | 2,99,65 | 3,(null),10 | 4,NY,115 | 5,NJ,(null)"
	codes := record(t, `[{"code":"NJ"},{"code":"NY"}]`, field("code", text))
	for condition, want := range map[string]string{
		`state IS DISTINCT FROM '99'`:            "1,NY,50 | 3,(null),10 | 4,NY,115 | 5,NJ,(null)",
		`state <> '99' -- not null either`:       "1,NY,50 | 4,NY,115 | 5,NJ,(null)",
		`input.fine > 60;`:                       "2,99,65 | 4,NY,115",
		`true`:                                   all,
		`false`:                                  "",
		`NULL`:                                   "",
		`id = day($run_date) - 7`:                "3,(null),10",
		`$period_start < $period_end`:            all,
		`state <> ';$x'`:                         "1,NY,50 | 2,99,65 | 4,NY,115 | 5,NJ,(null)",
		`COLUMNS(*) IS NOT NULL`:                 "1,NY,50 | 2,99,65 | 4,NY,115",
		`state ~ '\d+' AND state::INT > 0`:       "2,99,65",
		`state IN (SELECT code FROM codes)`:      "1,NY,50 | 4,NY,115 | 5,NJ,(null)",
		`fine > (SELECT avg(fine) FROM input)`:   "2,99,65 | 4,NY,115",
		`EXISTS (FROM codes WHERE code < state)`: "1,NY,50 | 4,NY,115",
	} {
		for _, size := range []int64{1, 2, 5} {
			filter(condition).with("codes", codes).expect(t, cut(tickets(t), size), want)
		}
	}
}

func TestFilterWithoutRows(t *testing.T) {
	// Without rows, a source infers text for every column.
	schema := record(t, `[]`, field("state", text), field("fine", text)).Schema()
	for _, condition := range []string{`state IS DISTINCT FROM '99'`, `fine > 5`} {
		if got := filter(condition).expect(t, batch.Of(schema), ""); !schema.Equal(got) {
			t.Errorf("%s gave the schema %v", condition, got)
		}
	}
	_, _, err := filter(`stat = 'NY'`).try(t.Context(), batch.Of(schema))
	expectError(t, err, fault.Settings, `"stat"`, `"state"`)

	// With few, it may infer a number.
	filter(`state IS DISTINCT FROM '99'`).expect(t, cut(record(t, `[{"state":99},{}]`, field("state", integer)), 9), "(null)")
}

func TestFilterIsOneCondition(t *testing.T) {
	for condition, want := range map[string]string{
		`count(*) > 1`:             "aggregates",
		`row_number() OVER () = 1`: "window",
		`unnest([true, false])`:    "UNNEST",
		`true) OR (true`:           "closes nothing",
		`id >`:                     "ends too early",
		`-- nothing`:               "empty",
		`state > 5`:                "source.columns",
	} {
		_, _, err := filter(condition).try(t.Context(), cut(tickets(t), 2))
		expectError(t, err, fault.Settings, "step 1 (filter)", want)
	}
}
