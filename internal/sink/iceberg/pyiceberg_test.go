package iceberg

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/csv"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/source/typing"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/pipeline"
)

// pyiceberg runs a command of testdata/engine.py, and requires its output.
func (s *site) pyiceberg(want string, arguments ...string) {
	s.Helper()
	python := exec.CommandContext(s.Context(), testenv.Python(s, "pyiceberg", "sqlalchemy"), append([]string{"testdata/engine.py", s.file}, arguments...)...)
	var complaints bytes.Buffer
	python.Stderr = &complaints
	output, err := python.Output()
	if got := strings.TrimSpace(string(output)); err != nil || got != want {
		s.Fatalf("pyiceberg gave %v and\n%s\nwant\n%s\n%s", err, got, want, &complaints)
	}
}

func TestPyicebergAgreesWithTheCSV(t *testing.T) {
	t.Parallel()
	path := testenv.Shared(t, "data", "pv_2018_sample.csv")
	s := newSite(t, "")
	content, err := os.ReadFile(path)
	s.must(err)
	rows, err := typing.Read(t.Context(), func() (raw.Stream, error) { return csv.Open(path, bytes.NewReader(content), pipeline.Source{}) }, source.Request{}, typing.Options{})
	s.must(err)
	defer rows.Close()
	// The reader drops the spaces after one of the header's names.
	_, body, _ := bytes.Cut(content, []byte("\n"))
	header := []byte(strings.Join(batch.Names(rows.Schema()), ","))
	s.must(os.WriteFile(s.file+".csv", append(append(header, '\n'), body...), 0o600))
	s.settings.PartitionBy = []string{"Registration State"}
	s.must(s.run(s.open(), sinktest.Day(1), rows))
	s.pyiceberg("1000 33 1", "compare", s.file+".csv")
	s.pyiceberg("33 1000", "audit")
}

func TestPyicebergReadsOddPartitionsAndAllTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	fields := []arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int8}, {Name: "state", Type: arrow.BinaryTypes.String}, {Name: "big", Type: arrow.PrimitiveTypes.Uint64},
		{Name: "at", Type: &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}}, {Name: "a.b", Type: arrow.FixedWidthTypes.Boolean},
		{Name: "nested", Type: arrow.StructOf(arrow.Field{Name: "x y", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64), Nullable: true})},
		{Name: "map", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64)},
	}
	for i := range fields {
		fields[i].Nullable = true
	}
	out := s.open()
	s.must(s.run(out, sinktest.Day(1), rowsWith(t, `[
		{"id":1,"state":"ME/BE","big":18446744073709551615,"at":1000,"a.b":true,"nested":{"x y":[0.5,null]},"map":[{"key":"k","value":1}]},
		{"id":2,"state":"a b"},{"id":3,"state":"a%20b"},{"id":4,"state":"a+b"},{"id":5,"state":"東京"},{"id":6,"state":""},{"id":7},{"id":8,"state":"null"}]`, fields...)))
	want := `[1, "ME/BE", "18446744073709551615", "1970-01-01 00:00:00.000001+00:00", true, {"x y": [0.5, null]}, [["k", 1]], "2024-03-01"]`
	for _, row := range []string{`2, "a b"`, `3, "a%20b"`, `4, "a+b"`, `5, "東京"`, `6, ""`, `7, null`, `8, "null"`} {
		want += "\n[" + row + `, null, null, null, null, null, "2024-03-01"]`
	}
	s.fails(s.run(out, sinktest.Day(1), rowsWith(t, `[{"at":1001}]`, fields...)), fault.Data, `"at"`, ".000001001")
	s.must(s.run(out, sinktest.Day(1), rowsWith(t, `[]`, fields...)))
	entry, err := out.Entry(t.Context(), sinktest.Day(1))
	s.must(err)
	s.must((&sinktest.Attempt{RunID: "back", Day: 1, Restore: &entry.Retired[0]}).Run(t.Context(), out))
	s.pyiceberg(want, "dump")
}

