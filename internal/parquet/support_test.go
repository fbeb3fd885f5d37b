package parquet

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/store"
	"github.com/idemdata/idem/internal/testenv"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

var (
	textType = arrow.BinaryTypes.String
	intType  = arrow.PrimitiveTypes.Int64
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantFault(t *testing.T, err error, kind fault.Kind, words ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got %v (%q), want a %q fault that says %q", err, fault.KindOf(err), kind, words)
	}
}

// memoryTarget is a Target in memory that counts its open files.
type memoryTarget struct {
	mu             sync.Mutex
	files          map[string][]byte
	open, mostOpen int
	// fail, if set, is asked before each "create", "write" and "close".
	fail func(step string) error
}

func newMemoryTarget() *memoryTarget { return &memoryTarget{files: map[string][]byte{}} }

func (s *memoryTarget) do(step string, action func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if step == "close" {
		s.open--
	}
	if s.fail != nil {
		if err := s.fail(step); err != nil {
			return err
		}
	}
	action()
	return nil
}

func (s *memoryTarget) Create(_ context.Context, name string) (io.WriteCloser, error) {
	return memoryWriter{s, name}, s.do("create", func() {
		s.open++
		s.mostOpen = max(s.mostOpen, s.open)
	})
}

type memoryWriter struct {
	*memoryTarget
	name string
}

func (f memoryWriter) Write(p []byte) (int, error) {
	return len(p), f.do("write", func() { f.files[f.name] = append(f.files[f.name], p...) })
}

func (f memoryWriter) Close() error { return f.do("close", func() {}) }

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func (s *memoryTarget) opener(_ context.Context, name string) (store.File, error) {
	content, ok := s.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return memoryFile{bytes.NewReader(content)}, nil
}

// folder is a Target on disk.
type folder string

func (f folder) Create(_ context.Context, name string) (io.WriteCloser, error) {
	path := filepath.Join(string(f), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.Create(path)
}

func (f folder) opener(_ context.Context, name string) (store.File, error) {
	return os.Open(filepath.Join(string(f), name))
}

func fromJSON(t failer, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	must(t, err)
	return b
}

func field(name string, t arrow.DataType) arrow.Field { return newField(name, t, "") }

func whole(b arrow.RecordBatch) batch.Reader { return batch.Of(b.Schema(), b) }

// cut returns b in batches of the given sizes, over and over.
func cut(b arrow.RecordBatch, sizes ...int) batch.Reader {
	var batches []arrow.RecordBatch
	for at, i := int64(0), 0; at < b.NumRows(); i++ {
		end := min(at+int64(sizes[i%len(sizes)]), b.NumRows())
		batches, at = append(batches, b.NewSlice(at, end)), end
	}
	return batch.Of(b.Schema(), batches...)
}

// cell spells a value exactly.
func cell(a arrow.Array, i int) string {
	if a.DataType().ID() == arrow.NULL || a.IsNull(i) {
		return "null"
	}
	var inner []string
	switch a := a.(type) {
	case *array.String:
		return fmt.Sprintf("%q", a.Value(i))
	case *array.Timestamp:
		return fmt.Sprint(int64(a.Value(i)))
	case *array.Decimal128:
		return a.Value(i).BigInt().String()
	case *array.Decimal256:
		return a.Value(i).BigInt().String()
	case *array.Struct:
		for f := range a.NumField() {
			inner = append(inner, cell(a.Field(f), i))
		}
	case array.ListLike:
		for item, end := a.ValueOffsets(i); item < end; item++ {
			inner = append(inner, cell(a.ListValues(), int(item)))
		}
	default:
		return a.ValueStr(i)
	}
	return "[" + strings.Join(inner, " ") + "]"
}

// lines reads and closes r, and spells each row.
func lines(t failer, r batch.Reader) []string {
	t.Helper()
	var all []string
	for b, err := range batch.All(r) {
		must(t, err)
		for row := range int(b.NumRows()) {
			var cells []string
			for _, column := range b.Columns() {
				cells = append(cells, cell(column, row))
			}
			all = append(all, strings.Join(cells, ","))
		}
	}
	must(t, r.Close())
	return all
}

func wantLines(t failer, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d is\n%.500s, want\n%.500s", i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
}

// chunksOf reads a file as a source.
func chunksOf(file io.ReaderAt, size int) ([]*raw.Chunk, error) {
	stream, err := Open("in.parquet", file, int64(size))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var chunks []*raw.Chunk
	for {
		piece, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return chunks, nil
		} else if err != nil {
			return nil, err
		}
		chunk, err := piece()
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
}

// sourceOf reads a file as a source, into batches.
func sourceOf(t failer, content []byte) batch.Reader {
	t.Helper()
	chunks, err := chunksOf(bytes.NewReader(content), len(content))
	must(t, err)
	var batches []arrow.RecordBatch
	for _, chunk := range chunks {
		var fields []arrow.Field
		var columns []arrow.Array
		for _, c := range chunk.Columns {
			fields, columns = append(fields, newField(c.Name, c.Values.DataType(), c.Meaning)), append(columns, c.Values)
		}
		batches = append(batches, array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(chunk.Rows)))
		chunk.Release()
	}
	return batch.Of(batches[0].Schema(), batches...)
}
