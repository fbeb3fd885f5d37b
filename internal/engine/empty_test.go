package engine

import (
	"fmt"
	"os"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

const d3 = "2024-03-03"

// backfillBackwards runs the dates from d1 on, the latest first, and expects them all to be ok then.
func (p *fixture) backfillBackwards(last string) {
	p.Helper()
	p.must(p.job.PrepareBackfill(p.Context(), p.date(d1), p.date(last), wire.Guards{}))
	var dates []string
	for date := range period.Range(p.date(d1), p.date(last)) {
		dates = append([]string{date.String()}, dates...)
	}
	for _, date := range dates {
		_, err := p.attempt(guarded(date, wire.Guards{}))
		p.must(err)
	}
	for _, date := range dates {
		p.is(date, OK)
	}
}

// emptyInputs are the ways in which a date's folder holds no rows.
var emptyInputs = map[string]func(p *fixture, folder string){
	"absent":      func(*fixture, string) {},
	"marker only": func(p *fixture, folder string) { p.write(folder+"/_SUCCESS", "") },
	"header only": func(p *fixture, folder string) { p.write(folder+"/x.csv", "id,amt") },
	"blank JSON":  func(p *fixture, folder string) { p.write(folder+"/x.jsonl", "") },
	"0 bytes": func(p *fixture, folder string) {
		p.write(folder+"/x.csv", "")
		p.must(os.Truncate(p.path(folder+"/x.csv"), 0))
	},
}

func TestTheStepsRunOnAnEmptyInputInAnyOrder(t *testing.T) {
	const (
		emptySource = "source: {path: 'in/{date}/', optional: true}\nlookups: {rev: {path: rev.csv}}"
		emptyLookup = "source: {path: rev.csv}\nlookups: {day: {path: 'in/{date}/', optional: true}}"
	)
	for _, c := range []struct{ inputs, sql, want string }{
		{emptySource, "SELECT rev.id, amt + 1 AS more FROM rev LEFT JOIN input USING (id)", "1,(null)"},
		{emptySource, "SELECT count(*) AS n, coalesce(sum(amt), 0) AS total FROM input", "0,0"},
		{emptyLookup, "SELECT *, amt + 1 AS more FROM input LEFT JOIN day USING (id)", "1,(null),(null)"},
	} {
		for kind, empty := range emptyInputs {
			t.Run(kind+" "+c.sql, func(t *testing.T) {
				define := func(edit int) string {
					return fmt.Sprintf("%s\ntransform: [{sql: '%s LIMIT %d'}]\nsink: {path: 'out/{run_id}'}", c.inputs, c.sql, 9+edit)
				}
				p := newProject(t, define(0))
				p.write("rev.csv", "id | 1")
				p.write("in/"+d1+"/x.csv", "id,amt | 1,2.5")
				empty(p, "in/"+d2)
				for edit, order := range [][]string{{d2, d1}, {d1, d2}, {d2, d1}} {
					p.define(define(edit))
					p.publish(order[0])
					p.publish(order[1])
					p.holds(d2, c.want)
					p.is(d1, OK)
					p.is(d2, OK)
					if a, b := p.types(d1), p.types(d2); a != b {
						t.Fatalf("the dates have the types %s and %s", a, b)
					}
				}
			})
		}
	}
}

func TestAFirstDateThatIsEmpty(t *testing.T) {
	define := func(columns, step string) string {
		return "source: {path: 'in/{date}/', optional: true, columns: {" + columns + "}}\ntransform: [" + step + "]\nsink: {path: 'out/{run_id}'}"
	}
	for kind, empty := range emptyInputs {
		t.Run(kind, func(t *testing.T) {
			p := newProject(t, perDate)
			empty(p, "in/"+d1)
			for _, step := range []string{"{filter: amt > 2}", "{sql: 'SELECT id, amt * 2 AS x FROM input'}", "{sql: 'SELECT id, sum(amt) FROM input GROUP BY id'}"} {
				for _, columns := range []string{"", "id: int"} {
					p.define(define(columns, step))
					p.publish(d1)
					p.holds(d1, "")
				}
			}
			p.define(define("", "{sql: 'SELECT count(*) AS n FROM input'}"))
			p.publish(d1)
			p.holds(d1, "0")

			const total = "{sql: 'SELECT coalesce(sum(amt), 0) AS total FROM input'}"
			p.define(define("", total))
			p.fails(d1, fault.Settings, "source has no rows for "+d1, "declare them under source.columns")
			p.define(define("amt: float", total))
			p.publish(d1)
			p.holds(d1, "0")
			p.write("in/"+d2+"/x.csv", "id,amt | 1,2.5")
			p.publish(d2)
			p.is(d1, OK)
		})
	}
}

func TestAnEmptyDateIsStaleOnceItsColumnsAreKnownBetter(t *testing.T) {
	define := func(columns string) string {
		return "source: {path: 'in/{date}.csv', optional: true, columns: {" + columns + "}}\nlookups: {rev: {path: rev.csv}}\n" +
			"transform: [{sql: 'FROM rev LEFT JOIN input ON true'}]\nsink: {path: 'out/{run_id}'}"
	}
	p := newProject(t, define(""))
	p.write("rev.csv", "n | 7")
	p.fails(d1, fault.Settings, "declare them under source.columns")
	p.define(define("id: int"))
	p.publish(d1)
	p.holds(d1, "7,(null)")
	p.write("in/"+d2+".csv", "id,amt | 1,2.5")
	p.publish(d2)
	p.is(d1, DefinitionChanged, "schema")
	p.backfillBackwards(d2)
	p.holds(d1, "7,(null),(null)")
}

func TestALookupThatHasNeverHadRowsNeedsColumns(t *testing.T) {
	define := func(columns string) string {
		return perDate + "\nlookups: {fees: {path: 'fees/{date}.csv', optional: true, columns: {" + columns + "}}}\n" +
			"transform: [{sql: 'SELECT id, fee FROM input LEFT JOIN fees USING (id)'}]"
	}
	p := newProject(t, define(""))
	p.write("in/"+d1+".csv", "id | 1")
	p.fails(d1, fault.Settings, "declare them under lookups.fees.columns")
	p.define(define("id: int, fee: float"))
	p.publish(d1)
	p.holds(d1, "1,(null)")
}
