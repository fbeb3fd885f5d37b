package dialects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

// server returns a database, and a way to it that has a pool of its own and whose sessions the condition selects.
func server(t *testing.T) (owner *sqltest.DB, proxy *pgtest.Proxy, sessions string) {
	owner = sqltest.Postgres(t)
	name := rand.Text()
	return owner, pgtest.NewProxy(t, owner.Address+"&application_name="+name), "pg_stat_activity WHERE application_name = '" + name + "'"
}

// await polls, since the server announces no change of its sessions.
func await(t *testing.T, owner *sqltest.DB, query, want string) {
	t.Helper()
	for giveUp := time.Now().Add(2 * time.Minute); owner.Rows(query)[0] != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("%s gives %v, want %s", query, owner.Rows(query), want)
		}
	}
}

func ask(ctx context.Context, db *database.DB, query string) (answer string, err error) {
	err = db.Query(ctx, func(tx *database.Tx) error {
		_, err := tx.One(database.Raw(query), &answer)
		return err
	})
	return answer, err
}

func TestSessionsAreBoundedAcrossAddressesAndNeverDeadlock(t *testing.T) {
	t.Parallel()
	owner, proxy, sessions := server(t)
	var all errgroup.Group
	for i := range 2 * database.MaxSessions {
		want := fmt.Sprint(1000 + i%35)
		db := unconnected(t, proxy.Address+"&default_statistics_target="+want)
		check := func(tx *database.Tx) error {
			var got string
			if _, err := tx.One(database.Raw("SHOW default_statistics_target"), &got); err != nil || got == want {
				return err
			}
			return fmt.Errorf("the address that sets %s got a session with %s", want, got)
		}
		// Each holds four sessions at once, as when staging pulls rows from a source that looks for the sink.
		all.Go(func() error {
			return db.Stage(t.Context(), func(*database.Tx) error {
				return db.Query(t.Context(), func(tx *database.Tx) error {
					return db.Read(tx.Context(), func(tx *database.Tx) error { return db.Read(tx.Context(), check) })
				})
			})
		})
		all.Go(func() error {
			return db.Write(t.Context(), func(tx *database.Tx) error {
				return errors.Join(tx.Lock("one for all"), db.Read(t.Context(), check))
			})
		})
	}
	must(t, all.Wait())
	if peak := proxy.Peak(); peak > database.MaxSessions {
		t.Errorf("%d sessions were open at once", peak)
	}
	await(t, owner, "SELECT count(*) FROM "+sessions, "0") // though nobody has closed anything
}

func TestEndlessQueriesLeaveRoomAndAreCancelledOnTheServer(t *testing.T) {
	t.Parallel()
	owner, proxy, sessions := server(t)
	stuck, monitor, other := unconnected(t, proxy.Address), unconnected(t, proxy.Address), unconnected(t, proxy.Address)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, database.MaxSessions)
	sleep := func(ctx context.Context, db *database.DB) {
		_, err := ask(ctx, db, "SELECT pg_sleep(3600)")
		ended <- err
	}
	for range cap(ended) / 2 {
		go sleep(ctx, stuck)
		go sleep(database.Sparing(ctx), monitor)
	}
	asleep := "SELECT count(*) FROM " + sessions + " AND wait_event = 'PgSleep'"
	await(t, owner, asleep, "7")
	if got, err := ask(t.Context(), other, "SELECT 'answered'"); got != "answered" {
		t.Errorf("another pipeline got %q, %v", got, err)
	}
	cancel()
	for range cap(ended) {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled query gave %v", err)
		}
	}
	await(t, owner, asleep, "0")
	if got, err := ask(t.Context(), stuck, "SELECT 'answered'"); got != "answered" {
		t.Errorf("the next query got %q, %v", got, err)
	}
}

func TestASessionIsResetForItsNextUser(t *testing.T) {
	t.Parallel()
	_, proxy, _ := server(t)
	const state = "SELECT concat_ws(' ', pg_backend_pid(), current_setting('search_path'), " +
		"(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))"
	first, second := unconnected(t, proxy.Address), unconnected(t, proxy.Address)
	clean, err := ask(t.Context(), first, state)
	must(t, err)
	_, err = ask(t.Context(), first, "SELECT set_config('search_path', 'elsewhere', false) || pg_advisory_lock(7)::text")
	must(t, err)
	if got, err := ask(t.Context(), second, state); got != clean {
		t.Errorf("process, search path and locks are %q, want %q: %v", got, clean, err)
	}
}

func TestSessionsThatAnOutageBrokeAreDropped(t *testing.T) {
	t.Parallel()
	owner, proxy, sessions := server(t)
	db := unconnected(t, proxy.Address)
	nothing := func(*database.Tx) error { return nil }
	err := db.Write(t.Context(), func(tx *database.Tx) error {
		must(t, db.Read(tx.Context(), func(tx *database.Tx) error { return db.Read(tx.Context(), nothing) })) // leaves two idle
		owner.Do("SELECT pg_terminate_backend(pid) FROM " + sessions)
		await(t, owner, "SELECT count(*) FROM "+sessions, "0")
		return nil
	})
	if err == nil || fault.KindOf(err) != fault.Transient {
		t.Errorf("the commit gave %v", err)
	}
	must(t, db.Write(t.Context(), nothing))
}

func TestAFullOrReadOnlyServerIsTriedAgain(t *testing.T) {
	t.Parallel()
	owner, proxy, _ := server(t)
	role := "role_" + strings.ToLower(rand.Text())
	owner.Do(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' CONNECTION LIMIT 0", role, pgtest.Password))
	address, err := url.Parse(proxy.Address)
	must(t, err)
	address.User = url.UserPassword(role, pgtest.Password)
	db := unconnected(t, address.String())
	create := func(tx *database.Tx) error { return tx.Exec(database.Raw("CREATE TEMPORARY TABLE t (n int)")) }
	refused := func(err error, kind fault.Kind, words string) {
		t.Helper()
		if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v of the kind %v, want %q", err, fault.KindOf(err), words)
		}
	}
	refused(db.Write(t.Context(), create), fault.Transient, "too many connections")
	owner.Do("ALTER ROLE " + role + " CONNECTION LIMIT -1; ALTER ROLE " + role + " SET default_transaction_read_only = on")
	refused(db.Write(t.Context(), create), fault.Transient, "read-only")
	owner.Do("ALTER ROLE " + role + " RESET ALL")
	must(t, db.Write(t.Context(), create))
	refused(db.Query(t.Context(), create), fault.Storage, "read-only") // an input that writes never passes
}
