package database

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAddressesKeepTheirSecrets(t *testing.T) {
	const unreadable = "(unreadable database address)"
	for address, want := range map[string]string{
		"postgres://me:secret@127.0.0.1:5/db":                                   "postgres://me@127.0.0.1:5/db",
		"postgresql://me:se@cret@127.0.0.1/db?sslmode=wrong&sslpassword=secret": "postgres://me@127.0.0.1/db",
		"postgres://127.0.0.1/db?password=se@cret&user=me&search_path=a":        "postgres://127.0.0.1/db?search_path=a&user=me",
		"postgres://me:12/secret@127.0.0.1/db":                                  unreadable,
		"postgres://me:12?secret@127.0.0.1/db":                                  unreadable,
		"postgres://me:12#secret@127.0.0.1/db":                                  unreadable,
		"postgres://me:a@b/secret@127.0.0.1/db":                                 unreadable,
		"postgres://me:secret%zz@127.0.0.1/db":                                  unreadable,
		"host=127.0.0.1 password=secret":                                        unreadable,
		"sqlite:/data/a b.db":                                                   "sqlite:/data/a b.db",
	} {
		if got := Redact(address); got != want {
			t.Errorf("Redact(%q) = %q, want %q", address, got, want)
		}
		db, err := Open(address, time.UTC)
		if err == nil {
			must(t, db.Close())
		} else if strings.Contains(err.Error(), "cret") || fault.KindOf(err) != fault.Settings {
			t.Errorf("opening %q: %v", address, err)
		}
	}
}

func TestParseTable(t *testing.T) {
	for text, want := range map[string]Table{
		"Final Table": {"", "Final Table"}, "a.b": {"a", "b"}, `"a.b"`: {"", "a.b"}, `"a.b"."c""d"`: {"a.b", `c"d`}, `a"b`: {"", `a"b`},
		"a.b.c": {}, ".a": {}, "": {},
	} {
		if got, err := Postgres.ParseTable(text); got != want || (err != nil) != (want == Table{}) {
			t.Errorf("ParseTable(%q) = %+v, %v, want %+v", text, got, err, want)
		}
	}
}

func TestBind(t *testing.T) {
	day := period.Calendar{Unit: period.Day, Zone: time.UTC}.At(time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC))
	for query, want := range map[string]string{
		"SELECT $run_date; -- $run_date":                        "SELECT ($1::date)  ",
		`SELECT '$run_date;', "$run_date", a$run_date`:          `SELECT '$run_date;', "$run_date", a$run_date`,
		`SELECT E'\'$x', $$ $x $$, $q$ $$ $x $q$, $period_end`:  `SELECT E'\'$x', $$ $x $$, $q$ $$ $x $q$, ($1::timestamptz)`,
		`SELECT/* /* $x */ ' */date'\', $period_start LIKE'%s'`: `SELECT date'\', ($1::timestamptz) LIKE'%s'`,
	} {
		if got, err := Postgres.Bind(query, day); err != nil || got.String() != "("+want+") AS query" {
			t.Errorf("Bind(%q) = %q, %v", query, got, err)
		}
	}
	for _, query := range []string{"SELECT $date", "SELECT $1", "SELECT 1; DELETE FROM t"} {
		if _, err := SQLite.Bind(query, day); fault.KindOf(err) != fault.Settings {
			t.Errorf("Bind(%q) gives %v", query, err)
		}
	}
}

func TestRowsSortAndDecode(t *testing.T) {
	var previous Row
	for _, value := range []any{
		nil, int64(math.MinInt64), int64(-1), int64(0), int64(256), math.Inf(-1), -1.5, math.Copysign(0, -1), 0.0, 2.5,
		"", "\x00", "\x00\x00\xff", "a", "a\x00b", "ab", []byte{}, []byte{0xff, 0},
	} {
		var row Row
		must(t, row.Scan(value))
		must(t, row.Scan(int64(7)))
		if bytes.Compare(previous, row) >= 0 {
			t.Errorf("%q sorts too early", value)
		}
		previous = slices.Clone(row)
		cell, rest := row.Next()
		got := []any{nil, cell.Int, cell.Real, string(cell.Data), append([]byte{}, cell.Data...)}[cell.Class]
		if last, _ := rest.Next(); fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", value) || last.Int != 7 || !bytes.Equal(row, previous) {
			t.Errorf("%#v comes back as %#v, followed by %d", value, got, last.Int)
		}
	}
}

