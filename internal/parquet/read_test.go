package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
)

func fileOf(t failer, b arrow.RecordBatch) []byte {
	t.Helper()
	_, to := checkRoundTrip(t, b, nil, defaultLimits)
	return to.files["part-00000.parquet"]
}

func TestScanReadsOnlyTheNamedColumns(t *testing.T) {
	b := fromJSON(t, `[{"a":1,"k":5,"s":{"x":2},"z":"p"}, {"a":3,"k":4}]`,
		field("a", intType), field("k", intType), field("s", arrow.StructOf(field("x", intType))), field("z", textType))
	listing, to := checkRoundTrip(t, b, []string{"k"}, defaultLimits)
	for columns, want := range map[string][]string{"k": {"4", "5"}, "Z k z": {"4,null", `5,"p"`}, "s": {"null", "[2]"}} {
		r, err := Scan(t.Context(), listing, to.opener, strings.Fields(columns))
		must(t, err)
		wantLines(t, lines(t, r), want)
	}
	_, err := Scan(t.Context(), listing, to.opener, []string{"x"})
	wantFault(t, err, fault.Settings, `no column "x"`)

	delete(to.files, listing.Files[0].Name)
	if _, err := Scan(t.Context(), listing, to.opener, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestScanOfFilesThatDiffer(t *testing.T) {
	a, b := field("a", intType), field("b", textType)
	scan := func(second arrow.RecordBatch) batch.Reader {
		to := newMemoryTarget()
		to.files["1"], to.files["2"] = fileOf(t, fromJSON(t, `[{"a":1,"b":"x"}]`, a, b)), fileOf(t, second)
		r, err := Scan(t.Context(), Listing{Files: []File{
			{Name: "1", Bytes: int64(len(to.files["1"]))}, {Name: "2", Bytes: int64(len(to.files["2"]))},
		}}, to.opener, nil)
		must(t, err)
		return r
	}
	wantLines(t, lines(t, scan(fromJSON(t, `[{"a":2,"b":"y"}]`, b, a))), []string{`1,"x"`, `2,"y"`})
	wantLines(t, lines(t, scan(fromJSON(t, `[{"b":"y"}]`, b))), []string{`1,"x"`, `null,"y"`})
	for _, other := range []arrow.Field{field("a", textType), field("c", intType)} {
		var last error
		for _, err := range batch.All(scan(fromJSON(t, `[{}]`, other))) {
			last = err
		}
		wantFault(t, last, fault.Data, `"2"`, "must agree")
	}
}

func TestChunksNumberTheirRowsAndStaySmall(t *testing.T) {
	const rows, valueBytes = 1000, 20_000
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field("s", textType)}, nil))
	b.Field(0).(*array.StringBuilder).AppendValues(slices.Repeat([]string{strings.Repeat("x", valueBytes)}, rows), nil)
	content := fileOf(t, b.NewRecordBatch())
	chunks, err := chunksOf(bytes.NewReader(content), len(content))
	must(t, err)
	var seen, covered int64
	for _, chunk := range chunks {
		if chunk.Line(0) != seen+1 || chunk.Rows*valueBytes > batchBytes {
			t.Errorf("after %d rows comes a chunk of %d from row %d", seen, chunk.Rows, chunk.Line(0))
		}
		seen, covered = seen+int64(chunk.Rows), covered+chunk.Bytes
	}
	if seen != rows || covered != int64(len(content)) {
		t.Errorf("the chunks cover %d rows and %d bytes", seen, covered)
	}
}

func mixedFile(t failer) []byte {
	return fileOf(t, randomBatch(1, 40, []arrow.Field{
		newField("s", textType, batch.MeaningJSON), field("n", intType), field("d", &arrow.Decimal128Type{Precision: 30}),
		field("m", arrow.MapOf(textType, arrow.StructOf(field("l", arrow.ListOf(textType)), field("b", arrow.FixedWidthTypes.Boolean)))),
	}, []spread{{5, 0.2}, {1 << 40, 0.2}}))
}

// checkDamaged wants either a fault that names the file, or values that can be used.
func checkDamaged(t *testing.T, content []byte) (refused bool) {
	t.Helper()
	chunks, err := chunksOf(bytes.NewReader(content), len(content))
	if err != nil {
		wantFault(t, err, fault.Data, "in.parquet")
	}
	for _, chunk := range chunks {
		for _, column := range chunk.Columns {
			for row := range chunk.Rows {
				cell(column.Values, row)
			}
		}
	}
	return err != nil
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestDamagedFilesNeverPanic(t *testing.T) {
	content := mixedFile(t)
	for _, wrong := range [][]byte{nil, []byte("a,b\n1,2\n3,4\n5,6\n"), content[:len(content)-1], content[:len(content)/2], content[100:]} {
		if !checkDamaged(t, wrong) {
			t.Errorf("%d wrong bytes pass for Parquet", len(wrong))
		}
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for at := range content {
		damaged := slices.Clone(content)
		damaged[at] ^= byte(1 + rng.IntN(255))
		before := allocated()
		checkDamaged(t, damaged)
		if cost := allocated() - before; cost > 2*maxBufferBytes {
			t.Errorf("damage to byte %d cost %d bytes", at, cost)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(mixedFile(f))
	f.Fuzz(func(t *testing.T, content []byte) { checkDamaged(t, content) })
}

// flaky fails one read.
type flaky struct {
	io.ReaderAt
	readsLeft atomic.Int64
	err       error
}

func (f *flaky) ReadAt(p []byte, offset int64) (int, error) {
	if f.readsLeft.Add(-1) == -1 {
		return 0, f.err
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestFailureToReadIsNotTakenForDamage(t *testing.T) {
	large := fileOf(t, randomBatch(1, 140_000, []arrow.Field{field("a", intType), field("b", intType)}, []spread{{1 << 40, 0}}))
	if len(large) <= smallFileBytes {
		t.Fatal("the large file would be read at once")
	}
	for _, content := range [][]byte{mixedFile(t), large} {
		for reads := int64(0); ; reads++ {
			file := &flaky{ReaderAt: bytes.NewReader(content), err: fmt.Errorf("connection reset: %w", io.ErrUnexpectedEOF)}
			file.readsLeft.Store(reads)
			_, err := chunksOf(file, len(content))
			if file.readsLeft.Load() >= 0 {
				must(t, err)
				break
			}
			if wantFault(t, err, fault.Transient, "in.parquet"); !errors.Is(err, file.err) {
				t.Errorf("read %d failed, and gave %v", reads+1, err)
			}
		}
	}
}
