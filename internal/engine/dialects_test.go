package engine

import (
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

func TestAnEscapedNullWordIsText(t *testing.T) {
	for _, more := range []string{"", "date_column: day", "quoted_empty: text"} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, feed("in.csv", `escape: '\', quote: none, null_values: ['\N', NA], `+more,
				`transform: [{sql: 'SELECT hex(note) AS note, n + 1 AS n FROM input'}]`))
			p.write("in.csv", "day,note,n | "+d1+`,\\N,\N | `+d1+`,\N,1 | `+d1+`,\0\b\f\v,NA`)
			p.quietly(d1, "(null),2 | 00080C0B,(null) | 5C4E,(null)")
		})
	}
}

func TestANewColumnPassesThroughAStarThatNeverReachesTheOutput(t *testing.T) {
	for _, steps := range []string{
		"{sql: 'WITH x AS (SELECT * FROM input) SELECT DISTINCT id, a FROM x'}",
		"{sql: 'SELECT id, a FROM (SELECT *, row_number() OVER (PARTITION BY id) r FROM input) WHERE r = 1'}",
		"{filter: id > 0}, {sql: 'SELECT *, a * 1 c FROM input'}, {sql: 'SELECT DISTINCT id, c FROM input'}",
	} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, feed("{date}.csv", "", "transform: ["+steps+"]"))
			p.write(d1+".csv", "id,a | 1,5")
			p.write(d2+".csv", "id,b,a | 2,7,6 | 2,8,6")
			p.publish(d1)
			p.warns(p.publish(d2), `"b"`)
			p.holds(d2, "2,6")
			p.is(d1, OK)
		})
	}
}

func TestALookupsRenamedColumnIsOfferedAliases(t *testing.T) {
	define := func(columns string) string {
		return feed("in.csv", "", "lookups: {l: {path: l.csv, columns: {"+columns+"}}}",
			"transform: [{sql: 'SELECT id, n FROM input JOIN l USING (id)'}]")
	}
	for header, columns := range map[string]string{"id,name": "n: {aliases: [name]}", "key,n": "id: {aliases: [key]}"} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, define(""))
			p.write("in.csv", "id | 1")
			p.write("l.csv", header+" | 1,b")
			p.fails(d1, fault.Settings, "aliases", "lookups.NAME.columns")
			p.define(define(columns))
			p.quietly(d1, "1,b")
		})
	}
}

func TestALoneRowThatNothingShowsToBeAHeaderIsWarnedOf(t *testing.T) {
	for _, row := range []string{"ann,london", "A17,ann@x.org,true", "id,2023,2024"} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, feed("in.csv", ""))
			p.write("in.csv", row)
			p.warns(p.publish(d1), "header: false")
			p.define(feed("in.csv", "header: false"))
			p.quietly(d1, row)
		})
	}
	for _, settings := range []string{"header: true", "columns: {id: int}"} {
		t.Run("", func(t *testing.T) {
			p := newProject(t, feed("in.csv", settings))
			p.write("in.csv", "id,city")
			p.quietly(d1, "")
		})
	}
	p := newProject(t, feed("{date}.csv", ""))
	p.write(d1+".csv", "id,city | 1,london")
	p.write(d2+".csv", "id,city")
	p.publish(d1)
	p.quietly(d2, "")
}

func TestIdemsTableIsOfferedToGrow(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		define := func(more string) string {
			return between("{path: '{date}.csv', columns: {fee: {type: float, optional: true}}"+more+"}", tableAt(db.Address, "final"))
		}
		p := newProject(t, between("{path: '{date}.csv'}", tableAt(db.Address, "final")))
		p.write(d1+".csv", "id | 1")
		p.write(d2+".csv", "id,fee | 2,1.5")
		p.publish(d1)
		p.define(define(""))
		p.fails(d2, fault.Data, "set source.allow_new_columns: true", "ALTER TABLE")
		p.define(define(", allow_new_columns: true"))
		p.publish(d2)
		db.Want("SELECT id FROM final WHERE fee = 1.5", "2")
	})
}