func TestBothDatabasesAgreeOnWhatIsISO(t *testing.T) {
	texts := []string{"2000-02-29", "1900-02-29", "0000-01-01", "2024-04-31", "2024-03-01T24:00", "2024-03-01 10:00:00."}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := []byte("2024-02-29T23:59:59.25+15:30"[:[]int{10, 16, 19, 22, 25, 28}[random.IntN(6)]])
		const alphabet = "0123456789012345 -:.TZ+"
		text[random.IntN(len(text))] = alphabet[random.IntN(len(alphabet))]
		texts = append(texts, string(text))
	}
	db, err := Open(sqltest.Postgres(t).Address, time.UTC)
	must(t, err)
	defer db.Close()
	var text string
	var micros *int64
	query := Build("SELECT t, CASE WHEN %s THEN (extract(epoch FROM t::timestamptz) * 1000000)::bigint END FROM unnest(string_to_array(%s, '|')) t",
		IsISO(Raw("t")), Value(strings.Join(texts, "|")))
	must(t, db.Read(t.Context(), func(tx *Tx) error {
		return tx.Each(query, []any{&text, &micros}, func() error {
			if at, family := ParseISO([]byte(text)); (family != Other) != (micros != nil) || micros != nil && *micros != at.Round(time.Microsecond).UnixMicro() {
				t.Errorf("%q is %v here, and PostgreSQL disagrees", text, at)
			}
			return nil
		})
	}))
}

func TestEachTimeLiesInOnePeriod(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, raw *sqltest.DB) {
		raw.Do("CREATE TABLE t (local timestamp, instant timestamptz, text text)")
		for zone, day := range map[string]string{
			"America/New_York": "2024-11-03", "America/Detroit": "2024-03-10", "Australia/Lord_Howe": "2024-04-07",
			"America/Havana": "2024-11-03", "America/Sao_Paulo": "2018-11-04", "Pacific/Kiritimati": "2024-03-01",
		} {
			days, err := period.NewCalendar("day", zone)
			must(t, err)
			date, err := days.Parse(day, time.Time{})
			must(t, err)
			midnight, _ := time.Parse(time.DateOnly, day)
			raw.Do("DELETE FROM t")
			for i := range 8 {
				step := time.Duration(i) * 30 * time.Minute
				raw.Do("INSERT INTO t VALUES ($1, $2, $3)", midnight.Add(step).Format(time.DateTime), date.Start.Add(step).Format(time.RFC3339),
					date.Start.Add(step).In(time.FixedZone("", -12*3600)).Format(time.RFC3339))
			}
			db, err := Open(raw.Address, days.Zone)
			must(t, err)
			must(t, db.Read(t.Context(), func(tx *Tx) error {
				columns, err := tx.Describe(Raw("t"))
				must(t, err)
				for _, c := range columns {
					count := func(p period.Period) int64 {
						within, err := tx.Dialect.InPeriod(c, p)
						must(t, err)
						n, err := tx.Count(Build("t WHERE %s", within))
						must(t, err)
						return n
					}
					hours := period.Calendar{Unit: period.Hour, Zone: days.Zone}
					var byHour int64
					for hour := range period.Range(hours.At(date.Start).Prev(), hours.At(date.Start.Add(6*time.Hour))) {
						byHour += count(hour)
					}
					if got := []int64{count(date.Prev()), count(date), count(date.Next()), byHour}; !slices.Equal(got, []int64{0, 8, 0, 8}) {
						t.Errorf("in %s the column %s has %v rows on three days, and by the hour", zone, c.Name, got)
					}
				}
				return nil
			}))
			must(t, db.Close())
		}
	})
}

func TestABusyHolderKeepsItsSession(t *testing.T) {
	raw := sqltest.Postgres(t)
	db, err := Open(raw.Address, time.UTC)
	must(t, err)
	defer db.Close()
	db.IdleLimit = 2 * time.Second
	must(t, db.Write(t.Context(), func(tx *Tx) error {
		return tx.KeepAlive(func() error {
			raw.Do("SELECT pg_sleep(2.5)")
			return nil
		})
	}))
}
