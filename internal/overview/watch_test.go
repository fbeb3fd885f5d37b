package overview

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

const (
	d1, d2, d3 = "2024-03-01", "2024-03-02", "2024-03-03"
	perDate    = "source: {path: 'in/{date}.csv', columns: {n: int}}"
)

// published returns a fixture whose pipeline p has one sound date.
func published(t *testing.T) *fixture {
	f := newFixture(t)
	f.define("p", perDate)
	f.write("in/"+d1+".csv", "n\n1\n")
	f.must(f.run("p", d1))
	return f
}

func TestThePageAndTheMetricsTellWhatIsWrong(t *testing.T) {
	f := published(t)
	f.define("reader", "source: {pipeline: p}")
	f.define("unfired", perDate+"\nschedule: {cron: 0 2 * * *}")
	f.must(f.run("reader", d1))
	f.write("in/"+d2+".csv", "n\n2\n")
	f.must(f.run("p", d2))
	f.look()
	f.write("in/"+d1+".csv", "n\n5\n")
	f.write("out/p/"+d2+"/stray.csv", "n\n")
	f.write("in/"+d3+".csv", "n\nwaived\n")
	if f.run("p", d3) == nil {
		t.Fatal("a bad value was published")
	}
	f.held.Broken = []string{"typo.yaml"}
	f.look()

	f.mentions(f.text(), "3 of 3 pipelines need attention", "1 late 1 failed 2 stale 1 damaged", "idem validate typo.yaml",
		"damaged "+d2+" first seen", "failed "+d3+" failed 2", "waived", "upstream-stale "+d1, "p "+d1+" is input-changed", "late since",
		"p.yaml --from "+d1+" --to "+d3+" --downstream")
	if strings.Contains(f.text(), "All pipelines at once") {
		t.Error("the page offers a command that would build history in the pipeline that has none")
	}
	metrics := f.metrics()
	f.mentions(metrics, `idem_late_dates{pipeline="unfired"} 1`, `idem_late_dates{pipeline="p"} 0`, `idem_failed_dates{pipeline="p"} 1`,
		`idem_stale_dates{pipeline="p"} 1`, `idem_stale_dates{pipeline="reader"} 1`, `idem_damaged_dates{pipeline="p"} 1`)

	rules, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "prometheus", "alerts.yaml"))
	f.must(err)
	for _, match := range regexp.MustCompile(`by \(pipeline\) \((\w+)\)`).FindAllStringSubmatch(string(rules), -1) {
		f.mentions(metrics, match[1]+`{pipeline="p"}`)
	}
	maps.DeleteFunc(f.held.Files, func(p *pipeline.Pipeline, _ string) bool { return p.Name == "unfired" })
	f.look()
	f.mentions(f.text(), "idem backfill pipelines --from "+d1)
}

func TestADateHasItsVersionsChecksAndQuarantine(t *testing.T) {
	f := newFixture(t)
	f.define("p", "source: {path: 'in/{date}.csv', columns: {n: int}, bad_rows: {max: 1}}\nchecks: [{not_null: [n]}, {min_rows: 5, warn: true}]")
	for _, rows := range []string{"n\n1\n", "n\n1\n2\noops\n"} {
		f.write("in/"+d1+".csv", rows)
		f.must(f.run("p", d1))
	}
	f.look()
	d := f.dates("p").Dates[0]
	if *d.Rows != 2 || d.Rejected != 1 || len(d.Versions) != 2 || d.Versions[1].Text != "retired" || d.Versions[0].Workflow != "p/"+d1 {
		t.Errorf("the date is %+v", d)
	}
	f.mentions(strings.Join(d.Checks, ", "), "passed, warned: ")
}

func TestReloadingDoesNotLookAgain(t *testing.T) {
	f := published(t)
	f.look()
	f.write("in/"+d1+".csv", "n\n2\n")
	f.mentions(f.text(), "All is well")
	f.pass(pagePace.age(f.watcher.cost()))
	f.mentions(f.metrics(), `idem_stale_dates{pipeline="p"} 0`)
	f.text()
	f.watcher.looking.Wait()
	f.mentions(f.text(), "p needs attention")
}

func TestAFailedLookKeepsTheLastCounts(t *testing.T) {
	f := published(t)
	f.define("reader", "source: {pipeline: p}")
	f.must(f.run("reader", d1))
	f.write("in/"+d2+".csv", "n\n2\n")
	f.must(f.run("p", d2))
	f.write("in/"+d1+".csv", "n\n2\n")
	f.look()
	entry := "out/p.idem/dates/" + d2 + "/entry.json"
	sound, err := os.ReadFile(filepath.Join(f.dir, entry))
	f.must(err)
	f.write(entry, `{"format": 99}`)
	f.look()
	f.mentions(f.text(), "cannot be looked at", "Last seen", "ledger format 99")
	f.mentions(f.metrics(), `idem_status_success{pipeline="p"} 0`, `idem_stale_dates{pipeline="p"} 1`, `idem_stale_dates{pipeline="reader"} 1`)
	f.write(entry, string(sound))
	f.look()
	f.mentions(f.metrics(), `idem_status_success{pipeline="p"} 1`)
}

func TestAServerThatHangsHidesNoOtherPipeline(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it lets clients connect, and never answers
	f := published(t)
	f.must(err)
	defer silent.Close()
	t.Setenv("AWS_ENDPOINT_URL", "http://"+silent.Addr().String())
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://"+silent.Addr().String())
	for _, name := range []string{"a", "b", "c"} {
		f.define(name, "start: "+d1+"\nsource: {path: 's3://bucket/{date}.csv'}")
	}
	f.look("p")
	f.mentions(f.text(), "Still looking at 3 of 4 pipelines", "up to date")
	f.write("in/"+d1+".csv", "n\n2\n")
	f.look("p")
	f.mentions(f.text(), "gives no answer")
	f.mentions(f.metrics(), `idem_status_success{pipeline="c"} 0`, `idem_stale_dates{pipeline="p"} 1`)
}

func TestTheValuesOfVariablesStayOffThePage(t *testing.T) {
	t.Setenv("TOKEN", "s3cr3t-value")
	f := newFixture(t)
	f.define("p", "source: {path: 'in/${TOKEN}/{date}.csv'}\nalerts: {deadline: 1h}")
	f.look()
	for _, shown := range []string{f.text(), f.dates("p").Dates[0].Reason} {
		if f.mentions(shown, "${TOKEN}"); strings.Contains(shown, "s3cr3t") {
			t.Errorf("the secret is in %q", shown)
		}
	}
}

func TestThePageIsReadOnly(t *testing.T) {
	f := published(t)
	reply := httptest.NewRecorder()
	f.watcher.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/status", nil))
	got := []int{reply.Code, get(f.watcher, "/status?dates=other").Code}
	if want := []int{http.StatusMethodNotAllowed, http.StatusNotFound}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	f.mentions(get(f.watcher, "/status").Header().Get("Content-Security-Policy"), "default-src 'none'")
}

func TestNamespaceURL(t *testing.T) {
	for ui, want := range map[string]string{
		"http://ui:8233/":            "http://ui:8233/namespaces/data",
		"https://ui/namespaces/mine": "https://ui/namespaces/mine",
		"javascript:alert(1)":        "",
		"http://me:secret@ui":        "",
		"ui:8233":                    "",
	} {
		if got, err := NamespaceURL(ui, "data"); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gives %q and %v, want %q", ui, got, err, want)
		}
	}
}
