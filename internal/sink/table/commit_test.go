package table

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/pipeline"
)

func TestLookingCreatesNoFile(t *testing.T) {
	db := sqltest.SQLite(t)
	r := newRig(t, db.Address)
	_, err := r.sink.Head(t.Context())
	r.must(err)
	if r.damage(d1) != nil {
		t.Error("nothing is damaged")
	}
	if _, err := os.Stat(strings.TrimPrefix(db.Address, "sqlite:")); !os.IsNotExist(err) {
		t.Errorf("looking for the file gives %v", err)
	}
}

func TestTheUsersColumnsAreLeftAloneAndRestored(t *testing.T) {
	test := func(t *testing.T, db *sqltest.DB) {
		key := "integer PRIMARY KEY AUTOINCREMENT"
		if db.Postgres {
			key = "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
		}
		db.Do("CREATE TABLE final (k " + key + ", note text DEFAULT 'new', id integer, twice integer GENERATED ALWAYS AS (id * 2) STORED, day date, gone text)")
		r := newRig(t, db.Address)
		r.must(r.run(d1, r.ids("5")))
		db.Do("UPDATE final SET note = 'seen'")
		if damage := r.damage(d1); damage != nil {
			t.Fatal(damage)
		}
		r.must(r.run(d1, r.ids("5")))
		db.Want("SELECT k, note, twice FROM final", "1|seen|10")
		r.must(r.run(d1, r.ids("6")))
		db.Want("SELECT k, note, twice FROM final", "2|new|12")

		db.Do("ALTER TABLE final DROP COLUMN gone; ALTER TABLE final ADD COLUMN later integer DEFAULT 7")
		r.must(r.rollBack(d1))
		db.Want("SELECT k, note, twice, later FROM final", "1|seen|10|7")
		if retired := db.Tables(retiredPrefix); len(retired) != 1 || r.damage(d1) != nil {
			t.Errorf("the retired tables are %q, and the damage %q", retired, r.damage(d1))
		}
	}
	sqltest.Each(t, test)
	t.Run("OwnTables", func(t *testing.T) {
		defer func(was int64) { ownTableRows = was }(ownTableRows)
		ownTableRows = 1
		test(t, sqltest.Postgres(t))
	})
}

func TestSubtleChangesAreDamage(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		r := newRig(t, db.Address)
		for _, change := range []string{
			"a = 3 - a", "a = b, b = a", "a = 4294967296 WHERE a = 1", "n = -n", "s = NULL WHERE s = ''", "s = 'X' WHERE s = 'x'", "z = NULL",
			"a = 1, b = 3, s = ''",
		} {
			r.must(r.run(d1, r.rows("a int; b int; n decimal(5,2); s text; z float", `[{"a":1,"b":3,"n":"1.50","s":"","z":0},{"a":2,"b":4,"n":"1.50","s":"x","z":0}]`)))
			if damage := r.damage(d1); damage != nil {
				t.Fatal(damage)
			}
			if db.Do("UPDATE final SET " + change); r.damage(d1) == nil {
				t.Errorf("%s went unnoticed", change)
			}
		}
		r.must(r.run(d1, r.rows("a int; b int", `[{"a":1,"b":3}]`)))
		if db.Do("ALTER TABLE final DROP COLUMN b"); r.damage(d1) == nil {
			t.Error("a dropped column went unnoticed")
		}
		db.Do("DROP TABLE final")
		if damage := fmt.Sprint(r.damage(d1)); !strings.Contains(damage, "missing") {
			t.Errorf("the damage is %s", damage)
		}
		r.must(r.run(d1, r.ids("1")))
	})
}

func TestDatesShareOneRetiredTable(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		for round, tables := range []int{0, 1, 1} {
			var running sync.WaitGroup
			for day := 1; day <= 6; day++ {
				r := newRig(t, db.Address)
				running.Go(func() {
					if err := r.run(fmt.Sprint("2024-03-0", day), r.ids(fmt.Sprint(round))); err != nil {
						t.Error(err)
					}
				})
			}
			running.Wait()
			db.Want("SELECT id, count(*) FROM final GROUP BY id", fmt.Sprint(round, "|6"))
			if retired := db.Tables(retiredPrefix); len(retired) != tables || len(db.Tables(stagingPrefix)) > 0 {
				t.Fatalf("after round %d the tables are %q", round, db.Tables(""))
			}
		}
		retired := db.Tables(retiredPrefix)[0]
		db.Want("SELECT id, count(*) FROM "+retired+" GROUP BY id", "1|6")
		db.Do("UPDATE " + retired + " SET id = 9")
		r := newRig(t, db.Address)
		r.fails(r.rollBack(d1), fault.Data, "cannot be restored")
	})
}

