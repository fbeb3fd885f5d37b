package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
)

// at sets the job's clock to noon of a day in March 2024, whose first day is a Friday.
func (p *fixture) at(day int) {
	p.job.Now = func() time.Time { return time.Date(2024, 3, day, 12, 0, 0, 0, time.UTC) }
}

func march(day int) string { return fmt.Sprintf("2024-03-%02d", day) }

func backfilled(date string, force bool) wire.Request {
	req := guarded(date, wire.Guards{})
	req.Force = force
	return req
}

func TestAnOptionalInputIsEmptyOnceItsTimeHasPassed(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	p.define("source: {path: 'in/{date}.csv', optional: [sat, Sunday], wait: 13h}\nsink: {path: 'out/{run_id}'}")
	p.at(3)
	p.is(d1, OK)
	p.fails(d2, fault.NotArrived)
	p.at(9)
	p.fails(march(4), fault.NotArrived)
	p.publish(d2)
	p.is(d2, OK)
	p.expect(backfilled(d2, false), wire.Unchanged)

	p.write("in/"+d2+".csv", "id | 2")
	p.is(d2, InputChanged)
	p.expect(backfilled(d2, false), wire.Published)
	p.must(os.Remove(p.path("in/" + d2 + ".csv")))
	p.is(d2, InputGone)
	p.expect(backfilled(d2, true), wire.Skipped)
	p.fails(d2, fault.NotArrived, "restore")
	p.holds(d2, "2")
}

func TestOnlyForceReplacesAFrozenDate(t *testing.T) {
	p := newProject(t, perDate+"\nfreeze_after: 2")
	p.write("in/"+d1+".csv", "id | 1")
	p.at(3)
	p.publish(d1)
	p.write("in/"+d1+".csv", "id | 2")
	p.is(d1, InputChanged)
	p.at(4)
	p.is(d1, Frozen)
	p.expect(request(d1), wire.Skipped)
	if r := p.expect(guarded(d1, wire.Guards{Rerun: wire.RerunAll, AllowShrink: true}), wire.Skipped); len(r.Warnings) > 0 {
		t.Errorf("it warns: %q", r.Warnings)
	}
	p.holds(d1, "1")
	p.expect(backfilled(d1, true), wire.Published)
	p.holds(d1, "2")

	p.must(os.RemoveAll(p.path("in")))
	p.is(d1, Frozen)
	p.expect(backfilled(d1, true), wire.Skipped)
	p.write("out/20240301/part-00000.parquet", "cut")
	if advice := p.job.Advise([]Status{p.is(d1, Damaged)}); len(advice.Repairs) > 0 || len(advice.Notes) != 1 {
		t.Errorf("the advice is %+v", advice)
	}
}

func TestASnapshotIsTakenOnceAndInItsTime(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE stock (n integer); INSERT INTO stock VALUES (1)")
		define := func(snapshot bool) string {
			return between(fmt.Sprintf("{database: %q, table: stock, snapshot: %t}", db.Address, snapshot), "{path: 'out/{run_id}'}")
		}
		p := newProject(t, define(false))
		p.publish(d1)
		db.Do("UPDATE stock SET n = 2")
		advice := p.job.Advise([]Status{p.is(d1, InputChanged)})
		if len(advice.Repairs) > 0 || len(advice.Notes) != 1 || !strings.Contains(advice.Notes[0].Text, "source.snapshot: true") {
			t.Fatalf("the advice is %+v", advice)
		}

		p.define(define(true))
		p.at(4)
		p.is(d1, Frozen)
		p.is(d2, Missing, "present")
		for day, want := range map[int]wire.Outcome{1: wire.Skipped, 2: wire.Skipped, 3: wire.Published, 4: wire.Published, 5: wire.Skipped} {
			p.expect(request(march(day)), want)
		}
		p.expect(backfilled(d2, true), wire.Skipped)
		db.Do("UPDATE stock SET n = 3")
		p.expect(backfilled(march(3), false), wire.Skipped)
		p.holds(d1, "1")
		p.holds(march(3), "2")
	})
}

// sinkKeys gives the keys of every kind of sink.
func sinkKeys(t *testing.T) map[string]func(*testing.T) string {
	bucket := s3test.Fake(t).Bucket(t)
	return map[string]func(*testing.T) string{
		"folder": func(*testing.T) string { return "path: 'out/{run_id}'" },
		"s3":     func(*testing.T) string { return "path: '" + bucket + "/out/{run_id}'" },
		"sqlite": func(*testing.T) string { return "database: 'sqlite:out.db', table: t, date_column: day" },
		"postgres": func(t *testing.T) string {
			return fmt.Sprintf("database: %q, table: t, date_column: day", sqltest.Postgres(t).Address)
		},
		"iceberg": func(*testing.T) string { return "catalog: 'sqlite:c.db', warehouse: w, table: a.t, date_column: day" },
	}
}

// eachSink runs a test with the keys of every kind of sink.
func eachSink(t *testing.T, test func(p *fixture, define func(keys string))) {
	for name, keys := range sinkKeys(t) {
		t.Run(name, func(t *testing.T) {
			p, place := &fixture{T: t, dir: t.TempDir()}, keys(t)
			test(p, func(more string) {
				p.define(between("{path: 'in/{date}.csv', columns: {id: int}, bad_rows: {max: 1}}", "{"+place+more+"}"))
			})
		})
	}
}

