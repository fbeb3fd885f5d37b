package engine

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

const biggest = "\ntransform: [{sql: 'SELECT max(refund) AS biggest FROM input'}]"

// types returns the types that a date is published with, as "int,text".
func (p *fixture) types(date string) string {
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

func (p *fixture) hasTypes(want string, dates ...string) {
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
	down := &fixture{T: t, dir: up.dir}
	down.define("source: {path: 'out/{run_id}/'}\nsink: {path: 'max/{run_id}'}" + biggest)
	for _, day := range [][2]string{{d1, "id,refund | 1,"}, {d2, "id,refund | 2,9.5 | 3,10.25"}} {
		up.write("in/"+day[0]+".csv", day[1])
		up.publish(day[0])
		down.expect(request(day[0]), wire.Published)
	}
	down.holds(d2, "10.25")
	down.is(d1, DefinitionChanged, "refund")
}

func TestAColumnIsTextOnlyWhileSomeDateHasText(t *testing.T) {
	p := newProject(t, perDate+biggest)
	for _, day := range [][2]string{{d1, "n/a"}, {d2, "9.5 | 10.25"}, {d3, "none"}} {
		p.write("in/"+day[0]+".csv", "refund | "+day[1])
		p.publish(day[0])
	}
	p.write("in/"+d1+".csv", "refund | 1")
	p.backfillBackwards(d3)
	p.holds(d2, "9.5")
	p.write("in/"+d3+".csv", "refund | 3")
	p.publish(d3)
	p.is(d2, DefinitionChanged, "schema")
	p.backfillBackwards(d3)
	p.holds(d2, "10.25")
	p.hasTypes("float", d1, d2, d3)
}

func TestAPipelineDownstreamFollowsADeclaredType(t *testing.T) {
	define := func(refund string) string {
		return "source: {path: 'in/{date}.csv', columns: {refund: " + refund + "}}\nsink: {path: 'out/{run_id}'}"
	}
	up := newProject(t, perDate)
	up.write("in/"+d1+".csv", "refund | 1")
	up.write("in/"+d2+".csv", "refund | 9.5 | 10.25")
	down := &fixture{T: t, dir: up.dir}
	down.define("source: {path: 'out/{run_id}/'}\nsink: {path: 'max/{run_id}'}" + biggest)
	for _, c := range [][2]string{{"text", "9.5"}, {"float", "10.25"}} {
		up.define(define(c[0]))
		up.backfillBackwards(d2)
		down.backfillBackwards(d2)
		down.holds(d2, c[1])
	}
}

func TestEverySinkTakesTheTypeOfTheFirstValues(t *testing.T) {
	for name, keys := range sinkKeys(t) {
		t.Run(name, func(t *testing.T) {
			p := &fixture{T: t, dir: t.TempDir()}
			p.define(between("{path: 'in/{date}.csv'}", "{"+keys(t)+"}"))
			const header = "Refund Due,id,paid,never,seen | "
			p.write("in/"+d1+".csv", header+",1,,,")
			p.publish(d1)
			p.write("in/"+d1+".csv", header+",2,,,")
			p.publish(d1)
			p.write("in/"+d2+".csv", header+"9.5,3,true,, | 10.25,4,false,,")
			p.write("in/"+d3+".csv", header+"7,5,,,2024-01-31")
			first, second := p.stage(request(d2)), p.stage(request(d2))
			_, err := p.commit(first)
			p.must(err)
			_, err = p.commit(second)
			p.must(err)
			p.is(d1, DefinitionChanged, "Refund Due")
			p.backfillBackwards(d3)
			for _, date := range []string{d1, d2, d3} {
				if got := p.types(date); !strings.HasPrefix(got, "float,int,bool,text,date") {
					t.Errorf("%s has the types %s", date, got)
				}
			}
			if got := p.rows(d2); !strings.HasPrefix(got, "10.25,4,false,(null),(null)") {
				t.Errorf("%s holds %s", d2, got)
			}
			p.rollBack(d1)
			if name == "iceberg" {
				const read = `from pyiceberg.catalog.sql import SqlCatalog
import sqlite3
name, = sqlite3.connect('c.db').execute('SELECT catalog_name FROM iceberg_tables').fetchone()
rows = SqlCatalog(name, uri='sqlite:///c.db').load_table('a.t').scan().to_arrow()
print(rows.num_rows, pc.max(rows[0]))`
				if got := p.python(read, "pyiceberg", "sqlalchemy"); got != "4 10.25" {
					t.Errorf("pyiceberg finds the count and maximum %s", got)
				}
			}
		})
	}
}

func TestOnlyAColumnThatIdemLeftUntypedChangesItsType(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(`CREATE TABLE theirs ("refund" TEXT, "day" DATE)`)
		p := newProject(t, between("{path: 'in/{date}.csv'}", tableAt(db.Address, "theirs")))
		p.write("in/"+d1+".csv", "refund | 9.5 | 10.25")
		p.publish(d1)
		db.Want("SELECT max(refund) FROM theirs", "9.5")

		p.define(between("{path: 'in/{date}.csv', columns: {refund: text}}", tableAt(db.Address, "ours")))
		p.publish(d1)
		p.define(between("{path: 'in/{date}.csv'}", tableAt(db.Address, "ours")))
		p.publish(d1)
		db.Want("SELECT max(refund) FROM ours", "9.5")
	})
}

