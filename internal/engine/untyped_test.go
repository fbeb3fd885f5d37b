package engine

import (
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/wire"
)

const biggest = "\ntransform: [{sql: 'SELECT max(refund) AS biggest FROM input'}]"

// types returns the types that a date is published with, as "int,text".
func (p *project) types(date string) string {
	p.Helper()
	r, err := p.job.sink.Scan(p.Context(), p.date(date), ledger.Published, nil)
	p.must(err)
	defer r.Close()
	var types []string
	for _, f := range r.Schema().Fields() {
		types = append(types, string(batch.TypeOf(f.Type)))
	}
	return strings.Join(types, ",")
}

func (p *project) hasTypes(want string, dates ...string) {
	p.Helper()
	for _, date := range dates {
		if got := p.types(date); got != want {
			p.Fatalf("%s has the types %s, want %s", date, got, want)
		}
	}
}

func TestAColumnGetsTheTypeOfItsFirstValues(t *testing.T) {
	for format, days := range map[string][3]string{
		"csv":   {"id,refund | 1,", "id,refund | 2,9.5 | 3,10.25", "id,refund | 4,7"},
		"jsonl": {`{"id":1,"refund":null}`, `{"id":2,"refund":9.5} | {"id":3,"refund":10.25}`, `{"id":4,"refund":7}`},
	} {
		for _, alone := range []bool{false, true} {
			t.Run(format, func(t *testing.T) {
				p := newProject(t, strings.Replace(perDate, "csv", format, 1)+biggest)
				p.write("in/"+d1+"."+format, days[0])
				if alone {
					p.publish(d1)
					p.is(d1, OK)
				}
				p.write("in/"+d2+"."+format, days[1])
				p.write("in/"+d3+"."+format, days[2])
				if alone {
					if warnings := p.publish(d2).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "stale") {
						t.Errorf("the warnings are %q", warnings)
					}
					p.is(d1, DefinitionChanged, `"refund"`, "no values", "float")
				}
				p.backfillBackwards(d3)
				p.holds(d2, "10.25")
				p.hasTypes("float", d1, d2, d3)
			})
		}
	}
}

func TestAFirstValueFarIntoTheInputGivesTheType(t *testing.T) {
	for value, want := range map[string]string{"9.5": "int,float", "late": "int,text"} {
		t.Run(value, func(t *testing.T) {
			p := newProject(t, perDate)
			p.write("in/"+d1+".csv", "id,refund | 1,")
			p.write("in/"+d2+".csv", numbered("id,refund", "%d,", 600_000)+" | 0,"+value)
			p.write("in/"+d3+".csv", "id,refund | 1,4")
			for _, date := range []string{d1, d2, d3} {
				p.publish(date)
			}
			p.hasTypes(want, d2, d3)
		})
	}
}

func TestDatesStayOKIfTheirTypesDo(t *testing.T) {
	for name, c := range map[string]struct{ transform, later string }{
		"never filled":     {"\ntransform: [{sql: \"SELECT upper(refund) AS r, refund LIKE 'a%' AS a FROM input\"}]", ""},
		"filled with text": {"", "none"},
		"not used":         {"\ntransform: [{sql: 'SELECT count(*) AS n, max(id) AS id FROM input'}]", "9.5"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, perDate+c.transform)
			p.write("in/"+d1+".csv", "id,refund | 1,")
			p.publish(d1)
			p.write("in/"+d2+".csv", "id,refund | 2,"+c.later)
			p.publish(d2)
			p.is(d1, OK)
			p.hasTypes(p.types(d1), d2)
		})
	}
}

func TestSQLThatNeedsATypeTakesItFromAnotherDate(t *testing.T) {
	p := newProject(t, perDate+"\ntransform: [{sql: 'SELECT sum(refund) AS total FROM input'}]")
	p.write("in/"+d1+".csv", "id,refund | 1,")
	p.write("in/"+d2+".csv", "id,refund | 2,9.5")
	p.publish(d1)
	p.publish(d2)
	p.is(d1, OK)
	p.hasTypes("float", d1, d2)
}

func TestALateColumnWithoutValues(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', allow_new_columns: true}\nsink: {path: 'out/{run_id}'}")
	for _, day := range [][2]string{{d1, "id | 1"}, {d2, "id,refund | 2,"}, {d3, "id,refund | 3,9.5"}} {
		p.write("in/"+day[0]+".csv", day[1])
		p.publish(day[0])
	}
	p.is(d1, OK)
	p.is(d2, DefinitionChanged, "refund")
	p.backfillBackwards(d3)
	p.hasTypes("int,float", d2, d3)
}

func TestAColumnOfOneGrowingFileIsTypedByAllOfIt(t *testing.T) {
	p := newProject(t, byDay)
	first := "day,refund | " + d1 + ","
	p.write("in.csv", first)
	p.publish(d1)
	p.write("in.csv", first+" | "+d2+",9 | "+d3+",10.25")
	p.publish(d2)
	p.is(d1, DefinitionChanged, "float")
	p.backfillBackwards(d3)
	p.hasTypes("date,float", d1, d2, d3)
}

func TestALookupsColumnWithoutValues(t *testing.T) {
	for _, alone := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, "source: {path: in.csv}\nlookups: {fees: {path: 'fees/{date}.csv'}}\n"+
				"transform: [{sql: 'FROM input JOIN fees USING (id)'}]\nsink: {path: 'out/{run_id}'}")
			p.write("in.csv", "id | 1")
			p.write("fees/"+d1+".csv", "id,fee | 1,")
			if alone {
				p.publish(d1)
			}
			p.write("fees/"+d2+".csv", "id,fee | 1,9.5")
			p.write("fees/"+d3+".csv", "id,fee | 1,")
			if alone {
				p.publish(d2)
				p.is(d1, DefinitionChanged, `"fee" of lookups.fees`)
			}
			p.backfillBackwards(d3)
			p.hasTypes("int,float", d1, d2, d3)
		})
	}
}

func TestAPipelineDownstreamFollowsTheType(t *testing.T) {
	up := newProject(t, perDate)
	down := &project{T: t, dir: up.dir}
	down.define("source: {path: 'out/{run_id}/'}\nsink: {path: 'max/{run_id}'}" + biggest)
	for _, day := range [][2]string{{d1, "id,refund | 1,"}, {d2, "id,refund | 2,9.5 | 3,10.25"}} {
		up.write("in/"+day[0]+".csv", day[1])
		up.publish(day[0])
		down.expect(request(day[0]), wire.Published)
	}
	down.holds(d2, "10.25")
	down.is(d1, DefinitionChanged, "refund")
}
