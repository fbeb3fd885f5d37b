package duck

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/period"
)

func open(t *testing.T) *Session {
	t.Helper()
	s, err := Open(t.Context(), period.Period{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func ask(t *testing.T, s *Session, query string) string {
	t.Helper()
	answer, err := s.text(query)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestRefusalsCoverTheCatalogue(t *testing.T) {
	s := open(t)
	unstable := strings.Fields(ask(t, s, `SELECT string_agg(DISTINCT function_name, ' ') FROM duckdb_functions() WHERE stability <> 'CONSISTENT'`))
	if !slices.Contains(unstable, "random") {
		t.Fatalf("the catalogue lists %q", unstable)
	}
	for _, name := range unstable {
		if refusal(name, 0) == "" && name != "error" { // error() fails alike every time
			t.Errorf("%s() is unstable, but allowed", name)
		}
	}
	// Macros that read the catalogue, as some for PostgreSQL's clients do, find it the same every time: it is empty.
	refused := slices.Concat(clockFunctions, randomFunctions, stateFunctions)
	calls := regexp.MustCompile(`(?i)\b(` + strings.Join(refused, "|") + `)"?\(|\b(` + strings.Join(clockWords, "|") + `)\b`)
	macros := ask(t, s, `SELECT string_agg(function_name || ' ' || macro_definition, chr(1)) FROM duckdb_functions() WHERE function_type = 'macro'`)
	for macro := range strings.SplitSeq(macros, "\x01") {
		if name, body, _ := strings.Cut(macro, " "); calls.MatchString(body) && refusal(name, 0) == "" {
			t.Errorf("%s() is %s, but allowed", name, body)
		}
	}
}

func TestInstancesAreShutIn(t *testing.T) {
	s, file := open(t), filepath.Join(t.TempDir(), "other.csv")
	if err := os.WriteFile(file, []byte("a\n1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := s.exec("FROM read_csv(" + Literal(file) + ")"); err == nil || !strings.Contains(err.Error(), "disabled") {
		t.Errorf("reading a file gave %v", err)
	}
	const settings = `SELECT concat_ws(' ', current_setting('threads'), current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions'))`
	if got := ask(t, s, settings); got != "1 false false" {
		t.Errorf("got %s", got)
	}
}

func TestSessionsShareInstancesInTurn(t *testing.T) {
	first, second := open(t), open(t)
	used := first.instance
	if used == second.instance {
		t.Fatal("two open sessions have one instance")
	}
	if err := first.exec(defineParameters(period.Period{}, false)); err != nil {
		t.Fatal(err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if third := open(t); third.instance != used || third.exec("SELECT "+parameters["$run_date"]) == nil {
		t.Error("a session should get the idle instance, and nothing of the last session's")
	}
}

func TestSweepRemovesOnlyAbandonedFolders(t *testing.T) {
	parent := t.TempDir()
	live, abandoned, fresh, foreign := scratchName(parent), scratchName(parent), scratchName(parent), filepath.Join(parent, "other")
	for _, path := range []string{live, abandoned, fresh, foreign} {
		lock, err := makeScratch(path)
		if err != nil {
			t.Fatal(err)
		}
		if path == live {
			defer lock.Close()
		} else if err := lock.Close(); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{live, abandoned, foreign} {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	removeAbandoned(parent)
	for _, path := range []string{live, abandoned, fresh, foreign} {
		if _, err := os.Stat(path); (err != nil) != (path == abandoned) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestEveryHalfSurvivesAsAFloat(t *testing.T) {
	for half := range math.MaxUint16 + 1 {
		if got := floatToHalf(halfToFloat(uint16(half))); got != uint16(half) {
			t.Fatalf("%#x came back as %#x", half, got)
		}
	}
	if got := halfToFloat(1); got != 0x1p-24 {
		t.Errorf("the least half is %g", got)
	}
}
