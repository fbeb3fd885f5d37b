package overview

import (
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

// fixture is a folder of pipelines, and a Watcher of them whose clock can be put forward.
type fixture struct {
	testing.TB
	dir       string
	held      Held
	pipelines []*pipeline.Pipeline
	watcher   *Watcher
	ahead     atomic.Int64
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, dir: t.TempDir(), held: Held{Files: map[*pipeline.Pipeline]string{}}}
	f.watcher = Watch(Page{Program: "idem", Paths: []string{"pipelines"}}, nil, func() Held { return f.held })
	f.watcher.now = func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
	t.Cleanup(f.watcher.Close)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(name, content string) string {
	f.Helper()
	path := filepath.Join(f.dir, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// define adds a pipeline that writes to out/NAME.
func (f *fixture) define(name, definition string) {
	f.Helper()
	path := f.write(name+".yaml", definition+"\nsink: {path: 'out/"+name+"/{date}'}")
	p, err := pipeline.Load(path)
	f.must(err)
	f.held.Files[p], f.pipelines = path, append(f.pipelines, p)
}

// run takes a date through a run's steps.
func (f *fixture) run(name, date string) error {
	l := look{graph: project.New(f.pipelines), jobs: map[string]*engine.Job{}}
	defer l.close()
	job, err := l.job(name)
	f.must(err)
	pinned, err := job.Read(f.Context(), wire.Request{Date: date, Run: ledger.Run{Workflow: name + "/" + date, ID: rand.Text()}})
	if err != nil {
		return err
	}
	staged, err := job.Transform(f.Context(), pinned, nil)
	if err != nil {
		return err
	}
	f.must(job.Clear(f.Context(), staged))
	_, err = job.Write(f.Context(), staged.Ref)
	return err
}

func (f *fixture) pass(d time.Duration) { f.ahead.Add(int64(d)) }

// look lets enough time pass for a new round of looks, and waits for the end of those at some pipelines, or at all.
func (f *fixture) look(names ...string) {
	f.pass(time.Hour)
	f.watcher.current(scrapePace)
	for _, one := range f.watcher.watched {
		f.watcher.mu.Lock()
		name, done := one.Name, one.done
		f.watcher.mu.Unlock()
		if len(names) == 0 || slices.Contains(names, name) {
			<-done
		}
	}
}

func get(handler http.Handler, target string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, target, nil))
	return reply
}

var markup = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>|<.*?>`)

// text returns the words of the served page.
func (f *fixture) text() string {
	page := get(f.watcher, "/status").Body.String()
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(page, " "))), " ")
}

func (f *fixture) dates(name string) (dates datesJSON) {
	f.Helper()
	unpacked, err := gzip.NewReader(get(f.watcher, "/status?dates="+name).Body)
	f.must(err)
	f.must(json.NewDecoder(unpacked).Decode(&dates))
	return dates
}

func (f *fixture) metrics() string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(f.watcher)
	return get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/metrics").Body.String()
}

func (f *fixture) mentions(text string, wanted ...string) {
	f.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			f.Errorf("no %q in:\n%s", want, text)
		}
	}
}
