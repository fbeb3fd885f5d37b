package table

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/pipeline"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

// rig reads 2024-03-01 in New York. Its methods fail the test.
type rig struct {
	*testing.T
	source *Source
	date   period.Period
}

func newRig(t *testing.T, db *sqltest.DB, settings pipeline.Source) *rig {
	r := &rig{T: t}
	calendar, err := period.NewCalendar("day", "America/New_York")
	r.must(err)
	r.date, err = calendar.Parse("2024-03-01", time.Time{})
	r.must(err)
	settings.Database = db.Address
	r.source, err = New(&pipeline.Pipeline{}, settings, calendar)
	r.must(err)
	t.Cleanup(func() { r.must(r.source.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) pin() source.Pin {
	r.Helper()
	pin, err := r.source.Pin(r.Context(), r.date, nil)
	r.must(err)
	return pin
}

// read returns rows as "1,a | 2,b".
func (r *rig) read(req source.Request) (string, error) {
	rows, err := r.source.Open(r.Context(), r.date, req)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var lines []string
	for b, err := range batch.All(rows) {
		if err != nil {
			return "", err
		}
		for i := range int(b.NumRows()) {
			var cells []string
			for _, column := range b.Columns() {
				cells = append(cells, column.ValueStr(i))
			}
			lines = append(lines, strings.Clone(strings.Join(cells, ",")))
		}
	}
	return strings.Join(lines, " | "), nil
}

func (r *rig) gives(pin source.Pin, want string) {
	r.Helper()
	if got, err := r.read(source.Request{Token: pin.Token}); err != nil || got != want {
		r.Fatalf("the rows are %q, %v; want %q", got, err, want)
	}
}

func (r *rig) fails(kind fault.Kind, mention string) error {
	r.Helper()
	pin, err := r.source.Pin(r.Context(), r.date, nil)
	if err == nil {
		_, err = r.read(source.Request{Token: pin.Token})
	}
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), mention) {
		r.Fatalf("got the error %v of kind %q, want kind %q and %q", err, fault.KindOf(err), kind, mention)
	}
	return err
}

func (r *rig) cached() []os.DirEntry {
	dir, err := extract.Dir()
	r.must(err)
	files, err := os.ReadDir(dir)
	r.must(err)
	return files
}

var stage = pipeline.Source{Table: "stage", DateColumn: "DAY"}

func TestADatesRows(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(`CREATE TABLE stage (id bigint, day text); INSERT INTO stage VALUES (10, '2024-03-01'), (2, '2024-03-01T23:59:59.9999999'),
			(3, '2024-03-02 00:00:00'), (-4, '2024-03-02T04:59:59Z'), (5, '2024-03-01T04:59:59Z'), (6, NULL), (7, '2024-02-30'), (8, '03/01/2024')`)
		r := newRig(t, db, stage)
		pin := r.pin()
		r.gives(pin, "-4,2024-03-02T04:59:59Z | 2,2024-03-01T23:59:59.9999999 | 10,2024-03-01")
		if pin.Rows != 3 || len(pin.Warnings) != 1 || !strings.Contains(pin.Warnings[0], "in 3 of the rows") {
			t.Errorf("the pin is %+v", pin)
		}
		db.Do("DELETE FROM stage WHERE id IN (3, 10); INSERT INTO stage VALUES (10, '2024-03-01')")
		if r.pin().Digest != pin.Digest {
			t.Error("the order of rows, or another date's, changed the digest")
		}
		db.Do("DELETE FROM stage")
		rows, err := r.source.Open(t.Context(), r.date, source.Request{Token: r.pin().Token})
		r.must(err)
		defer rows.Close()
		if got := fmt.Sprint(rows.Columns().Names(), rows.Columns()[0].Type); got != "[id day]int" {
			t.Errorf("without rows, the columns are %s", got)
		}
	})
}

func TestOpenGivesWhatWasPinnedOrFails(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE stage (id bigint); INSERT INTO stage VALUES (1)")
		r := newRig(t, db, pipeline.Source{Table: "stage"})
		pin := r.pin()
		dir, _ := extract.Dir()
		r.must(os.Truncate(dir+"/"+r.cached()[0].Name(), 20))
		r.gives(pin, "1")

		r.pin()
		db.Do("UPDATE stage SET id = 2")
		r.gives(pin, "1")
		if _, err := r.read(source.Request{Token: pin.Token}); fault.KindOf(err) != fault.Moved || len(r.cached()) > 0 {
			t.Errorf("without the extract, the error is %v and the cache holds %v", err, r.cached())
		}
	})
}

