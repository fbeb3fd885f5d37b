package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/store"
	"github.com/idemdata/idem/internal/store/disk"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

var (
	days = period.Calendar{Unit: period.Day, Zone: time.UTC}
	day  = days.At(time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC))
)

// newSource writes files into a folder whose own name looks like a glob and a template.
func newSource(t *testing.T, settings pipeline.Source, files map[string]string, from store.Store) *Source {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a[1]{date}", "x=y")
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return New(&pipeline.Pipeline{Dir: dir}, settings, days, func(string) store.Store { return from }, Output{})
}

// read returns a date's header and rows as "a,b | 1,2".
func read(ctx context.Context, s *Source, date period.Period) (string, error) {
	pin, err := s.Pin(ctx, date, nil)
	if err != nil {
		return "", err
	}
	r, err := s.Open(ctx, date, source.Request{Token: pin.Token})
	if err != nil {
		return "", err
	}
	defer r.Close()
	rows := []string{strings.Join(batch.Names(r.Schema()), ",")}
	for b, err := range batch.All(r) {
		if err != nil {
			return "", err
		}
		for i := range int(b.NumRows()) {
			var cells []string
			for _, column := range b.Columns() {
				cells = append(cells, column.ValueStr(i))
			}
			rows = append(rows, strings.Clone(strings.Join(cells, ",")))
		}
	}
	return strings.Join(rows, " | "), nil
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func zstandard(text string) string {
	w, _ := zstd.NewWriter(nil)
	return string(w.EncodeAll([]byte(text), nil))
}

func TestAnInputOfNoBytesWarns(t *testing.T) {
	for content, want := range map[string]int{"": 1, "id\n": 0} {
		s := newSource(t, pipeline.Source{Path: "a.csv"}, map[string]string{"a.csv": content}, disk.Store{})
		if pin, err := s.Pin(t.Context(), day, nil); err != nil || len(pin.Warnings) != want {
			t.Errorf("%q: got %q, %v", content, pin.Warnings, err)
		}
	}
}

func TestFilesThatDisagreeOnTheDecimalMark(t *testing.T) {
	for _, files := range []map[string]string{
		{"a.csv": "id;n\n1;1,5\n", "b.csv": "id,n\n2,1.234\n"},
		{"a.csv": "id,n\n1,1.5\n", "b.csv": "id;n\n2;1,234\n"},
	} {
		got, err := read(t.Context(), newSource(t, pipeline.Source{Path: "*.csv"}, files, disk.Store{}), day)
		if fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), "b.csv, line 2") {
			t.Errorf("%q: got %q, %v", files, got, err)
		}
	}
}

func TestWhichFilesAreRead(t *testing.T) {
	const one, two = "id\n1\n", "id\n2\n"
	for _, tc := range []struct {
		name, path string
		files      map[string]string
		want       string
	}{
		{"hidden files", "in", map[string]string{"in/a.csv": one, "in/_SUCCESS": "", "in/.p.crc": "x", "in/_tmp/p.parquet": "x", "in/~$a.csv": "x", "in/empty": ""}, "id | 1"},
		{"hidden but named", "in/_e*.csv", map[string]string{"in/_export.csv": one, "in/a.csv": two}, "id | 1"},
		{"one level", "in/*.csv", map[string]string{"in/a.csv": one, "in/old/b.csv": two}, "id | 1"},
		{"any depth", "in/**/*.csv", map[string]string{"in/a.csv": one, "in/old/b.csv": two}, "id | 1 | 2"},
		{"matched folders", "in/{date}_*", map[string]string{"in/2024-03-01_a/p.csv": one, "in/2024-03-02_a/p.csv": two}, "id | 1"},
		{"brackets in a name", "report[1].csv", map[string]string{"report[1].csv": one, "report1.csv": two}, "id | 1"},
		{"a mark in each file", "*.csv", map[string]string{"a.csv": "\uFEFF" + one, "b.csv": "\uFEFF" + two}, "id | 1 | 2"},
		{"columns by name", "in/", map[string]string{"in/a.csv": "id,n\n1,5\n", "in/b.csv": "N, ID \n6,2\n"}, "id,n | 1,5 | 2,6"},
		{"hive keys", "in", map[string]string{"in/k=a%2Fb/p.csv": one, "in/k=__HIVE_DEFAULT_PARTITION__/p.csv": two}, "id,k | 2,(null) | 1,a/b"},
		{"compression by content", "in", map[string]string{"in/a.csv": gzipped(one) + gzipped("3\n"), "in/b.csv.zst": zstandard(two)}, "id | 1 | 3 | 2"},
		{"JSON by content", "in", map[string]string{"in/a": gzipped("\uFEFF{\"id\":1}\n"), "in/b.txt": `[ {"id": 2} ]`}, "id | 1 | 2"},
	} {
		got, err := read(t.Context(), newSource(t, pipeline.Source{Path: tc.path}, tc.files, disk.Store{}), day)
		if got != tc.want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", tc.name, got, err, tc.want)
		}
	}
}

