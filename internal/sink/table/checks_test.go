package table

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/check"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/pipeline"
)

// SQLite stores text in a column of any type, and several spellings may then be read as one value.
func TestSQLitePassesOnlyWhatTheRowsPass(t *testing.T) {
	for _, c := range []struct {
		declared string
		values   []string
		// accepted defaults to the values.
		accepted []string
		// unique and accepts are SQLite's verdicts.
		unique, accepts bool
	}{
		{"TEXT", []string{"a", "A", "a ", "", "1.5", "1.50", "a\x00"}, nil, true, true},
		{"TEXT COLLATE NOCASE", []string{"a", "A"}, []string{"a"}, true, false},
		{"", []string{"1", "01"}, nil, true, true},
		{"INTEGER", []string{"-1", "9007199254740993", "9007199254740992"}, nil, true, true},
		{"INTEGER", []string{"1", "1.0"}, []string{"1"}, false, true},
		{"NUMERIC", []string{"1", "one"}, nil, true, true},
		{"REAL", []string{"0.3", "0.30000000000000004"}, []string{"0.3"}, true, false},
		{"BOOLEAN", []string{"0", "1"}, []string{"true", "false"}, true, true},
		{"BOOLEAN", []string{"1", "2"}, []string{"true", "2"}, true, false},
		{"DATE", []string{"2024-03-01", "2024-03-02"}, nil, true, true},
		{"TIMESTAMP", []string{"2024-03-01", "2024-03-01 00:00:00.000001"}, nil, true, false},
		{"TIMESTAMP", []string{"2024-03-01", "2024-03-01T00:00"}, nil, false, false},
		{"TIMESTAMPTZ", []string{"2024-03-01 10:00Z", "2024-03-01 11:00+0100"}, nil, false, false},
		{"DECIMAL_TEXT(5,2)", []string{"1.50", "-1.50", "15.00"}, nil, true, true},
		{"DECIMAL_TEXT(5,2)", []string{"1.5", "01.50"}, nil, false, true},
		{"DECIMAL_TEXT(5,2)", []string{"0.00", "-0.00"}, nil, false, true},
	} {
		t.Run(fmt.Sprintf("%s %q", c.declared, c.values), func(t *testing.T) {
			db := sqltest.SQLite(t)
			db.Do("CREATE TABLE final (day DATE, v " + c.declared + ")")
			r := newRig(t, db.Address)
			objects := "[{}"
			for _, value := range c.values {
				objects += `,{"v":"` + strings.ReplaceAll(value, "\x00", `\u0000`) + `"}`
			}
			plan, err := r.stage(d1, r.rows("v text", objects+"]"))
			r.must(err)
			if c.accepted == nil {
				c.accepted = c.values
			}
			checks := []pipeline.Check{
				{NotNull: []string{"day"}}, {NotNull: []string{"day", "v"}},
				{Unique: []string{"v"}}, {AcceptedValues: map[string][]string{"v": c.accepted}},
			}
			var passed []pipeline.Check
			for i, want := range []bool{true, false, c.unique, c.accepts} {
				passes, err := r.sink.Passes(t.Context(), r.date(d1), plan.Next.Home, checks[i])
				if r.must(err); passes != want {
					t.Errorf("%+v passes: %v", checks[i], passes)
				}
				if passes {
					passed = append(passed, checks[i])
				}
			}
			_, err = check.Run(t.Context(), passed, check.Subject{Date: r.date(d1), Rows: plan.Next.Output.Rows, Scan: func(only []string) (batch.Reader, error) {
				return r.sink.Scan(t.Context(), r.date(d1), plan.Next.Home, only)
			}})
			r.must(err)
		})
	}
}