func TestExtractsDoNotPileUp(t *testing.T) {
	db := sqltest.SQLite(t)
	db.Do("CREATE TABLE stage (id bigint)")
	r := newRig(t, db, pipeline.Source{Table: "stage"})
	for range maxCached + 5 {
		r.date = r.date.Next()
		r.pin()
	}
	kept := len(r.cached())
	if r.must(r.source.Close()); kept != maxCached || len(r.cached()) > 0 {
		t.Errorf("the cache kept %d files, and %d after closing", kept, len(r.cached()))
	}
}

func TestQueries(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do(`CREATE TABLE stage (id bigint, at timestamp);
			INSERT INTO stage VALUES (1, '2024-02-29T23:59:59'), (2, '2024-03-01'), (3, '2024-03-01 23:59:59.999999'), (4, '2024-03-02T00:00:00')`)
		r := newRig(t, db, pipeline.Source{Query: "SELECT id, $run_date AS d FROM stage WHERE at >= $period_start AND at < $period_end; -- done"})
		r.gives(r.pin(), "2,2024-03-01 | 3,2024-03-01")
		for query, mention := range map[string]string{
			"SELECT id, id AS \"ID\" FROM stage s WHERE nope": "nope", "DELETE FROM stage RETURNING id": "syntax error", `SELECT "nope" FROM stage`: "nope",
		} {
			_ = newRig(t, db, pipeline.Source{Query: query}).fails(fault.Settings, mention)
		}
		_ = newRig(t, db, stage).fails(fault.Settings, `the columns are ["id" "at"]`)
	})
}

func TestNotArrived(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		if err := newRig(t, db, stage).fails(fault.NotArrived, ""); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%v does not say that the input is absent", err)
		}
		db.Do("CREATE TABLE stage (day date); CREATE TABLE loads (day date, n numeric)")
		for _, ready := range []string{"1", "day", "day, NULL AS x", "count(*)", "count(*) > 0", "sum(n)"} {
			db.Do("DELETE FROM loads")
			r := newRig(t, db, pipeline.Source{Table: "stage", Ready: "SELECT " + ready + " FROM loads WHERE day = $run_date"})
			if err := r.fails(fault.NotArrived, "not ready"); errors.Is(err, source.ErrAbsent) {
				t.Errorf("%v says that the input is absent", err)
			}
			if db.Do("INSERT INTO loads VALUES ('2024-03-01', 10)"); !r.pin().Whole {
				t.Error("ready input is whole")
			}
		}
	})
}

func TestMixedValuesNeedADeclaredType(t *testing.T) {
	db := sqltest.SQLite(t)
	db.Do("CREATE TABLE stage (n integer); INSERT INTO stage VALUES (1), ('oops')")
	_ = newRig(t, db, pipeline.Source{Table: "stage"}).fails(fault.Data, "source.columns")
	settings := pipeline.Source{Table: "stage", Columns: map[string]pipeline.Column{"n": {Type: "int"}}}
	_ = newRig(t, db, settings).fails(fault.Data, "oops")
	settings.BadRows.Max = "1"
	r := newRig(t, db, settings)
	r.gives(r.pin(), "1")
}

func TestAFreeNumericFitsThePipelinesScale(t *testing.T) {
	db := sqltest.Postgres(t)
	r := newRig(t, db, pipeline.Source{Query: "SELECT 1.5 AS n"})
	if got, err := r.read(source.Request{Token: r.pin().Token, Bound: schema.Schema{{Name: "n", Type: "decimal(38,2)"}}}); got != "1.5" || err != nil {
		t.Errorf("with a wider scale the rows are %q, %v", got, err)
	}
	if _, err := r.read(source.Request{Token: r.pin().Token, Bound: schema.Schema{{Name: "n", Type: "decimal(38,0)"}}}); fault.KindOf(err) != fault.Data {
		t.Errorf("with a narrower scale the error is %v", err)
	}
}

func TestABrokenExtractIsNoPin(t *testing.T) {
	db := sqltest.Postgres(t)
	proxy := pgtest.NewProxy(t, db.Address)
	r := newRig(t, &sqltest.DB{Address: proxy.Address}, pipeline.Source{Query: "SELECT generate_series(1, 3) AS n"})
	proxy.Inject(pgtest.LoseReply, `SELECT "n"`)
	if _ = r.fails(fault.Transient, "reading the source"); len(r.cached()) > 0 {
		t.Errorf("the cache holds %v", r.cached())
	}
	r.gives(r.pin(), "1 | 2 | 3")
}

func TestATableCannotFeedItself(t *testing.T) {
	p := &pipeline.Pipeline{Sink: pipeline.Sink{Database: "sqlite:a.db", Table: "t"}}
	if _, err := New(p, pipeline.Source{Database: "sqlite:./a.db", Table: "t"}, period.Calendar{Zone: time.UTC}); fault.KindOf(err) != fault.Settings {
		t.Errorf("the error is %v", err)
	}
}