func TestExpiryRemovesADateWithAllThatItKeeps(t *testing.T) {
	eachSink(t, func(p *fixture, define func(string)) {
		define(", retain: 2")
		p.at(3)
		for _, rows := range []string{"id | 1", "id | 2 | x"} {
			for _, date := range []string{d1, d2} {
				p.write("in/"+date+".csv", rows)
				p.publish(date)
			}
		}
		p.at(4)
		p.is(d1, Expired, "gc")
		for _, dryRun := range []bool{true, false} {
			if p.rows(d1) == "" || !slices.Equal(p.gc(time.Hour, dryRun).Expired, []string{d1}) {
				p.Fatalf("gc with dry run %t does not find just %s", dryRun, d1)
			}
		}
		entry, err := p.job.Entry(p.Context(), p.date(d1))
		p.must(err)
		found, err := p.job.sink.Inspect(p.Context(), p.date(d1), nil, sink.Reread)
		p.must(err)
		if _, err := p.job.Rejects(p.Context(), p.date(d1)); !errors.Is(err, os.ErrNotExist) || found.Occupied || len(entry.Retired) > 0 || p.stored(d1) > 1 {
			p.Fatalf("left: quarantine (%v), data (%t), %d retired, %d stored", err, found.Occupied, len(entry.Retired), p.stored(d1))
		}
		if _, err := os.Stat(p.path("out/20240301")); err == nil {
			p.Error("the folder stays")
		}
		p.is(d1, Expired)
		p.is(d2, OK)
		p.expect(backfilled(d1, true), wire.Skipped)
		p.expect(request(d1), wire.Skipped)
		if again := p.gc(time.Hour, false); len(again.Expired) > 0 {
			p.Errorf("gc removes %v again", again.Expired)
		}

		p.at(5)
		if expiry, err := p.job.Expire(p.Context()); err != nil || expiry.Removed != 1 || p.rows(d2) != "" {
			p.Errorf("a firing gives %+v, %v", expiry, err)
		}

		define("")
		p.is(d1, Missing)
		p.expect(backfilled(d1, false), wire.Published)
		p.is(d1, OK)
		if _, err := p.job.RollbackTarget(p.Context(), p.date(d1), ""); err == nil {
			p.Error("the expired version can be restored")
		}
	})
}

func TestExpiryIsFencedAndSurvivesAnErrorAtEveryStep(t *testing.T) {
	eachSink(t, func(p *fixture, define func(string)) {
		define(", retain: 1")
		for day, reached := 1, true; reached; day++ {
			date := p.date(d1)
			for range day {
				date = date.Next()
			}
			p.job.Now = func() time.Time { return date.End }
			p.write("in/"+date.String()+".csv", "id | 1")
			p.publish(date.String())
			p.write("in/"+date.String()+".csv", "id | 2")
			older := p.stage(request(date.String()))

			p.job.Now = func() time.Time { return date.Next().End }
			steps := 0
			_, _ = p.job.expire(sink.Inject(p.Context(), func(string) error {
				if steps++; steps >= day {
					return errors.New("the storage is away")
				}
				return nil
			}), date, false)
			reached = steps >= day
			p.gc(0, false)
			if _, err := p.commit(older); err == nil {
				p.Fatalf("after an error at step %d, an older run publishes", day)
			}
			found, err := p.job.sink.Inspect(p.Context(), date, nil, sink.Reread)
			if p.is(date.String(), Expired); err != nil || found.Occupied {
				p.Fatalf("after an error at step %d, data is left (%v)", day, err)
			}
		}
	})
}

func TestExpirySparesWhatTheLedgerDoesNotKnow(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv'}\nsink: {path: 'out/{run_id}', retain: 1}")
	p.at(2)
	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	p.write("out/20240301/theirs.txt", "precious")
	p.write("out/20240302/theirs.txt", "precious")
	p.at(9)
	if c := p.gc(0, false); len(c.Expired) > 0 || !slices.Equal(c.Spared, []string{d1}) {
		t.Errorf("gc gives %+v", c)
	}
	p.is(d1, Damaged)
	p.is(d2, Unmanaged)
	p.must(p.job.PrepareBackfill(t.Context(), p.date(d1), p.date(d2), wire.Guards{}))
	p.must(os.Remove(p.path("out/20240302/theirs.txt")))
	p.must(os.Remove(p.path("out/20240301/theirs.txt")))
	if c := p.gc(0, false); !slices.Equal(c.Expired, []string{d1}) {
		t.Errorf("then gc gives %+v", c)
	}
}

func TestAnOptionalDateTakesItsRowsFromOtherPaths(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', date_column: day, optional: true, late: 2}\nsink: {path: 'out/{run_id}'}")
	p.write("in/"+d2+".csv", "id,day | 1,"+d1+" | 2,"+d2)
	p.at(1)
	p.fails(d1, fault.NotArrived)
	p.at(3)
	p.publish(d1)
	p.is(d1, OK)
	p.holds(d1, "1,"+d1)
}