func TestAViewOverAnUntypedColumnStopsItsFirstValues(t *testing.T) {
	db := sqltest.Postgres(t)
	p := newProject(t, between("{path: 'in/{date}.csv'}", tableAt(db.Address, "final")))
	p.write("in/"+d1+".csv", "id,refund | 1,")
	p.write("in/"+d2+".csv", "id,refund | 2,9.5 | 3,10.25")
	p.publish(d1)
	db.Do("CREATE VIEW refunds AS SELECT refund FROM final")
	p.fails(d2, fault.Data, "view", "change its type yourself")
	db.Do("DROP VIEW refunds; ALTER TABLE final ALTER refund TYPE float8 USING refund::float8")
	p.backfillBackwards(d2)
	db.Want("SELECT max(refund) FROM final", "10.25")
}

func TestAnSQLiteColumnWithoutATypeOrValues(t *testing.T) {
	for _, beside := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			db, sink := sqltest.SQLite(t), "{path: 'out/{run_id}'}"
			if beside {
				sink = tableAt(db.Address, "final")
			}
			db.Do("CREATE TABLE stage (day DATE, refund, note); INSERT INTO stage VALUES ('2024-03-01', NULL, 'a')")
			p := newProject(t, between(tableAt(db.Address, "stage"), sink))
			p.publish(d1)
			db.Do("INSERT INTO stage VALUES ('2024-03-02', 9.5, 1), ('2024-03-02', 10.25, 2)")
			p.publish(d2)
			p.is(d1, DefinitionChanged, "refund")
			p.backfillBackwards(d2)
			p.hasTypes("date,float,text", d1, d2)
		})
	}
}

// python runs a script in the project's folder, and returns what it prints.
func (p *fixture) python(script string, modules ...string) string {
	p.Helper()
	cmd := exec.CommandContext(p.Context(), testenv.Python(p.T, append(modules, "pyarrow")...),
		"-c", "import os, pyarrow as pa, pyarrow.parquet as pq, pyarrow.compute as pc\n"+script)
	var problems strings.Builder
	cmd.Dir, cmd.Stderr = p.dir, &problems
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%v: %s", err, &problems)
	}
	return strings.TrimSpace(string(out))
}

func TestParquetsNullTypeAndOutsideReaders(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.parquet'}\nsink: {path: 'out/{run_id}'}")
	p.python("os.mkdir('in')\npq.write_table(pa.table({'refund': [None]}), 'in/" + d1 + ".parquet')\n" +
		"pq.write_table(pa.table({'refund': [9.5, 10.25]}), 'in/" + d2 + ".parquet')")
	p.publish(d1)
	p.publish(d2)
	p.is(d1, DefinitionChanged, "refund")
	p.backfillBackwards(d2)
	got := p.python(`import duckdb; print(pc.max(pq.read_table('out')['refund']), duckdb.sql("SELECT max(refund) FROM 'out/2*/*.parquet'").fetchone()[0])`, "duckdb")
	if got != "10.25 10.25" {
		t.Errorf("pyarrow and DuckDB find the maxima %s", got)
	}
}
