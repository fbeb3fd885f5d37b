package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

// unplugged returns another address for a server, which refuses connections until plug is called.
func unplugged(t *testing.T, address string) (_ string, plug func()) {
	u, err := url.Parse(address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	server, plugged := u.Host, make(chan struct{})
	relay := func(client net.Conn) {
		defer client.Close()
		select {
		case <-plugged:
		default:
			return
		}
		if upstream, err := net.Dial("tcp", server); err == nil {
			defer upstream.Close()
			go func() {
				_, _ = io.Copy(upstream, client)
				_ = upstream.Close()
			}()
			_, _ = io.Copy(client, upstream)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	u.Host = listener.Addr().String()
	return u.String(), func() { close(plugged) }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inbox is a webhook. It keeps each post as "PIPELINE EVENT", and once if it is tried again.
type inbox struct {
	*httptest.Server
	mu    sync.Mutex
	posts map[string]string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{posts: map[string]string{}}
	in.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var post struct{ Pipeline, Event string }
		_ = json.NewDecoder(r.Body).Decode(&post) // an empty post fails the comparison
		in.mu.Lock()
		defer in.mu.Unlock()
		in.posts[r.Header.Get("Idempotency-Key")] = post.Pipeline + " " + post.Event
	}))
	t.Cleanup(in.Close)
	return in
}

func (in *inbox) String() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	var all []string
	for _, post := range in.posts {
		all = append(all, post)
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// idem runs a command to its end, and returns all that it printed.
func idem(t *testing.T, dir string, wantStatus int, args ...string) string {
	t.Helper()
	p, err := launch(dir, os.Environ(), args...)
	must(t, err)
	stdout, status := p.wait()
	if status != wantStatus {
		t.Fatalf("idem %s: exit status %d: %s%s", args, status, stdout, p.said())
	}
	return stdout + p.said()
}

func TestAScheduleOutlastsOutagesOfPostgresS3AndTemporal(t *testing.T) {
	db, s3, hook, dir := sqltest.Postgres(t), s3test.MinIO(t), newInbox(t), t.TempDir()
	database, plugDatabase := unplugged(t, db.Address)
	endpoint, plugS3 := unplugged(t, s3.URL)
	t.Setenv("AWS_ENDPOINT_URL_S3", endpoint)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	bucket := s3.Bucket(t)

	// It is about noon in this zone, so that the date does not change during the test.
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	must(t, err)
	date := time.Now().In(zone).AddDate(0, 0, -1).Format(time.DateOnly)
	must(t, os.WriteFile(filepath.Join(dir, date+".csv"), []byte("id,day\n1,"+date+"\n"), 0o600))
	serve := func() (*process, string) {
		p, err := launch(dir, os.Environ(), append(serveArgs, ".")...)
		must(t, err)
		t.Cleanup(p.kill)
		ready, err := p.ready()
		must(t, err)
		return p, ready.Address
	}
	define := func(cron string) {
		for name, sink := range map[string]string{
			"table": fmt.Sprintf("{database: %q, table: facts, date_column: day}", database), "lake": "{path: '" + bucket + "/{date}'}",
		} {
			text := fmt.Sprintf("source: {path: '{date}.csv'}\nsink: %s\ntimezone: %s\nschedule: {cron: '%s'}\nalerts: {webhook: '%s'}", sink, zone, cron, hook.URL)
			must(t, os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o600))
		}
	}
	define("* * * * *")
	server, address := serve()
	// The Schedules fire by the clock, and only once.
	define(fmt.Sprintf("%d * * * *", time.Now().Add(75*time.Second).Minute()))
	idem(t, dir, 0, "schedule", "set", ".", "--address", address)
	await := func(what string, happened func() bool) {
		t.Helper()
		for range 3 { // the clock and the pauses take longer than one wait
			if eventually(happened) {
				return
			}
		}
		t.Fatalf("%s did not happen. The posts are %q, and serve said:\n%s", what, hook, server.said())
	}
	await("the failure", func() bool { return hook.String() == "lake failed, table failed" })
	await("the pause", func() bool {
		return strings.Count(idem(t, dir, 0, "schedule", "list", "--json", "--address", address), `"retrying"`) == 2
	})

	server.kill()
	plugDatabase()
	plugS3()
	server, _ = serve()
	await("the recovery", func() bool { return hook.String() == "lake failed, lake recovered, table failed, table recovered" })
	db.Want("SELECT id FROM facts", "1")
	if files := s3.List(t, bucket+"/"+date+"/"); len(files) == 0 {
		t.Error("S3 has no files of the date")
	}
}

func TestCommandsWithoutAServerPostAlertsThemselves(t *testing.T) {
	hook, dir := newInbox(t), t.TempDir()
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("p.yaml", "source: {path: in.csv}\nchecks: [{min_rows: 2}]\nsink: {path: 'out/{date}'}\nalerts: {webhook: '${HOOK}'}")
	write("in.csv", "id\n1\n")
	run := []string{"run", "p.yaml", "--date", "2024-03-01"}
	for _, said := range []string{idem(t, dir, 0, "validate", "p.yaml"), idem(t, dir, 1, run...)} {
		if !strings.Contains(said, "HOOK is not set") {
			t.Errorf("no warning in: %s", said)
		}
	}
	t.Setenv("HOOK", hook.URL)
	idem(t, dir, 1, run...)
	idem(t, dir, 1, run...)
	write("in.csv", "id\n1\n2\n")
	idem(t, dir, 0, "backfill", "p.yaml", "--from", "2024-03-01", "--to", "2024-03-01")
	if hook.String() != "p failed, p recovered" {
		t.Errorf("the posts are %q", hook)
	}
}

func TestACommandBesideServeLeavesTheAlertsToIt(t *testing.T) {
	hook, dir := newInbox(t), t.TempDir()
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("p.yaml", "source: {path: in.csv}\nchecks: [{min_rows: 2}]\nsink: {path: 'out/{date}'}\nalerts: {webhook: '"+hook.URL+"'}")
	write("in.csv", "id\n1\n")
	server, err := launch(dir, os.Environ(), append(serveArgs, ".")...)
	must(t, err)
	t.Cleanup(server.kill)
	ready, err := server.ready()
	must(t, err)
	t.Setenv("TEST_LASTING_ADDRESS", ready.Address)
	posted := func(want string) {
		t.Helper()
		if !eventually(func() bool { return hook.String() == want }) {
			t.Fatalf("the posts are %q, want %q", hook, want)
		}
	}
	run := []string{"run", "p.yaml", "--date", "2024-03-01"}
	idem(t, dir, 1, append(run, "--address", ready.Address)...)
	posted("p failed")
	idem(t, dir, 1, run...)
	write("in.csv", "id\n1\n2\n")
	idem(t, dir, 0, run...)
	posted("p failed, p recovered")
}