func TestScopes(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		scoped := func(name string, scope map[string]string) *rig {
			return newRig(t, db.Address, func(p *pipeline.Pipeline) { p.Name, p.Sink.Scope = name, scope })
		}
		acme, other := scoped("acme", map[string]string{"vendor": "acme"}), scoped("other", map[string]string{"Vendor": "o'\\\t"})
		acme.must(acme.run(d1, acme.ids("1")))
		acme.must(other.run(d1, other.ids("2")))
		acme.must(acme.run(d1, acme.rows("id int; vendor text", `[{"id":3,"vendor":"acme"}]`)))
		acme.fails(acme.run(d1, acme.rows("id int; vendor text", `[{"id":4,"vendor":"ACME"}]`)), fault.Data, "outside", "ACME")
		for _, scope := range []map[string]string{nil, {"id": "3"}, {"vendor": "acme", "id": "3"}, {"VENDOR": "acme"}} {
			rival := scoped("rival", scope)
			rival.fails(rival.run(d1, rival.ids("3")), fault.Settings, "belongs to the pipeline")
		}
		db.Want("SELECT id, vendor FROM final", "3|acme", "2|o'\\\t")
		if damage := other.damage(d1); damage != nil {
			t.Error(damage)
		}
	})
}

func TestAScopeHasOneSpelling(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do("CREATE TABLE final (id bigint, day date, paid boolean)")
	r := newRig(t, db.Address, func(p *pipeline.Pipeline) { p.Sink.Scope = map[string]string{"paid": "yes"} })
	r.fails(r.run(d1, r.ids("1")), fault.Settings, "spell the scope")
}

func TestAPartitionedTable(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do(`CREATE TABLE final (id int, day date) PARTITION BY RANGE (day);
		CREATE TABLE march PARTITION OF final FOR VALUES FROM ('2024-03-01') TO ('2024-04-01')`)
	r := newRig(t, db.Address)
	r.must(r.run(d1, r.ids("1")))
	r.must(r.run(d1, r.ids("2")))
	r.must(r.rollBack(d1))
	r.fails(r.run("2024-04-01", r.ids("3")), fault.Data, "no partition")
	db.Want("SELECT id FROM march", "1")
}

func TestACommitThatCannotSucceedBlocksNobody(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		clause := "ON CONFLICT REPLACE"
		if db.Postgres {
			clause = "DEFERRABLE INITIALLY DEFERRED"
		}
		db.Do("CREATE TABLE final (id bigint UNIQUE " + clause + ", day date)")
		r := newRig(t, db.Address)
		r.must(r.run(d1, r.ids("1")))
		r.must(r.run(d2, r.ids("2")))
		r.fails(r.run(d1, r.ids("2")), fault.Data, "id")
		db.Want("SELECT id FROM final", "1", "2")
		e := r.entry(d1)
		_, err := r.sink.Abort(t.Context(), r.date(d1), ledger.Fence{Ledger: e.ID, N: e.Issued})
		if r.must(err); e.Intent != nil || len(e.Retired) > 0 || len(db.Tables(stagingPrefix)) > 0 {
			t.Fatalf("the entry is %+v, and the tables are %q", e, db.Tables(""))
		}

		doomed, err := r.stage(d1, r.ids("2"))
		r.must(err)
		r.must(r.sink.Clear(t.Context(), r.date(d1), doomed))
		r.must(r.run(d1, r.ids("3")))
		db.Want("SELECT id FROM final", "3", "2")
	})
}

func TestATriggerThatAltersRowsIsRefused(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		r := newRig(t, db.Address)
		r.must(r.run(d1, r.ids("1")))
		if db.Postgres {
			db.Do(`CREATE FUNCTION zero() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id = 0; RETURN NEW; END';
				CREATE TRIGGER zero BEFORE INSERT ON final FOR EACH ROW EXECUTE FUNCTION zero()`)
		} else {
			db.Do("CREATE TRIGGER zero AFTER INSERT ON final BEGIN UPDATE final SET id = 0; END")
		}
		r.fails(r.run(d1, r.ids("2")), fault.Data, "trigger")
		db.Want("SELECT id FROM final", "1")
	})
}