func TestACutArchiveIsRefused(t *testing.T) {
	text := "id\n" + strings.Repeat("123456789\n", 50_000)
	for name, whole := range map[string]string{"a.csv.gz": gzipped(text), "a.csv.zst": zstandard(text), "a.jsonl.gz": gzipped(`{"id":1}`)} {
		_, err := read(t.Context(), newSource(t, pipeline.Source{Path: name}, map[string]string{name: whole[:len(whole)-5]}, disk.Store{}), day)
		if fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// meddler is the disk with stamps that never change, and a hook on each open.
type meddler struct {
	disk.Store
	opens  atomic.Int32
	onOpen func(n int32, path string)
}

func (m *meddler) Stat(ctx context.Context, path string) (store.Object, error) {
	object, err := m.Store.Stat(ctx, path)
	object.Stamp = "fixed"
	return object, err
}

func (m *meddler) Open(ctx context.Context, object store.Object) (store.File, error) {
	if n := m.opens.Add(1); m.onOpen != nil {
		m.onOpen(n, object.Path)
	}
	object.Stamp = ""
	return m.Store.Open(ctx, object)
}

func TestThePinIsCheckedOnTheBytesThatAreParsed(t *testing.T) {
	files := &meddler{onOpen: func(n int32, path string) {
		if n == 2 {
			_ = os.WriteFile(path, []byte("id\n2\n"), 0o644)
		}
	}}
	got, err := read(t.Context(), newSource(t, pipeline.Source{Path: "a.csv"}, map[string]string{"a.csv": "id\n1\n"}, files), day)
	if fault.KindOf(err) != fault.Moved {
		t.Errorf("got %q, %v", got, err)
	}
}

// A file is opened to hash it, to survey its date column, to split it, to survey its types or to read it.
func TestAPanicWhereverAFileIsReadFailsTheRun(t *testing.T) {
	for dateColumn, opens := range map[string]int32{"": 2, "day": 4} {
		for first := int32(1); first <= opens; first++ {
			files := &meddler{onOpen: func(n int32, _ string) {
				if n >= first {
					panic("boom")
				}
			}}
			settings := pipeline.Source{Path: "a.csv", DateColumn: dateColumn}
			s := newSource(t, settings, map[string]string{"a.csv": "day\n2024-03-01\n"}, files)
			for range 2 { // the retry must not wait for the attempt that panicked
				got, err := read(t.Context(), s, day)
				if fault.KindOf(err) != fault.Data || !strings.Contains(err.Error(), "panicked") {
					t.Errorf("date column %q, open %d: got %q, %v", dateColumn, first, got, err)
				}
			}
		}
	}
}

func TestAPanicReachesAllWhoWaitForTheValue(t *testing.T) {
	m := memo[int]{limit: 1}
	var waiting sync.WaitGroup
	for range 8 {
		waiting.Go(func() {
			if _, err := m.get(t.Context(), "key", func() (int, error) { panic("boom") }); fault.KindOf(err) != fault.Data {
				t.Errorf("got %v", err)
			}
		})
	}
	waiting.Wait()
}

func TestDatesShareOneSplit(t *testing.T) {
	text := "id,day\n"
	for i := range 20 {
		text += fmt.Sprintf("%d,2024-03-%02d\n", i, i+1)
	}
	files := &meddler{}
	s := newSource(t, pipeline.Source{Path: "a.csv", DateColumn: "day"}, map[string]string{"a.csv": text}, files)
	var afterFirst int32
	for i, date := 0, day; i < 20; i, date = i+1, date.Next() {
		if got, err := read(t.Context(), s, date); err != nil || got != fmt.Sprintf("id,day | %d,%s", i, date) {
			t.Fatalf("%s: %q, %v", date, got, err)
		}
		if i == 0 {
			afterFirst = files.opens.Load()
		}
	}
	if opens := files.opens.Load(); opens != afterFirst {
		t.Errorf("later dates opened the file %d more times", opens-afterFirst)
	}
	if err := os.RemoveAll(filepath.Join(os.Getenv("IDEM_CACHE_DIR"), "splits")); err != nil {
		t.Fatal(err)
	}
	if got, err := read(t.Context(), s, day); err != nil || got != "id,day | 0,2024-03-01" {
		t.Errorf("without the cache: %q, %v", got, err)
	}
}

func TestAJSONNumberKeepsItsPointAmongDecimalCommas(t *testing.T) {
	settings := pipeline.Source{Path: "a.jsonl", Decimal: ",", Thousands: ".", Columns: map[string]pipeline.Column{"n": {Type: "float"}}}
	rows := `{"n":1.234}` + "\n" + `{"n":"1.234,5"}` + "\n" + `{"n":-1.5e3}` + "\n" + `{"n":7}`
	got, err := read(t.Context(), newSource(t, settings, map[string]string{"a.jsonl": rows}, disk.Store{}), day)
	if want := "n | 1.234 | 1234.5 | -1500 | 7"; got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestAnAssumedEncodingWarns(t *testing.T) {
	const western, plain = "day,city\n2024-03-01,K\xf6ln\n", "day,city\n2024-03-01,Köln\n"
	for _, c := range []struct {
		files          map[string]string
		encoding, want string
	}{
		{files: map[string]string{"a.csv": western, "b.csv": plain}, want: `a.csv" is not UTF-8`},
		{files: map[string]string{"a.csv": plain, "b.csv": western, "c.csv": western}, want: `b.csv", are not UTF-8`},
		{files: map[string]string{"a.csv": "day,gr\xf6\xdfe\n2024-03-01,1\n"}, want: "set encoding: windows-1252"},
		{files: map[string]string{"a.jsonl": "{\"day\":\"2024-03-01\",\"city\":\"K\xf6ln\"}"}, want: `a.jsonl" is not UTF-8`},
		{files: map[string]string{"a.csv": western}, encoding: "latin1"},
		{files: map[string]string{"a.csv": plain}},
	} {
		for _, dateColumn := range []string{"", "day"} {
			first := newSource(t, pipeline.Source{Path: "*", DateColumn: dateColumn, Encoding: c.encoding}, c.files, disk.Store{})
			// The second source finds the first one's split on disk.
			for _, s := range []*Source{first, New(first.pipeline, first.settings, days, first.stores, Output{})} {
				got := warningsOf(t, s)
				if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.Contains(got[0], c.want)) {
					t.Errorf("%q with date column %q: the warnings are %q", c.files, dateColumn, got)
				}
			}
		}
	}
}

func warningsOf(t *testing.T, s *Source) []string {
	t.Helper()
	pin, err := s.Pin(t.Context(), day, nil)
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Open(t.Context(), day, source.Request{Token: pin.Token})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, err := range batch.All(r) {
		if err != nil {
			t.Fatal(err)
		}
	}
	return r.Report().Warnings
}
