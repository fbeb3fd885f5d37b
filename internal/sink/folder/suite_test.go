package folder

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/sink/sinktest/hivetest"
	"github.com/idemdata/idem/pipeline"
)

// noExchangeVariable reaches the processes that the suite kills, too.
const noExchangeVariable = "IDEM_TEST_NO_EXCHANGE"

func TestMain(m *testing.M) {
	sinktest.Main(func(p *pipeline.Pipeline, calendar period.Calendar) (sink.Sink, error) {
		s, err := New(p, calendar)
		if err == nil && os.Getenv(noExchangeVariable) != "" {
			s.disk.exchange = func(_, _ string) error { return syscall.EINVAL }
		}
		return s, err
	})
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Place { return placeAt(t, "{run_id}") })
}

func TestConformanceWithoutExchangeAndSeveralLevels(t *testing.T) {
	t.Setenv(noExchangeVariable, "1")
	sinktest.Run(t, func(t *testing.T) sinktest.Place { return placeAt(t, "{yyyy}/{mm}/{dd}/data") })
}

func placeAt(t *testing.T, layout string) sinktest.Place {
	root := filepath.Join(t.TempDir(), "out")
	folder := func(date period.Period) string { return filepath.Join(root, date.Expand(layout)) }
	return sinktest.Place{
		Sink: pipeline.Sink{Path: root + "/" + layout, PartitionBy: []string{sinktest.StateColumn}},
		Read: func(date period.Period) []sinktest.Row { return hivetest.Rows(t, readTree(t, folder(date))) },
		Plant: func(date period.Period, rows []sinktest.Row) {
			for name, data := range hivetest.Files(t, date, rows) {
				write(t, filepath.Join(folder(date), name), string(data))
			}
		},
		Damage: func(date period.Period) {
			must(t, os.Remove(filepath.Join(folder(date), "state=NY", "part-00000.parquet")))
		},
		SetEntry: func(date period.Period, stored []byte) {
			path := filepath.Join(root+".idem", "dates", date.String(), "entry.json")
			if must(t, os.Remove(path)); stored != nil {
				write(t, path, string(stored))
			}
		},
		Whole:       func(date period.Period) bool { return exists(folder(date)) },
		Fingerprint: func(date period.Period) string { return fingerprint(t, folder(date)) },
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(content), 0o666))
}

func walk(t testing.TB, dir string, visit func(name string, info fs.FileInfo)) {
	t.Helper()
	if exists(dir) {
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				visit(strings.TrimPrefix(path, dir+"/"), info)
			}
			return err
		}))
	}
}

func readTree(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	walk(t, dir, func(name string, info fs.FileInfo) {
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			files[name] = data
		}
	})
	return files
}

func fingerprint(t testing.TB, dir string) string {
	t.Helper()
	var all strings.Builder
	walk(t, dir, func(name string, info fs.FileInfo) {
		fmt.Fprintln(&all, name, info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano())
	})
	return all.String()
}
