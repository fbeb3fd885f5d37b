package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store/disk"
	"github.com/idemdata/idem/pipeline"
)

func TestATableIsNeverReadAsPlainFiles(t *testing.T) {
	const rows = "id\n1\n"
	files := map[string]string{
		"delta/_delta_log/0.json": "{}", "delta/dt=2024-03-01/k=1/a.parquet": rows, "delta/b.parquet": rows,
		"ice/metadata/00001-a.metadata.json": "{}", "ice/data/dt=2024-03-01/a.parquet": rows,
		"hudi/.hoodie/hoodie.properties": "a=b", "hudi/2024/03/.hoodie_partition_metadata": "a=b", "hudi/2024/03/a.parquet": rows,
		"data/_delta_log/0.json": "{}", "data/k=1/a.parquet": rows,
		"paimon/snapshot/LATEST": "1", "paimon/bucket-0/a.parquet": rows,
		"acid/delta_0000001_0000001_0000/a":  rows,
		"plain/data/dt=2024-03-01/a.parquet": rows, "plain/metadata/notes.json": "{}", "delta_feed/a.csv": rows,
	}
	for path, format := range map[string]string{
		"delta": "Delta Lake", "delta/*.parquet": "Delta Lake", "delta/dt={date}/": "Delta Lake", "delta/dt={date}/k=1/*": "Delta Lake",
		"d*/b.parquet": "Delta Lake", "ice/": "Iceberg", "ice/data": "Iceberg", "ice/data/dt={date}": "Iceberg", "ice/**/*.parquet": "Iceberg",
		"data/k=1": "Delta Lake", "ice/data/*/*": "Iceberg", "hudi": "Hudi", "hudi/{yyyy}/{mm}": "Hudi", "paimon": "Paimon", "acid": "Hive ACID",
		"delta/b.parquet": "", "plain/data/dt={date}": "", "d*/*.csv": "",
	} {
		_, err := newSource(t, pipeline.Source{Path: path}, files, disk.Store{}).Pin(t.Context(), day, nil)
		if format == "" && err != nil || format != "" && (fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), format)) {
			t.Errorf("%s: got %v, want a refusal of %q", path, err, format)
		}
	}
}

func TestFilesThatDescribeTheDataAreNoRows(t *testing.T) {
	for _, name := range []string{"manifest", "manifest.json", "unload_manifest", "README.md", "a.jsonl.md5", "SHA256SUMS", "a.csv.metadata"} {
		files := map[string]string{"in/a.jsonl": `{"id":1}`, "in/" + name: `{"id":2}`}
		with := func(settings pipeline.Source) (string, error) {
			return read(t.Context(), newSource(t, settings, files, disk.Store{}), day)
		}
		_, err := with(pipeline.Source{Path: "in/"})
		if fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), `set path: "in/**/*.jsonl"`) {
			t.Errorf("%s: got %v", name, err)
		}
		for _, settings := range []pipeline.Source{{Path: "in/**/*.jsonl"}, {Path: "in/", Ready: "in/" + name}} {
			if got, err := with(settings); got != "id | 1" || err != nil {
				t.Errorf("%s with %s: got %q, %v", name, settings.Path, got, err)
			}
		}
		if got, err := with(pipeline.Source{Path: "in/{*.jsonl," + name + "}"}); !strings.Contains(got, "2") || err != nil {
			t.Errorf("%s, spelt out: got %q, %v", name, got, err)
		}
	}
}

func TestSparksCommitLogIsWarnedOf(t *testing.T) {
	s := newSource(t, pipeline.Source{Path: "in"}, map[string]string{"in/a.csv": "id\n1\n", "in/_spark_metadata/0": "v1"}, disk.Store{})
	if pin, err := s.Pin(t.Context(), day, nil); err != nil || len(pin.Warnings) != 1 {
		t.Errorf("got %q, %v", pin.Warnings, err)
	}
}

func TestALinkIntoATableIsRefused(t *testing.T) {
	files := map[string]string{"t/_delta_log/0.json": "{}", "t/dt=1/a.parquet": "id\n1\n"}
	s := newSource(t, pipeline.Source{Path: "link/"}, files, disk.Store{})
	if err := os.Symlink("t/dt=1", filepath.Join(s.pipeline.Dir, "link")); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Pin(t.Context(), day, nil); fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), "Delta Lake") {
		t.Errorf("got %v", err)
	}
}

func TestAJobsReportIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		path, data, other string
		warnings          int
	}{
		{"in", "a.json", "summary.json", 1}, {"in", "a.json", "job.log", 1}, {"in", "a.json", "a.done", 1},
		{"in/a*", "a.json", "job.log", 0}, {"in/{a*,job.log}", "a.json", "job.log", 0}, {"in", "a.log.1", "a.log", 0},
	} {
		s := newSource(t, pipeline.Source{Path: c.path}, map[string]string{"in/" + c.data: `{"id":1}`, "in/" + c.other: `{"rows":1}`}, disk.Store{})
		if pin, err := s.Pin(t.Context(), day, nil); err != nil || len(pin.Warnings) != c.warnings {
			t.Errorf("%v: got %q, %v", c, pin.Warnings, err)
		}
	}
}
