package engine

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

func TestFieldsAreRenamedDroppedAddedAndWidened(t *testing.T) {
	field := func(name string) arrow.Field { return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64} }
	a, b, c, fraction := field("a"), field("b"), field("c"), nullable("b", arrow.PrimitiveTypes.Float64)
	for name, k := range map[string]struct {
		fields              []arrow.Field
		item, first, second string
		firstDate           wire.Outcome
	}{
		"renamed": {[]arrow.Field{c, a}, `{"a":3,"c":4}`, `{"a":1,"b":2}`, `{"a":3,"b":4}`, wire.Unchanged},
		"dropped": {[]arrow.Field{a}, `{"a":3}`, `{"a":1,"b":2}`, `{"a":3,"b":null}`, wire.Unchanged},
		"added":   {[]arrow.Field{a, c, b}, `{"a":3,"b":4,"c":5}`, `{"a":1,"b":2,"c":null}`, `{"a":3,"b":4,"c":5}`, wire.Published},
		"widened": {[]arrow.Field{a, fraction}, `{"a":3,"b":4.5}`, `{"a":1,"b":"2"}`, `{"a":3,"b":"4.5"}`, wire.Published},
	} {
		t.Run(name, func(t *testing.T) {
			deep := func(fields ...arrow.Field) arrow.DataType {
				return arrow.StructOf(nullable("items", arrow.ListOf(arrow.StructOf(fields...))))
			}
			row := func(item string) string { return `{"items":[` + item + `]}` }
			p := newProject(t, feed("{date}.parquet", ""))
			p.writeParquet(d1+".parquet", deep(a, b), "["+row(`{"a":1,"b":2}`)+"]")
			p.writeParquet(d2+".parquet", deep(k.fields...), "["+row(k.item)+"]")
			p.publish(d1)
			_, err := p.attempt(request(d2))
			p.wantError(err, fault.Data, "v.items.")
			_, line, _ := strings.Cut(err.Error(), "columns:\n")
			if line == "" {
				line = offers(err.Error())[0]
			}
			p.define(feed("{date}.parquet", "columns: {"+line+"\n }"))
			p.backfillBoth(k.firstDate, wire.Published)
			p.holds(d1, row(k.first))
			p.holds(d2, row(k.second))
			p.define(feed("{date}.parquet", ""))
			if s := p.status(d2); s == OK {
				t.Error("the date is ok without the setting that it needs")
			}
		})
	}
}

func (p *fixture) status(date string) State {
	p.Helper()
	statuses, err := p.job.DryRun(p.Context(), p.date(date), p.date(date), false)
	p.must(err)
	return statuses[0].State
}

func TestAFieldIsDeclaredAsAColumnIs(t *testing.T) {
	text := arrow.BinaryTypes.String
	p := newProject(t, feed("in.parquet", "columns: {w: {aliases: [v]}, w.at: {timezone: Asia/Tokyo, aliases: [t]}, "+
		"w.fee: {type: float, optional: true}, w.ids.item: int, a.b: {optional: true}}",
		`transform: [{sql: 'SELECT w.at, w.fee * 2, w.ids[1] + 1, "a.b" FROM input'}]`))
	p.writeParquet("in.parquet", arrow.StructOf(nullable("t", text), nullable("at", text), nullable("ids", arrow.ListOf(text))),
		`[{"t":"2024-03-01 09:00","ids":["1"]}, {"at":"2024-03-01 10:00","ids":["2"]}]`)
	p.quietly(d1, d1+"T00:00:00Z,(null),2,(null) | "+d1+"T01:00:00Z,(null),3,(null)")
	p.define(feed("in.parquet", "columns: {v.none: int}"))
	p.fails(d1, fault.Settings, "v.none")
	p.define(feed("in.jsonl", "columns: {v.a: {aliases: [b]}}"))
	p.write("in.jsonl", `{"v":{"b":1}}`)
	p.fails(d1, fault.Settings, "->>")
}

func TestTheFieldsOfAColumnThatNoStepUsesMayChange(t *testing.T) {
	p := newProject(t, feed("{date}.parquet", "file_column: f", "transform: [{sql: 'SELECT f FROM input'}]"))
	p.writeParquet(d1+".parquet", arrow.StructOf(nullable("a", arrow.PrimitiveTypes.Int64)), `[{"a":1}]`)
	p.writeParquet(d2+".parquet", arrow.StructOf(nullable("b", arrow.PrimitiveTypes.Int64)), `[{"b":1}]`)
	p.backfillBoth(wire.Published, wire.Published)
	p.holds(d2, d2+".parquet")
}

func TestATablesColumnsDrift(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE a (n bigint, seen timestamp); INSERT INTO a VALUES (1, '2024-03-02 02:00:00'), (2, '2024-03-02 05:00:00')")
		define := func(columns string) string {
			return "timezone: America/New_York\n" + between("{database: '"+db.Address+"', table: a, date_column: at, "+
				"columns: {at: {aliases: [seen], timezone: UTC}, "+columns+"}}", "{path: 'out/{run_id}'}")
		}
		p := newProject(t, define("id: {aliases: [n]}, fee: {type: float, optional: true}"))
		p.quietly(d1, "1,"+d2+"T02:00:00Z,(null)")
		p.hasColumns(d1, "id int, at timestamptz, fee float")
		p.quietly(d2, "2,"+d2+"T05:00:00Z,(null)")
		p.define(define("id: {aliases: [n, m]}, fee: {type: float, optional: true}"))
		p.is(d1, OK)
		p.define(define("key: {aliases: [n]}, fee: {type: float, optional: true}"))
		p.is(d1, InputChanged)
		db.Do("ALTER TABLE a ADD COLUMN at timestamp")
		p.fails(d1, fault.Settings, "coalesce")
	})
}

