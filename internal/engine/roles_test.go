package engine

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

// newRole returns a role that may use the test's schema and none of its tables, and its address.
func newRole(db *sqltest.DB) (name, address string) {
	name = "role_" + strings.ToLower(rand.Text()[:8])
	db.Do(fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD '%s'; GRANT ALL ON SCHEMA %[3]s TO %[1]s", name, pgtest.Password, db.Rows("SELECT current_schema()")[0]))
	return name, strings.Replace(db.Address, "//idem:", "//"+name+":", 1)
}

func TestTheSinkIsKnownByAnyAddress(t *testing.T) {
	for name, other := range map[string]func(*testing.T) (*sqltest.DB, string){
		"another role": func(t *testing.T) (*sqltest.DB, string) {
			db := sqltest.Postgres(t)
			role, address := newRole(db)
			db.Do("ALTER DEFAULT PRIVILEGES IN SCHEMA " + db.Rows("SELECT current_schema()")[0] + " GRANT SELECT ON TABLES TO " + role)
			return db, address
		},
		"another name of the host": func(t *testing.T) (*sqltest.DB, string) {
			db := sqltest.Postgres(t)
			return db, strings.Replace(db.Address, "127.0.0.1", "localhost", 1)
		},
		"a proxy": func(t *testing.T) (*sqltest.DB, string) {
			db := sqltest.Postgres(t)
			return db, pgtest.NewProxy(t, db.Address).Address
		},
		"a link that leads nowhere at first": func(t *testing.T) (*sqltest.DB, string) {
			db, link := sqltest.SQLite(t), t.TempDir()+"/link.db"
			if err := os.Symlink(strings.TrimPrefix(db.Address, "sqlite:"), link); err != nil {
				t.Fatal(err)
			}
			return db, "sqlite:" + link
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, address := other(t)
			sink := tableAt(db.Address, "final")
			p := newProject(t, between(tableAt(address, "final"), sink)+"\ntransform: [{sql: 'SELECT id * 100 AS id, day FROM input'}]")
			same := p.job
			p.define(between(queryAt(address, "SELECT * FROM stage WHERE day = $run_date AND id NOT IN (SELECT id FROM final)"), sink))
			db.Do(stageAndFinal)
			p.fails(d1, fault.Settings, "depends on the rows that this run would replace")
			db.Want("SELECT id FROM final")

			p.define(between(queryAt(address, "SELECT * FROM stage WHERE day = $run_date AND id NOT IN (SELECT id FROM final WHERE day < $run_date)"), sink))
			p.publish(d1)
			p.publish(d2)
			if feeds, err := p.job.FeedsItself(t.Context(), p.date(d2)); !feeds || err != nil {
				t.Errorf("FeedsItself gives %v, %v", feeds, err)
			}
			p.job = same
			p.fails(d1, fault.Settings, "both input and sink")
			db.Want("SELECT id FROM final", "1", "2", "3")
		})
	}
}

func TestEachRoleHasItsOwnNames(t *testing.T) {
	from, to := sqltest.Postgres(t), sqltest.Postgres(t)
	role, writer := newRole(to)
	from.Do(stageAndFinal + "; INSERT INTO final VALUES (2, '2024-03-01', '')")
	const lacking = "SELECT * FROM stage WHERE day = $run_date AND id NOT IN (SELECT id FROM %sfinal %s)"
	// The source's table of that name is not the sink, and the sink's role need not see it.
	p := newProject(t, between(queryAt(from.Address, fmt.Sprintf(lacking, "", "")), tableAt(writer, "final")))
	p.publish(d1)
	to.Want("SELECT id FROM final", "1")

	schema := to.Rows("SELECT current_schema()")[0] + "."
	p.define(between(queryAt(from.Address, fmt.Sprintf(lacking, schema, "WHERE day < $run_date")), tableAt(writer, "final")))
	p.fails(d2, fault.Settings, "the sink's role cannot run it", "grant that role SELECT")
	from.Do(fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON stage TO %[2]s", from.Rows("SELECT current_schema()")[0], role))
	p.publish(d2)
	p.define(between(queryAt(from.Address, fmt.Sprintf(lacking, schema, "")), tableAt(writer, "final")))
	p.fails(d2, fault.Settings, "depends on the rows")
	to.Want("SELECT id FROM final", "1", "2", "3")
}

func TestRowSecurityIsWarnedOf(t *testing.T) {
	db := sqltest.Postgres(t)
	role, reader := newRole(db)
	db.Do(stageAndFinal + "; GRANT ALL ON stage, final TO " + role + "; CREATE VIEW shown AS SELECT * FROM stage; ALTER VIEW shown OWNER TO " + role)
	p := newProject(t, between(tableAt(reader, "stage"), "{path: 'out/{date}'}"))
	warns := func(outcome wire.Outcome, want bool) {
		t.Helper()
		warnings := fmt.Sprint(p.expect(request(d1), outcome).Warnings)
		if got := strings.Contains(warnings, "row security") && strings.Contains(warnings, `"stage"`); got != want {
			t.Errorf("the warnings are %s", warnings)
		}
	}
	warns(wire.Published, false)
	db.Do("ALTER TABLE stage ENABLE ROW LEVEL SECURITY")
	warns(wire.Published, true)
	db.Do("CREATE POLICY few ON stage USING (id = 1)")
	warns(wire.Published, true)
	warns(wire.Unchanged, true)
	p.define(between(queryAt(reader, "SELECT * FROM shown WHERE day = $run_date"), tableAt(reader, "final")))
	warns(wire.Published, true)
	p.define(between(tableAt(db.Address, "stage"), "{path: 'all/{date}'}"))
	warns(wire.Published, false)
}

func TestACommitThatAltersTheTableDoesNotWaitForItsOwnInput(t *testing.T) {
	for name, first := range map[string]string{"a new column": "id | 1", "a column's first values": "id,fee | 1,"} {
		t.Run(name, func(t *testing.T) {
			db := sqltest.Postgres(t)
			const source = "{path: '{date}.csv', allow_new_columns: true}"
			p := newProject(t, between(source, tableAt(db.Address, "final")))
			p.write(d1+".csv", first)
			p.write(d2+".csv", "id,fee | 1,2.5 | 2,1.5")
			p.publish(d1)
			// Without the timeout, the lookup's session would wait for the commit's, and that for the lookup's.
			lookup := queryAt(pgtest.NewProxy(t, db.Address).Address+"&lock_timeout=10s", "SELECT id FROM final WHERE day < $run_date")
			p.define(between(source, tableAt(db.Address, "final")) + "\nlookups: {known: " + lookup + "}" +
				"\ntransform: [{sql: 'SELECT * FROM input ANTI JOIN known USING (id)'}]")
			p.publish(d2)
			db.Want("SELECT id FROM final WHERE fee = 1.5", "2")
		})
	}
}