func TestOverwritingADateOfAPyicebergTable(t *testing.T) {
	for _, layout := range []string{"partitioned", "unpartitioned", "v1"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.pyiceberg("", "create", layout)
			out := s.open()
			s.fails(s.run(out, sinktest.Day(1), rowsOf(t, `[{"id":5000000000}]`, "id int")), fault.Data, `"id"`, "5000000000")
			s.fails(s.run(out, sinktest.Day(1), rowsOf(t, `[{"state":"NY"}]`, "state text")), fault.Data, `requires a value in the column "id"`)
			s.fails(s.run(out, sinktest.Day(1), rowsOf(t, `[{"id":1,"new":1}]`, "id int", "new int")), fault.Data, `"new"`, "allow_new_columns")
			s.publish(out, 1, rowsA)
			s.sound(out, sinktest.Day(1))
			const others = `[11, "RI", "2024-03-02", 0.5]` + "\n" + `[13, "ME", null, 0.5]`
			s.pyiceberg(`[1, "NY", "2024-03-01", null]`+"\n"+`[2, "NJ", "2024-03-01", null]`+"\n"+others, "dump-theirs")

			entry, err := out.Entry(t.Context(), sinktest.Day(1))
			s.must(err)
			s.must((&sinktest.Attempt{RunID: "back", Day: 1, Restore: &entry.Retired[0]}).Run(t.Context(), out))
			s.sound(out, sinktest.Day(1))
			s.pyiceberg(`[10, "MA", "2024-03-01", 0.5]`+"\n"+`[12, "VT", "2024-03-01", 0.5]`, "dump-theirs", "day = '2024-03-01'")
		})
	}
}

func TestPartitionsAndStatisticsAreThosePyicebergWorksOut(t *testing.T) {
	for files, spec := range map[int]string{
		2: "day:month moment:year paid:void",
		3: "day:day moment:day",
		4: "day:year id:truncate[10] state:truncate[1] fine:truncate[100]",
		5: "moment:hour state:identity fee:identity paid:identity car.make:identity",
		6: "id:bucket[1000] state:bucket[7] fine:bucket[7] day:bucket[7] moment:bucket[7]",
	} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			s.pyiceberg("", append([]string{"transforms"}, strings.Fields(spec)...)...)
			fields := rowsOf(t, `[]`, "id int", "state text", "moment timestamptz", "fine decimal(20,2)", "fee decimal(5,1)", "paid bool").Schema().Fields()
			car := arrow.Field{Name: "car", Nullable: true, Type: arrow.StructOf(arrow.Field{Name: "make", Type: arrow.BinaryTypes.String, Nullable: true})}
			s.must(s.run(s.open(), sinktest.Day(1), rowsWith(t, `[
				{"id":1,"state":"NY","moment":"1969-12-31T23:59:59Z","fine":"-0.01","fee":"-1.5","paid":true,"car":{"make":"Ford"}},
				{"id":-1,"state":"東京, which is longer than a bound","moment":"1969-01-01T00:00:00Z","fine":"123456789012345678.90","fee":"9999.9","paid":false,"car":{}},
				{"id":2,"state":"NJ","moment":"1969-12-31T00:00:00Z","fine":"-0.99","fee":"-1.5","paid":true,"car":{"make":"Ford"}},
				{"id":13,"state":""},{"id":24},{"id":25,"car":{}}]`, append(fields, car)...)))
			s.pyiceberg(fmt.Sprint(files, 6), "audit")
		})
	}
}

func TestFiltersFindRowsBesideAnEmptyPartitionValue(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	out := s.open()
	// Later commits carry the earlier ones' manifests over.
	for day, rows := range []string{`{"id":1,"state":""},{"id":2,"state":"NJ"}`, `{"id":3,"state":""},{"id":4}`, `{"id":5,"state":""}`, `{"id":6}`, `{"id":7,"state":"NY"}`} {
		s.must(s.run(out, sinktest.Day(day+1), rowsOf(t, "["+rows+"]", "id int", "state text")))
	}
	s.pyiceberg("1 1\n3 3\n2 2\n5 5\n1 1\n0 0", "find", "state = 'NJ'", "state = ''", "state is null", "state is not null", "id = 4", "id > 7")
}

func TestBoundsCoverEveryRowGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.settings.PartitionBy = nil
	// Neither the NaN nor the long text leaves bounds to the second row group.
	rows := `[` + strings.Repeat(`{"n":1,"x":1,"note":"m"},`, 1<<17) + `{"n":2,"x":"NaN","note":"` + strings.Repeat("z", 300) + `"},{"x":7,"note":"a"}]`
	s.must(s.run(s.open(), sinktest.Day(1), rowsOf(t, rows, "n int", "x float", "note text")))
	s.pyiceberg("1 1\n1 1\n1 1\n1 1\n0 0", "find", "x = 7", "note = 'a'", "note > 'n'", "n = 2", "n > 2")
}