func TestChangesUnderARunSendItBack(t *testing.T) {
	for name, change := range map[string]string{
		"emptied staging": "DELETE FROM STAGING", "cut staging": "DELETE FROM STAGING WHERE id = 2", "dropped staging": "DROP TABLE STAGING",
		"another type": "ALTER TABLE final RENAME id TO was; ALTER TABLE final ADD id real",
	} {
		t.Run(name, func(t *testing.T) {
			sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
				r := newRig(t, db.Address)
				r.must(r.run(d1, r.ids("1")))
				plan, err := r.stage(d1, r.ids("2", "3"))
				r.must(err)
				r.must(r.sink.Clear(t.Context(), r.date(d1), plan))
				db.Do(strings.ReplaceAll(change, "STAGING", stagingPrefix+string(plan.Next.Home)))
				_, err = r.sink.Write(t.Context(), r.date(d1), plan.Fence)
				r.fails(err, fault.Moved)
				db.Want("SELECT count(*) FROM final", "1")
			})
		})
	}
}

// freeze starts a commit, and returns once it stands still in the middle of its transaction.
func (r *rig) freeze(day string, plan ledger.Plan) (thaw func() error) {
	frozen, thawed, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	ctx := sink.Observe(r.Context(), func(step string) {
		if step == "deleted the old rows" {
			close(frozen)
			<-thawed
		}
	})
	go func() { ended <- r.commit(ctx, day, plan) }()
	<-frozen
	return func() error {
		close(thawed)
		return <-ended
	}
}

func TestAFrozenHolderDelaysOnlyItsDateAndNotForEver(t *testing.T) {
	db := sqltest.Postgres(t)
	r, slow := newRig(t, db.Address), newRig(t, db.Address)
	for _, id := range []string{"1", "2"} {
		r.must(r.run(d1, r.ids(id)))
	}
	plan, err := r.stage(d1, r.ids("3"))
	r.must(err)
	thaw := slow.freeze(d1, plan)
	r.must(r.run(d2, r.ids("20")))
	db.Want("SELECT id FROM final", "2", "20")
	r.must(thaw())

	plan, err = r.stage(d1, r.ids("4"))
	r.must(err)
	slow.sink.db.IdleLimit = time.Second
	thaw = slow.freeze(d1, plan)
	r.must(r.run(d1, r.ids("5")))
	r.fails(thaw(), fault.Transient)
	db.Want("SELECT id FROM final", "5", "20")
}

func TestBrokenConnections(t *testing.T) {
	for name, c := range map[string]struct {
		fault pgtest.Fault
		at    []string
		shows string
	}{
		"reset before the insert": {pgtest.Reset, []string{"OVERRIDING"}, "1"},
		"reset before the commit": {pgtest.Reset, []string{"OVERRIDING", "COMMIT"}, "1"},
		"reply to commit lost":    {pgtest.LoseReply, []string{"OVERRIDING", "COMMIT"}, "2"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sqltest.Postgres(t)
			proxy := pgtest.NewProxy(t, db.Address)
			r := newRig(t, proxy.Address)
			r.must(r.run(d1, r.ids("1")))
			proxy.Inject(pgtest.Reset, "COPY", "2\t")
			_, err := r.stage(d1, r.ids("2"))
			r.fails(err, fault.Transient)

			plan, err := r.stage(d1, r.ids("2"))
			r.must(err)
			proxy.Inject(c.fault, c.at...)
			r.fails(r.commit(t.Context(), d1, plan), fault.Transient)
			db.Want("SELECT id FROM final", c.shows)
			entry, err := r.sink.Write(t.Context(), r.date(d1), plan.Fence)
			r.must(err)
			db.Want("SELECT id FROM final", "2")
			if len(entry.Retired) != 1 || entry.Retired[0].Damaged || len(db.Tables(stagingPrefix)) > 0 {
				t.Errorf("the entry is %+v, and the tables are %q", entry, db.Tables(""))
			}
		})
	}
}

