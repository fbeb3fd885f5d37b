package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/idemdata/idem/internal/testenv"
)

func TestTheStatusPageShowsDataAsText(t *testing.T) {
	chromium := testenv.Program(t, "chromium")
	t.Parallel()
	const markup = `</script><img src=x>`
	sh := newShell(t)
	check(t, os.WriteFile(filepath.Join(sh.dir, "p.yaml"), []byte(`
source: {path: in.csv, date_column: day, columns: {n: int}}
sink: {path: "out/{run_id}"}`), 0o600))
	check(t, os.WriteFile(filepath.Join(sh.dir, "in.csv"), []byte("day,n\n2024-03-01,1\n2024-03-01,2\n2024-03-02,"+markup+"\n2024-03-03,3\n"), 0o600))
	sh.run("! idem backfill p.yaml --from 2024-03-01 --to 2024-03-03")
	sh.run("idem status p.yaml --from 2024-03-01 --to 2024-03-04 --html status.html")
	server := httptest.NewServer(http.FileServer(http.Dir(sh.dir)))
	defer server.Close()

	ctx := browser(t, chromium)
	evaluate := func(script string) string {
		t.Helper()
		text, err := chromedp.Run(ctx, chromedp.Evaluate[string](script))
		check(t, err)
		return text
	}
	check(t, chromedp.Do(ctx, chromedp.Navigate(server.URL+"/status.html"), chromedp.Click(`button.failed`)))
	if details := evaluate(`document.getElementById("details").innerText`); !strings.Contains(details, "2024-03-02") || !strings.Contains(details, markup) {
		t.Errorf("the details are %q", details)
	}
	for script, want := range map[string]string{
		`[...document.querySelectorAll("td button")].map(b => b.innerText).join("")`:     "#F#.",
		`[...document.querySelectorAll("rect")].map(r => r.getAttribute("height")) + ""`: "100,50",
		`document.images.length + performance.getEntriesByType("resource").length + ""`:  "0",
	} {
		if got := evaluate(script); got != want {
			t.Errorf("%s gives %q, want %q", script, got, want)
		}
	}
}
