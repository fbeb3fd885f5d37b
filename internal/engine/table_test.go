package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

func tableAt(address, table string) string {
	return fmt.Sprintf("{database: %q, table: %s, date_column: day}", address, table)
}

func between(source, sink string) string { return "source: " + source + "\nsink: " + sink }

func TestFilesToATableAndBack(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		p := newProject(t, between("{path: 'in/{date}.csv'}", tableAt(db.Address, "final")))
		p.write("in/"+d1+".csv", "id,zip")
		p.publish(d1)
		p.write("in/"+d1+".csv", "id,zip | 1,0084 | 2,")
		p.publish(d1)
		p.expect(request(d1), wire.Unchanged)
		db.Want("SELECT id + 1, zip FROM final WHERE day = '2024-03-01'", "2|0084", "3|NULL")

		db.Do("UPDATE final SET zip = '84' WHERE id = 1")
		p.is(d1, Damaged, "changed")
		p.publish(d1)
		p.write("in/"+d1+".csv", "id,zip | 3,0005")
		p.publish(d1)
		p.rollBack(d1)
		p.holds(d1, "1,0084,2024-03-01 | 2,(null),2024-03-01")

		p.define(between(tableAt(db.Address, "final"), "{path: 'out/{run_id}'}"))
		p.publish(d1)
		p.holds(d1, "1,0084,2024-03-01 | 2,(null),2024-03-01")
		db.Do("INSERT INTO final VALUES (9, 'late', '2024-03-02')")
		p.is(d1, OK)
		db.Do("INSERT INTO final VALUES (9, 'late', '2024-03-01')")
		p.is(d1, InputChanged)
	})
}

func TestTypesSurviveATripThroughSQLite(t *testing.T) {
	from, to, lite := sqltest.Postgres(t), sqltest.Postgres(t), sqltest.SQLite(t)
	from.Do(`CREATE TABLE stage (day date, "Big ""One""" bigint, n numeric(38,10), free numeric, at timestamp, tz timestamptz,
			ok boolean, b bytea, u uuid, j json, s text, f float8);
		INSERT INTO stage VALUES
			('2024-03-01', -9223372036854775808, 1234567890123456789012345678.0123456789, 123456789012345678901234567890.25, '0001-01-01 00:00:00.000001',
			 '1880-03-01 23:59:59.999999+00', true, '\x00ff5c', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":  1.0}', E'a\\N\t\n\r東', 0.1 + 0.2::float8),
			('2024-03-01', 9223372036854775807, -0.0000000001, -0.05, '9999-12-31 23:59:59', '2024-11-03 06:30+00', false, '', NULL, '1.0', '', '-Infinity'),
			('2024-03-01', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`)
	const zone = "\ntimezone: America/New_York"
	p := newProject(t, between(tableAt(from.Address, "stage"), tableAt(lite.Address, "middle"))+zone)
	p.publish(d1)
	p.define(between(tableAt(lite.Address, "middle"), tableAt(to.Address, "final")) + zone)
	p.publish(d1)
	to.Want("SELECT t::text FROM final t", from.Rows("SELECT t::text FROM stage t")...)
	const types = "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = "
	to.Want(types+"'final'", from.Rows(types+"'stage'")...)
}

const exotic = `CREATE TYPE mood AS ENUM ('ok', 'sad');
	CREATE TABLE stage (day date, m mood, a int[], i interval, n numeric, f real, until timestamptz, c char(3), net inet);
	INSERT INTO stage VALUES ('2024-03-01', 'sad', '{1,NULL}', '1 mon -2 days 00:00:00.000001', 'NaN', 0.1, 'infinity', 'a', '10.0.0.1'),
		('2024-03-01', NULL, '{}', '0', 1.50, 'NaN', '2024-03-01 10:00+00', NULL, NULL)`

func TestTypesThatIdemLacksTravelAsText(t *testing.T) {
	from, to := sqltest.Postgres(t), sqltest.Postgres(t)
	from.Do(exotic)
	to.Do(exotic + "; TRUNCATE stage")
	p := newProject(t, between(tableAt(from.Address, "stage"), tableAt(to.Address, "stage")))
	if warnings := fmt.Sprint(p.publish(d1).Warnings); !strings.Contains(warnings, `"NaN"`) || !strings.Contains(warnings, `"infinity"`) {
		t.Errorf("the warnings are %s", warnings)
	}
	to.Want("SELECT t::text FROM stage t", from.Rows("SELECT t::text FROM stage t")...)
}