func TestCleanUpThatFailsLeavesTheCommit(t *testing.T) {
	db := sqltest.Postgres(t)
	proxy := pgtest.NewProxy(t, db.Address)
	r := newRig(t, proxy.Address)
	plan, err := r.stage(d1, r.ids("2"))
	r.must(err)
	r.must(r.sink.Clear(t.Context(), r.date(d1), plan))
	proxy.Inject(pgtest.Reset, "DROP TABLE")
	written, err := r.sink.Write(t.Context(), r.date(d1), plan.Fence)
	if r.must(err); written.CleanUp == nil {
		t.Error("the failed clean-up is not reported")
	}
	db.Want("SELECT id FROM final", "2")
	if r.must(r.sink.Sweep(t.Context(), r.date(d1))); len(db.Tables(stagingPrefix)) > 0 {
		t.Errorf("the tables are %q", db.Tables(""))
	}
}

func TestWhatNeedsAPersonFailsAtOnce(t *testing.T) {
	db := sqltest.Postgres(t)
	for mention, address := range map[string]string{
		"password authentication failed": strings.Replace(db.Address, pgtest.Password, pgtest.Password+"x", 1),
		`"nowhere" does not exist`:       strings.Replace(db.Address, "/postgres?", "/nowhere?", 1),
		"not a database":                 "sqlite:commit_test.go",
	} {
		r := newRig(t, address)
		_, err := r.sink.Head(t.Context())
		if r.fails(err, fault.Storage, mention); strings.Contains(err.Error(), pgtest.Password) {
			t.Errorf("the password is in %q", err)
		}
	}
	r := newRig(t, db.Address, func(p *pipeline.Pipeline) { p.Sink.Table = "absent.final" })
	r.fails(r.run(d1, r.ids("1")), fault.Settings, `schema "absent" does not exist`)
}

func TestADeleteNeverCascadesBeyondTheDate(t *testing.T) {
	const plain = "CREATE TABLE final (id bigint PRIMARY KEY, day date); "
	const parted = "CREATE TABLE final (id bigint, day date, UNIQUE (id, day)) PARTITION BY RANGE (day); CREATE TABLE part PARTITION OF final DEFAULT; "
	for name, c := range map[string]struct{ tables, refer, kept string }{
		"cascade":  {plain + `CREATE TABLE "Notes" ("Of ?" bigint REFERENCES final ON DELETE CASCADE)`, `INSERT INTO "Notes" VALUES (1)`, `SELECT * FROM "Notes"`},
		"set null": {plain + "CREATE TABLE notes (id bigint REFERENCES final ON DELETE SET NULL)", "INSERT INTO notes VALUES (1)", "SELECT id FROM notes"},
		"another date": {
			plain + "ALTER TABLE final ADD up bigint DEFAULT 1 REFERENCES final ON DELETE CASCADE",
			"INSERT INTO final VALUES (9, '2024-03-02')", "SELECT up FROM final WHERE id = 9",
		},
		"partitioned": {
			parted + "CREATE TABLE notes (day date, id bigint, FOREIGN KEY (id, day) REFERENCES final (id, day) ON DELETE CASCADE)",
			"INSERT INTO notes VALUES ('2024-03-01', 1)", "SELECT id FROM notes",
		},
		"one partition": {
			parted + "CREATE TABLE notes (day date, id bigint, FOREIGN KEY (id, day) REFERENCES part (id, day) ON DELETE CASCADE)",
			"INSERT INTO notes VALUES ('2024-03-01', 1)", "SELECT id FROM notes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := sqltest.Postgres(t)
			db.Do(c.tables)
			r := newRig(t, db.Address)
			r.must(r.run(d1, r.ids("1", "2")))
			r.must(r.run(d1, r.ids("1", "3")))
			db.Do(c.refer)
			r.fails(r.run(d1, r.ids("1", "4")), fault.Data, "1 of the rows", "foreign key", "DEFERRABLE")
			db.Want(c.kept, "1")
			db.Want("SELECT id FROM final WHERE day = '2024-03-01'", "1", "3")
		})
	}
}

func TestADeferredKeyLetsRowsBeReplaced(t *testing.T) {
	db := sqltest.Postgres(t)
	db.Do("CREATE TABLE final (id bigint PRIMARY KEY, day date); CREATE TABLE notes (id bigint REFERENCES final DEFERRABLE INITIALLY DEFERRED)")
	r := newRig(t, db.Address)
	r.must(r.run(d1, r.ids("1", "2")))
	db.Do("INSERT INTO notes VALUES (1)")
	r.must(r.run(d1, r.ids("1", "3")))
	r.fails(r.run(d1, r.ids("4")), fault.Data, "foreign key")
	db.Want("SELECT id FROM final", "1", "3")
	r.must(r.run(d1, r.ids("1", "5")))
	db.Want("SELECT id FROM final", "1", "5")
}