func TestAnUpstreamsColumnsDrift(t *testing.T) {
	up := newProject(t, feed("{date}.csv", ""))
	up.write(d1+".csv", "n,seen | 1,"+d1+" 09:00 | 2,"+d1+" 08:00")
	up.write(d2+".csv", "n,seen")
	up.publish(d1)
	up.publish(d2)
	reading := func(columns string) string {
		return "source: {pipeline: test, date_column: at, columns: {at: {aliases: [seen], timezone: Asia/Tokyo}, " + columns + "}}\n" +
			"transform: [{sql: 'SELECT * EXCLUDE (fee), fee * 2 AS fee FROM input'}]"
	}
	const fee = "fee: {type: float, optional: true}, "
	r := up.reader(reading(fee + "id: {aliases: [n]}"))
	r.quietly(d1, "1,"+d1+"T00:00:00Z,(null)")
	r.hasColumns(d1, "id int, at timestamptz, fee float")
	r.quietly(d2, "")
	for columns, want := range map[string]State{"id: {aliases: [n, m]}": OK, "key: {aliases: [n]}": InputChanged} {
		r.define("name: reader\nsink: {path: 'out/{run_id}'}\n" + reading(fee+columns))
		r.job.Upstream = func(string) (*Job, error) { return up.job, nil }
		r.is(d1, want)
	}
}

func TestDeclaringTheInferredTypesMakesNoDateStale(t *testing.T) {
	for _, settings := range []string{"", "date_column: day, ", "allow_new_columns: true, "} {
		t.Run(settings, func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", strings.TrimPrefix(settings, "allow_new_columns: true, ")+"columns: {code: text}"))
			edit := func(columns string) { p.define(feed("{date}.csv", settings+"columns: {"+columns+"}")) }
			p.write(d1+".csv", "day,code,a,b,price | "+d1+",7,x,2,1.5")
			p.write(d2+".csv", "price,day,code,renamed | 2,"+d2+",8,y")
			p.publish(d1)
			const drift = "a: {type: text, aliases: [renamed]}, b: {type: int, optional: true}, "
			edit(drift + "code: text")
			p.is(d1, OK)
			// On its own, this date would give another order and other types.
			p.quietly(d2, d2+",8,y,(null),2")
			p.hasColumns(d2, "day date, code text, a text, b int, price float")
			edit(drift + "code: text, price: float, day: date")
			p.backfillBoth(wire.Unchanged, wire.Unchanged)
			edit(drift + "code: text, price: 'decimal(5,2)'")
			p.is(d1, DefinitionChanged)
			p.publish(d2)
			p.is(d1, DefinitionChanged)
			edit(drift)
			p.is(d1, DefinitionChanged)
		})
	}
}

func TestADeclaredTypeThatChangesRowsMakesThemStale(t *testing.T) {
	p := newProject(t, feed("{date}.csv", "bad_rows: {max: 1}"))
	p.write(d1+".csv", "n | 1")
	p.write(d2+".csv", "n | 2 | 007")
	p.backfillBoth(wire.Published, wire.Published)
	p.define(feed("{date}.csv", "bad_rows: {max: 1}, columns: {n: int}"))
	p.backfillBoth(wire.Unchanged, wire.Published)
	p.holds(d2, "2 | 7")

	up := &fixture{T: t, dir: t.TempDir()}
	up.define(feed("in.csv", "", `transform: [{sql: 'SELECT n::JSON AS n FROM input'}]`))
	up.write("in.csv", "n | 1")
	up.publish(d1)
	p = &fixture{T: t, dir: t.TempDir()}
	p.define(feed(up.path("out/{run_id}"), ""))
	p.publish(d1)
	p.define(feed(up.path("out/{run_id}"), "columns: {n: text}"))
	p.is(d1, DefinitionChanged)
}

func TestCopiesAndCommentsThatAreReadAsRowsWarn(t *testing.T) {
	p := newProject(t, feed("in/", "header: false"))
	p.write("in/a.csv", "# made by x, today | a,b")
	p.write("in/a.csv.bak", "# made by x, today | a,b")
	p.warns(p.publish(d1), "a.csv.bak", "skip_rows: 1 if it is a comment")
	p.define(feed("in/*.csv", "header: false, skip_rows: 1"))
	p.quietly(d1, "a,b")
}

func TestTypesThatDifferUnderAnAliasNeverBecomeText(t *testing.T) {
	up := newProject(t, feed("{date}.csv", "columns: {old: 'decimal(10,2)'}"))
	up.write(d1+".csv", "old | 9.50")
	up.write(d2+".csv", "v | 10.25")
	up.publish(d1)
	up.define(feed("{date}.csv", "columns: {v: float}"))
	up.publish(d2)
	reading := func(column string) *fixture {
		return up.reader("source: {pipeline: test, window: -1..0, columns: {v: {" + column + "}}}\ntransform: [{sql: 'SELECT max(v) FROM input'}]")
	}
	reading("aliases: [old]").fails(d2, fault.Data, "decimal(10,2) on "+d1, "source.columns")
	reading("aliases: [old], type: float").quietly(d2, "10.25")
}