func TestRowsStayInTheirDatabase(t *testing.T) {
	db := sqltest.Postgres(t)
	proxy := pgtest.NewProxy(t, db.Address)
	db.Do(exotic + `; ALTER TABLE stage ADD id serial, ADD pad text DEFAULT 'x';
		INSERT INTO stage (day, pad) SELECT '2024-03-01', repeat('x', 1000) FROM generate_series(1, 2000)`)
	definition := between(tableAt(proxy.Address, "stage"), tableAt(proxy.Address, "final")) +
		"\nchecks: [{unique: [id, a]}, {not_null: [id]}, {accepted_values: {m: [ok, sad]}}]"
	p := newProject(t, definition)
	if report := p.publish(d1); report.Counts.Read != 2002 || report.RowsWritten != 2002 {
		t.Errorf("the report is %+v", report)
	}
	p.expect(request(d1), wire.Unchanged)
	if preview, err := p.job.Preview(t.Context(), p.is(d1, OK)); err != nil || !preview.Identical {
		t.Errorf("the preview is %+v, %v", preview, err)
	}
	if n := proxy.Received(); n > 200_000 {
		t.Errorf("the server sent %d bytes, for a table of 2,000,000", n)
	}
	db.Want("SELECT t::text FROM final t", db.Rows("SELECT t::text FROM stage t")...)
	db.Want("SELECT DISTINCT pg_typeof(m)::text, pg_typeof(a)::text FROM final", "mood|integer[]")

	db.Do("INSERT INTO stage (day, id) VALUES ('2024-03-01', 5)")
	p.fails(d1, fault.Data, `check 1 (unique): 2 of 2003 rows share 1 value of ["id" "a"]`)
	if left := db.Tables("idem_staging"); len(left) > 0 {
		t.Errorf("staging is left: %q", left)
	}
}

func TestInPlaceRecordsWhatItRead(t *testing.T) {
	t.Run("PostgreSQL", func(t *testing.T) {
		recordsWhatItRead(t, sqltest.Postgres(t), "SELECT id, $period_end AS until FROM stage",
			"SELECT id, until::text, day::text FROM final", "1|2024-03-02 00:00:00+00|2024-03-01", "2|2024-03-02 00:00:00+00|2024-03-01")
	})
	t.Run("SQLite", func(t *testing.T) {
		recordsWhatItRead(t, sqltest.SQLite(t), "SELECT id FROM stage", "SELECT id FROM final", "1", "2")
	})
}

func recordsWhatItRead(t *testing.T, db *sqltest.DB, source, published string, want ...string) {
	db.Do("CREATE TABLE stage AS SELECT 1 AS id")
	p := newProject(t, between(queryAt(db.Address, source), tableAt(db.Address, "final")))
	pinned, err := p.job.Read(t.Context(), request(d1))
	p.must(err)
	db.Do("INSERT INTO stage VALUES (2)")
	staged, err := p.job.Transform(t.Context(), pinned, nil)
	p.must(err)
	_, err = p.commit(staged)
	p.must(err)
	db.Want(published, want...)
	p.is(d1, OK)

	pinned, err = p.job.Read(t.Context(), request(d2))
	p.must(err)
	db.Do("DELETE FROM stage")
	_, err = p.job.Transform(t.Context(), pinned, nil)
	p.wantError(err, fault.Moved, "lost its rows")
}

func TestARotatedPasswordChangesNothing(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do("CREATE TABLE stage AS SELECT 1 AS id, date '2024-03-01' AS day")
	p := newProject(t, between(tableAt(db.Address, "stage"), tableAt(db.Address, "final")))
	staged := p.stage(request(d1))
	_, err := p.commit(staged)
	p.must(err)
	history, err := json.Marshal(staged)
	p.must(err)
	if kept := fmt.Sprint(string(history), db.Rows("SELECT * FROM idem_ledger_dates")); strings.Contains(kept, pgtest.Password) {
		t.Errorf("the password is in %s", kept)
	}
	other := strings.Replace(db.Address, pgtest.Password, "old", 1) + "&password=" + pgtest.Password
	p.define(between(tableAt(other, "stage"), tableAt(other, "final")))
	p.expect(request(d1), wire.Unchanged)
}

