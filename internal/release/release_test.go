package release

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/idemdata/idem"
	"github.com/idemdata/idem/internal/testenv"
)

const releasesDir = "testdata/releases"

var recording = flag.String("record", "", "store what this build offers and writes as the `release` of this name")

// TestMain puts this binary on PATH as idem, so that tests run it as whole processes.
func TestMain(m *testing.M) {
	testscript.Main(isolated{m}, map[string]func(){"idem": func() { idem.Main(idem.Options{}) }})
}

type isolated struct{ *testing.M }

func (m isolated) Run() int {
	defer testenv.Isolate()()
	return m.M.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachRelease runs test on every release's copy of a file. With -record it
// first stores what write returns, unless that release has the file already.
func eachRelease(t *testing.T, file string, write func(*testing.T) []byte, test func(t *testing.T, stored []byte)) {
	if *recording != "" {
		path := filepath.Join(releasesDir, *recording, file)
		if _, err := os.Stat(path); os.IsNotExist(err) {
			t.Run("record", func(t *testing.T) {
				check(t, os.MkdirAll(filepath.Dir(path), 0o755))
				check(t, os.WriteFile(path, write(t), 0o644))
			})
		}
	}
	releases, err := os.ReadDir(releasesDir)
	if len(releases) == 0 {
		t.Fatalf("there is no release in %s: %v", releasesDir, err)
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			stored, err := os.ReadFile(filepath.Join(releasesDir, release.Name(), file))
			check(t, err)
			test(t, stored)
		})
	}
}

// listing describes a build in lines of the form "subject: fact".
type listing []string

func (l *listing) add(subject, fact string) { *l = append(*l, subject+": "+fact) }

// mustKeep fails for each line of a release's listing that this one lacks. New lines pass.
func (l listing) mustKeep(t *testing.T, file string) {
	lines := slices.Compact(slices.Sorted(slices.Values(l)))
	write := func(*testing.T) []byte { return []byte(strings.Join(lines, "\n") + "\n") }
	eachRelease(t, file, write, func(t *testing.T, stored []byte) {
		released := strings.Split(strings.TrimSpace(string(stored)), "\n")
		for _, line := range released {
			if slices.Contains(lines, line) {
				continue
			}
			subject, _, _ := strings.Cut(line, ": ")
			now := "nothing in its place"
			for _, other := range lines {
				if strings.HasPrefix(other, subject+": ") && !slices.Contains(released, other) {
					now = other
				}
			}
			t.Errorf("users rely on a line of %s: restore what it describes\nreleased:   %s\nthis build: %s", file, line, now)
		}
	})
}

// extract returns a new folder with the files of an archive in testdata.
func extract(t *testing.T, name string) string {
	archive, err := txtar.ParseFile(filepath.Join("testdata", name))
	check(t, err)
	dir := t.TempDir()
	check(t, txtar.Write(archive, dir))
	return dir
}
