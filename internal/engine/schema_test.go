package engine

import (
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/wire"
)

func (p *fixture) schemaIs(want ...schema.Type) {
	p.Helper()
	head, err := p.job.sink.Head(p.Context())
	p.must(err)
	columns := head.Bound(p.job.schemaKey, "")
	for i, t := range want {
		if len(columns) != len(want) || columns[i].Type != t {
			p.Fatalf("the schema is %v, want %v", columns, want)
		}
	}
}

func TestDatesShareOneSchema(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id,note,amt | 1,,4.5")
	p.write("in/"+d2+".csv", "id,note,amt | 2,late,4")
	p.publish(d1)
	p.publish(d2)
	p.schemaIs(schema.Int, schema.Text, schema.Float)
}

func TestADateThatDoesNotFitSaysHowToMendIt(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "amt,fee | 4,1")
	p.write("in/"+d2+".csv", "amt,fee | 4.5,1 | 4,x")
	p.publish(d1)
	p.fails(d2, fault.Data, "columns:", "amt", "float", "fee", "text")
	p.define("source: {path: 'in/{date}.csv', columns: {amt: float, fee: text}}\nsink: {path: 'out/{run_id}'}")
	p.publish(d2)
	p.is(d1, DefinitionChanged, "source")
}

func TestReplacingTheOnlyDateStartsANewSchema(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "amt | 4")
	p.publish(d1)
	p.write("in/"+d1+".csv", "amt,note | 4.5,x")
	p.publish(d1)
	p.schemaIs(schema.Float, schema.Text)
}

func TestAnEmptyDateSettlesNoSchema(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "amt")
	p.write("in/"+d2+".csv", "amt | 4")
	p.publish(d1)
	p.publish(d2)
	p.schemaIs(schema.Int)
	p.is(d1, OK)
}

func TestBackfillSettlesTheSchemaFromTheEarliestDateWithRows(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/2024-02-29.csv", "amt")
	p.write("in/"+d1+".csv", "amt | 4.5")
	p.write("in/"+d2+".csv", "amt | 4")
	p.must(p.job.PrepareBackfill(t.Context(), p.date("2024-02-28"), p.date(d2), wire.Guards{}))
	p.publish(d2)
	p.publish(d1)
	p.schemaIs(schema.Float)
	p.is(d2, OK)
}

func TestNewColumnsNeedASetting(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1")
	p.write("in/"+d2+".csv", "id,extra | 2,x")
	p.publish(d1)
	p.fails(d2, fault.Data, "extra", "allow_new_columns")
	p.define("source: {path: 'in/{date}.csv', allow_new_columns: true}\nsink: {path: 'out/{run_id}'}")
	p.publish(d2)
	p.holds(d2, "2,x")
	p.is(d1, OK)
}

func TestAnEarlierDateSettlesTheOrderOfDayAndMonth(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id,seen | 1,25/03/2024")
	p.write("in/"+d2+".csv", "id,seen | 2,04/03/2024")
	p.fails(d2, fault.Data, "formats")
	p.publish(d1)
	p.publish(d2)
	p.holds(d2, "2,2024-03-04")
}

func TestABackfillGivesAllItsDatesTheNewColumns(t *testing.T) {
	const d3 = "2024-03-03"
	p := newProject(t, "source: {path: 'in/{date}.csv', allow_new_columns: true}\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d1+".csv", "id | 1")
	p.write("in/"+d2+".csv", "x,ID | a,2")
	p.write("in/"+d3+".csv", "id | 3")
	p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d3), wire.Guards{}))
	for _, date := range [][2]string{{d3, "3,(null)"}, {d1, "1,(null)"}, {d2, "2,a"}} {
		p.publish(date[0])
		p.holds(date[0], date[1])
	}
}

func TestALookupCannotChangeTheOutputsSchema(t *testing.T) {
	const join = "\ntransform: [{sql: 'FROM input JOIN c USING (a)'}]"
	p := newProject(t, perDate+"\nlookups: {c: {path: c.csv}}"+join)
	p.write("in/"+d1+".csv", "a | 1")
	p.write("in/"+d2+".csv", "a | 1")
	for _, lookup := range []string{"a,m | 1,x", "a,n | 1,5"} { // the only date may change
		p.write("c.csv", lookup)
		p.publish(d1)
	}
	p.write("c.csv", "a,n,more | 1,x,y")
	p.fails(d2, fault.Data, `"n" is text, not int`, `"more" is new`)
	p.define(perDate + "\nlookups: {c: {path: c.csv, columns: {n: text}}}" + join)
	p.publish(d2)
}

func TestARenamedJSONKeyThatAStepUsesFails(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.jsonl'}\ntransform: [{sql: 'SELECT id, amount FROM input'}]\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d1+".jsonl", `{"id": 1, "amount": 2}`)
	p.write("in/"+d2+".jsonl", `{"id": 1, "amt": 2}`)
	p.publish(d1)
	p.fails(d2, fault.Data, "amt")
}

func TestRowsThatBeginWithAHashAreKeptWithoutAHeader(t *testing.T) {
	p := newProject(t, "source: {path: in.csv, header: false, bad_rows: {max: 1}}\nsink: {path: 'out/{run_id}'}")
	p.write("in.csv", "#1001,ann,5 | #1002,bo,6 | #1003,cy,7 | Total,18")
	if r := p.publish(d1); r.RowsWritten != 3 {
		t.Errorf("the report is %+v", r)
	}
}