func TestANumericTakesItsScaleFromAllDates(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do(`CREATE TABLE stage (day date, amount numeric, late numeric, fixed numeric(38,1));
		INSERT INTO stage VALUES ('2024-03-01', 4, NULL, 1), ('2024-03-02', -4.125, 0.5, 2)`)
	p := newProject(t, between(tableAt(db.Address, "stage"), "{path: 'out/{run_id}'}"))
	p.publish(d1)
	p.publish(d2)
	p.holds(d1, "2024-03-01,4,(null),1")
	p.holds(d2, "2024-03-02,-4.125,0.5,2")
	db.Do("INSERT INTO stage VALUES ('2024-03-02', 0.00001, NULL, NULL)")
	p.is(d1, OK)
	p.fails(d2, fault.Data, "decimal(38,5)")
}

func TestPreviewOfAnUnmanagedDateLeavesOutATablesOtherColumns(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE final (id bigint, day date, note text); INSERT INTO final VALUES (1, '2024-03-01', 'x'), (2, '2024-03-01', 'y')")
		p := newProject(t, between("{path: in.csv}", tableAt(db.Address, "final")))
		p.write("in.csv", "id | 1 | 3 | 4")
		v, err := p.job.Preview(t.Context(), p.is(d1, Unmanaged))
		if err != nil || v.RowsAdded != 2 || v.RowsRemoved != 1 || len(v.SchemaChanges) > 0 {
			t.Errorf("the preview is %+v, %v", v, err)
		}
	})
}

func TestATableIsNotItsOwnSinkUnderAnotherSpelling(t *testing.T) {
	postgres := sqltest.Postgres(t)
	for spelling, db := range map[string]*sqltest.DB{postgres.Rows("SELECT current_schema()")[0] + ".stage": postgres, "STAGE": sqltest.SQLite(t)} {
		db.Do("CREATE TABLE stage (id bigint, day date); INSERT INTO stage VALUES (1, '2024-03-01')")
		p := &fixture{T: t, dir: t.TempDir()}
		p.define(between(tableAt(db.Address, "stage"), tableAt(db.Address, spelling)) + "\ntransform: [{filter: id > 1}]")
		p.fails(d1, fault.Settings, "both input and sink")
		db.Want("SELECT id FROM stage", "1")
	}
}

func TestRowsWithoutAReadableDate(t *testing.T) {
	for name, c := range map[string]struct{ column, values, declared, want string }{
		"Unix seconds": {"bigint", "(1, 1709269200), (2, 1709355599), (3, 1709355600), (4, NULL), (5, -1)", `{type: timestamptz, formats: ["%s"]}`, "1 | 2"},
		"day first":    {"text", "(1, '01/03/2024'), (2, '01/03/2024'), (3, '03/01/2024'), (4, NULL), (5, 'soon')", `{type: date, formats: ["%d/%m/%Y"]}`, "1 | 2"},
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				db.Do("CREATE TABLE stage (id bigint, day " + c.column + "); INSERT INTO stage VALUES " + c.values)
				const rest = "\nsink: {path: 'out/{date}'}\ntimezone: America/New_York\ntransform: [{sql: SELECT id FROM input}]"
				p := newProject(t, "source: "+tableAt(db.Address, "stage")+rest)
				if db.Postgres && c.column == "bigint" {
					p.fails(d1, fault.Settings, `formats: ["%s"]`)
				} else {
					p.fails(d1, fault.Data, "no row has a readable date", "in 5 of the rows", `formats: ["%s"]`)
				}
				p.define(fmt.Sprintf("source: {database: %q, table: stage, date_column: day, columns: {day: %s}}", db.Address, c.declared) + rest)
				if warnings := fmt.Sprint(p.publish(d1).Warnings); !strings.Contains(warnings, "in 2 of the rows") {
					t.Errorf("the warnings are %s", warnings)
				}
				p.holds(d1, c.want)
				db.Do("DELETE FROM stage WHERE id = 3")
				p.is(d1, OK)
				p.publish("2024-03-09")
				p.holds("2024-03-09", "")
				db.Do("DELETE FROM stage WHERE id < 3")
				p.fails(d1, fault.Data, "no row has a readable date")
				p.holds(d1, c.want)
			})
		})
	}
}

func TestRowsThatStayInPlaceAreCountedIfTheyHaveNoDate(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(stageAndFinal + ", (4, NULL), (5, 'infinity')")
		p := newProject(t, between(tableAt(db.Address, "stage"), tableAt(db.Address, "final")))
		for _, outcome := range []wire.Outcome{wire.Published, wire.Unchanged} {
			if warnings := fmt.Sprint(p.expect(request(d1), outcome).Warnings); !strings.Contains(warnings, "in 2 of the rows") {
				t.Errorf("the warnings are %s", warnings)
			}
		}
		db.Do("DELETE FROM stage WHERE id < 4")
		p.fails(d1, fault.Data, "no row has a readable date")
	})
}
