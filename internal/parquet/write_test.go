package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/hive"
)

func names(listing Listing) []string {
	var all []string
	for _, file := range listing.Files {
		all = append(all, fmt.Sprint(file.Name, " ", file.Rows))
	}
	return all
}

func TestFolderNames(t *testing.T) {
	b := fromJSON(t, `[{"State":"07","day":"2024-03-01"}, {"State":"7"}, {"State":"CADIL"}, {"State":"Cadil"}, {"State":""}, {}, {"State":"../x"}]`,
		field("day", arrow.FixedWidthTypes.Date32), field("n", intType), field("State", textType))
	listing, err := Write(t.Context(), whole(b), []string{" state", "day"}, newMemoryTarget())
	must(t, err)
	const undated = "/day=" + hive.Null + "/part-00000.parquet "
	wantLines(t, names(listing), []string{
		"State=..%2Fx" + undated + "1", "State=07/day=2024-03-01/part-00000.parquet 1", "State=7" + undated + "1",
		"State=CADIL" + undated + "1", "State=Cadil" + undated + "1", "State=" + hive.Null + undated + "2",
	})
}

func TestKeysAreSpelledPlainly(t *testing.T) {
	for _, c := range []struct {
		t          arrow.DataType
		json, want string
	}{
		{intType, `-7`, "-7"},
		{arrow.FixedWidthTypes.Boolean, `true`, "true"},
		{arrow.PrimitiveTypes.Float64, `2`, "2.0"},
		{&arrow.Decimal128Type{Precision: 5, Scale: 3}, `"-0.05"`, "-0.050"},
		{batch.ArrowType("timestamp"), `"0001-01-01 09:30:00.25"`, "0001-01-01 09%3A30%3A00.25"},
		{batch.ArrowType("timestamptz"), `"9999-12-31T09:30:00Z"`, "9999-12-31 09%3A30%3A00+00%3A00"},
		{arrow.BinaryTypes.Binary, `"YS9i"`, "a%2Fb"},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, `"YS9i"`, "a%2Fb"},
		{arrow.Null, `null`, hive.Null},
	} {
		listing, _ := checkRoundTrip(t, fromJSON(t, `[{"k":`+c.json+`}]`, field("k", c.t), field("n", intType)), []string{"k"}, defaultLimits)
		wantLines(t, names(listing), []string{"k=" + c.want + "/part-00000.parquet 1"})
	}
}

func TestNoRowsMakeNoFiles(t *testing.T) {
	for _, fields := range [][]arrow.Field{nil, {field("k", textType), field("n", intType)}} {
		to := newMemoryTarget()
		listing, err := Write(t.Context(), batch.Of(arrow.NewSchema(fields, nil)), []string{"k"}, to)
		if err != nil || len(listing.Files) > 0 || listing.Partitions > 0 || to.mostOpen > 0 {
			t.Errorf("got %+v, %v", listing, err)
		}
	}
}

func TestWriteRefusesWhatItCannotKeep(t *testing.T) {
	k, n := field("k", textType), field("n", intType)
	for _, c := range []struct {
		first arrow.Field
		value string
		keys  []string
		kind  fault.Kind
		words string
	}{
		{k, `"a"`, []string{"x"}, fault.Settings, `no column "x"`},
		{k, `"a"`, []string{"k", "K"}, fault.Settings, "twice"},
		{k, `"a"`, []string{"k", "n"}, fault.Settings, "every column"},
		{n, `null`, nil, fault.Settings, "two columns"},
		{field("", textType), `"a"`, []string{""}, fault.Settings, "rename"},
		{field("k", arrow.ListOf(intType)), `[]`, []string{"k"}, fault.Settings, "cannot name a folder"},
		{field("k", arrow.StructOf()), `null`, nil, fault.Settings, "without fields"},
		{field("k", arrow.BinaryTypes.LargeString), `"a"`, nil, fault.Settings, "large_utf8"},
		{k, `"` + hive.Null + `"`, []string{"k"}, fault.Data, "for null"},
		{k, `"` + strings.Repeat("/", 85) + `"`, []string{"k"}, fault.Data, "257 bytes"},
		{field("k", arrow.BinaryTypes.Binary), `"/w=="`, []string{"k"}, fault.Data, "UTF-8"},
		{field("k", arrow.FixedWidthTypes.Date32), `9000000`, []string{"k"}, fault.Data, "9999"},
		{field("k", arrow.FixedWidthTypes.MonthDayNanoInterval), `{"nanoseconds":1000}`, nil, fault.Data, "exactly"},
		{field("k", arrow.FixedWidthTypes.Date64), `5`, nil, fault.Data, "exactly"},
		{field("k", arrow.ListOfNonNullable(intType)), `[null]`, nil, fault.Data, "not nullable"},
	} {
		b := fromJSON(t, fmt.Sprintf(`[{%q:%s}]`, c.first.Name, c.value), c.first, field("m", intType))
		b = renamed(b, c.first, n)
		_, err := Write(t.Context(), whole(b), c.keys, newMemoryTarget())
		wantFault(t, err, c.kind, c.words)
	}

	// Two halves of a character are valid side by side, and not apart.
	halves := fromJSON(t, `[{"k":"ww=="}, {"k":"qQ=="}]`, field("k", arrow.BinaryTypes.Binary))
	_, err := Write(t.Context(), whole(renamed(halves, k)), nil, newMemoryTarget())
	wantFault(t, err, fault.Data, `column "k"`, "UTF-8")

	wide := fromJSON(t, `[{"k":"10000000000"}]`, field("k", &arrow.Decimal128Type{Precision: 20}))
	_, err = Write(t.Context(), whole(renamed(wide, field("k", &arrow.Decimal128Type{Precision: 9}))), nil, newMemoryTarget())
	wantFault(t, err, fault.Data, `column "k"`, "exactly")
}

// renamed gives b's buffers other fields.
func renamed(b arrow.RecordBatch, fields ...arrow.Field) arrow.RecordBatch {
	var columns []arrow.Array
	for i, f := range fields {
		d := b.Column(i).Data()
		columns = append(columns, array.MakeFromData(array.NewData(f.Type, d.Len(), d.Buffers(), d.Children(), d.NullN(), 0)))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, b.NumRows())
}

func TestThousandsOfPartitionsInLittleMemory(t *testing.T) {
	spillTo := t.TempDir()
	t.Setenv("TMPDIR", spillTo)
	b := randomBatch(1, 40_000, []arrow.Field{field("k", intType), field("s", textType)}, []spread{{3000, 0}, {1 << 40, 0.1}})
	sizes := defaultLimits
	sizes.segmentRows, sizes.bufferedBytes, sizes.groupRows = 5000, 1<<20, 8
	listing, to := checkRoundTrip(t, b, []string{"k"}, sizes)
	if len(listing.Files) != 3000 || to.mostOpen > sizes.openFiles {
		t.Errorf("%d files, of which %d were open at once", len(listing.Files), to.mostOpen)
	}
	if left, err := os.ReadDir(spillTo); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}

	t.Setenv("TMPDIR", filepath.Join(spillTo, "missing"))
	_, err := write(t.Context(), whole(b), []string{"k"}, newMemoryTarget(), sizes)
	wantFault(t, err, fault.Storage, "TMPDIR")
}

func smallSizes() limits {
	sizes := defaultLimits
	sizes.segmentRows, sizes.groupRows, sizes.fileBytes, sizes.streams = 20, 10, 500, 2
	return sizes
}

func someRows() arrow.RecordBatch {
	return randomBatch(1, 200, []arrow.Field{field("k", intType), field("s", textType)}, []spread{{4, 0}, {1 << 40, 0}})
}

func TestEveryFailureOfTheTargetComesBack(t *testing.T) {
	broken := errors.New("broken")
	failEachStep(t, func() error { return broken }, func(err error) bool { return errors.Is(err, broken) })
}

func TestPanicWhileWritingFailsTheRun(t *testing.T) {
	failEachStep(t, func() error { panic("lost") }, func(err error) bool {
		return fault.KindOf(err) == fault.Data && strings.Contains(err.Error(), "lost")
	})
}

// failEachStep writes again and again, and each time a later call of the Target fails.
func failEachStep(t *testing.T, fail func() error, expected func(error) bool) {
	t.Helper()
	for failAt := 1; ; failAt++ {
		to, steps := newMemoryTarget(), 0
		to.fail = func(string) error {
			if steps++; steps == failAt {
				return fail()
			}
			return nil
		}
		_, err := write(t.Context(), whole(someRows()), []string{"k"}, to, smallSizes())
		if steps < failAt {
			must(t, err)
			return
		}
		if !expected(err) || to.open != 0 {
			t.Fatalf("a failure at step %d gave %v, with %d files open", failAt, err, to.open)
		}
	}
}

func TestMalformedArrayFailsTheRun(t *testing.T) {
	offsets := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{0, 1000, 2}))
	data := array.NewData(textType, 2, []*memory.Buffer{nil, offsets, memory.NewBufferBytes([]byte("ab"))}, nil, 0, 0)
	b := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field("s", textType)}, nil), []arrow.Array{array.MakeFromData(data)}, 2)
	_, err := Write(t.Context(), whole(b), nil, newMemoryTarget())
	wantFault(t, err, fault.Data, "panicked")
}

// endingIn ends a stream with an error.
type endingIn struct {
	batch.Reader
	end func() error
}

func (r endingIn) Next() (arrow.RecordBatch, error) {
	b, err := r.Reader.Next()
	if err != nil {
		return nil, r.end()
	}
	return b, nil
}

func TestFailingRowsAndCancellationCloseTheFiles(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cutOff := fmt.Errorf("cut off: %w", io.EOF)
	for _, c := range []struct {
		end  func() error
		want error
	}{
		{func() error { return cutOff }, cutOff},
		{func() error { cancel(); return io.EOF }, context.Canceled},
	} {
		to := newMemoryTarget()
		_, err := write(ctx, endingIn{whole(someRows()), c.end}, []string{"k"}, to, smallSizes())
		if !errors.Is(err, c.want) || to.open != 0 || to.mostOpen == 0 {
			t.Errorf("got %v, want %v; %d files are open, of at most %d", err, c.want, to.open, to.mostOpen)
		}
	}
}
