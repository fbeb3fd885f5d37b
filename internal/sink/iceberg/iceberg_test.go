package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/pipeline"
)

var (
	rowsA = []sinktest.Row{{ID: 1, State: "NY"}, {ID: 2, State: "NJ"}}
	rowsB = []sinktest.Row{{ID: 3, State: "NY"}, {ID: 4, State: "CT"}, {ID: 5, State: "CT"}}
)

func (s *site) publish(out *Sink, day int, rows []sinktest.Row) {
	s.Helper()
	s.must((&sinktest.Attempt{RunID: randomName(), Day: day, Rows: rows, Keep: 1}).Run(s.Context(), out))
}

func (s *site) shows(day int, want []sinktest.Row) {
	s.Helper()
	got := s.read(s.table(), sinktest.Day(day))
	if slices.SortFunc(got, func(a, b sinktest.Row) int { return cmp.Compare(a.ID, b.ID) }); !slices.Equal(got, want) {
		s.Errorf("day %d has %v, want %v", day, got, want)
	}
}

// run publishes any rows, and checks that they read back as they were staged.
func (s *site) run(out *Sink, date period.Period, rows batch.Reader) error {
	s.Helper()
	var plan ledger.Plan
	_, err := out.Update(s.Context(), date, func(e *ledger.Entry) error { plan.Fence = e.Issue(randomName()); return nil })
	s.must(err)
	plan.Keep, plan.Next = 1, ledger.Version{Fence: plan.Fence, Home: plan.Fence.NewStaging()}
	if plan.Next.Output, err = out.Stage(s.Context(), date, plan.Next.Home, sink.Content{Rows: rows}); err != nil {
		return err
	}
	s.must(out.Clear(s.Context(), date, plan))
	_, err = out.Write(s.Context(), date, plan.Fence)
	s.must(err)
	s.sound(out, date)
	return nil
}

func (s *site) damage(out *Sink, date period.Period, depth sink.Depth) []string {
	s.Helper()
	entry, err := out.Entry(s.Context(), date)
	s.must(err)
	found, err := out.Inspect(s.Context(), date, entry.Current, depth)
	s.must(err)
	return found.Damage
}

func (s *site) sound(out *Sink, date period.Period) {
	s.Helper()
	for _, depth := range []sink.Depth{sink.Glance, sink.Trust, sink.Reread} {
		if damage := s.damage(out, date, depth); len(damage) > 0 {
			s.Errorf("%s is damaged at depth %d: %q", date, depth, damage)
		}
	}
}

// rowsOf takes columns as "name type", and rows as JSON.
func rowsOf(t *testing.T, rows string, columns ...string) batch.Reader {
	var fields []arrow.Field
	for _, column := range columns {
		name, typeName, _ := strings.Cut(column, " ")
		fields = append(fields, arrow.Field{Name: name, Type: batch.ArrowType(schema.Type(typeName)), Nullable: true})
	}
	return rowsWith(t, rows, fields...)
}

func rowsWith(t *testing.T, rows string, fields ...arrow.Field) batch.Reader {
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return batch.Of(b.Schema(), b)
}

func (s *site) fails(err error, kind fault.Kind, parts ...string) {
	s.Helper()
	if err == nil || fault.KindOf(err) != kind || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		s.Errorf("got %v, want a %s error with %q", err, kind, parts)
	}
}

// noOrphans requires that the table's metadata names every file in its folder, file lists aside.
func (s *site) noOrphans() {
	s.Helper()
	t := s.table()
	files, err := t.FS(s.Context())
	s.must(err)
	named := metadataFiles(t)
	for _, snapshot := range t.Metadata().Snapshots() {
		manifests, err := snapshot.Manifests(files)
		s.must(err)
		named = append(named, snapshot.ManifestList)
		for _, manifest := range manifests {
			named = append(named, manifest.FilePath())
			for entry, err := range manifest.Entries(files, true) {
				s.must(err)
				named = append(named, entry.DataFile().FilePath())
			}
		}
	}
	root := storePath(t.Location())
	s.must(filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && d.Name() != fileListName && !slices.Contains(named, path) && !slices.Contains(named, filePrefix+path) {
			s.Errorf("%s is an orphan", path)
		}
		return err
	}))
}

func TestEachRunIsOneSnapshot(t *testing.T) {
	s := newSite(t, "")
	out := s.open()
	s.publish(out, 1, rowsA)
	before := s.table()
	for _, rows := range [][]sinktest.Row{rowsB, rowsB, nil} {
		s.publish(out, 1, rows)
	}
	var operations []table.Operation
	for _, snapshot := range s.table().Metadata().Snapshots() {
		operations = append(operations, snapshot.Summary.Operation)
	}
	if got := fmt.Sprint(operations); got != "[append overwrite overwrite]" {
		t.Errorf("the snapshots are %s", got)
	}
	if spec := s.table().Spec(); spec.NumFields() != 2 || spec.Field(0).Name != "day" || spec.Field(1).Name != "state" {
		t.Errorf("the table is partitioned by %s", spec)
	}
	if rows := s.read(before, sinktest.Day(1)); len(rows) != len(rowsA) {
		t.Errorf("a reader that began before the reruns finds %v", rows)
	}
	s.noOrphans()
}

func TestMetadataIsBoundedAndTheLedgerOutlivesSnapshots(t *testing.T) {
	s := newSite(t, "")
	out := s.open()
	s.publish(out, 1, rowsA)
	s.publish(out, 1, rowsB)
	s.commit(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.MaxSnapshotAgeMsKey: "1"})
	})
	for i := range 12 {
		s.publish(out, 2, [][]sinktest.Row{rowsA, rowsB}[i%2])
	}
	if snapshots, log := len(s.table().Metadata().Snapshots()), len(metadataLog(s.table().Metadata())); snapshots > 4 || log != 30 {
		t.Errorf("%d snapshots and %d metadata files are kept", snapshots, log)
	}
	s.must(out.Sweep(t.Context(), sinktest.Day(1)))
	s.noOrphans()
	s.shows(1, rowsB)

	entry, err := out.Entry(t.Context(), sinktest.Day(1))
	s.must(err)
	before := s.table()
	s.commit(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.MaxSnapshotAgeMsKey: "1000000"})
	})
	s.must((&sinktest.Attempt{RunID: "back", Day: 1, Keep: 1, Restore: &entry.Retired[0]}).Run(t.Context(), out))
	s.shows(1, rowsA)
	if rows := s.read(before, sinktest.Day(1)); len(rows) != len(rowsB) {
		t.Errorf("a reader that began before the rollback finds %v", rows)
	}
}

func TestTheSameRowsGiveTheSameFiles(t *testing.T) {
	var both [2]map[string]string
	for i := range both {
		s := newSite(t, "")
		s.publish(s.open(), 1, rowsB)
		both[i] = map[string]string{}
		for _, location := range s.files(sinktest.Day(1)) {
			path := storePath(location)
			data, err := os.ReadFile(path)
			s.must(err)
			both[i][filepath.Base(path)] = string(data)
		}
	}
	if names := fmt.Sprint(slices.Sorted(maps.Keys(both[0]))); names != "[part-00000-00000.parquet part-00001-00000.parquet]" || !maps.Equal(both[0], both[1]) {
		t.Errorf("the files are %s, and then %s or with other bytes", names, slices.Sorted(maps.Keys(both[1])))
	}
}

func TestRewritingASharedFileKeepsItsValues(t *testing.T) {
	s := newSite(t, "")
	types := iceberg.PrimitiveTypes
	columns := iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64, Required: true}, iceberg.NestedField{ID: 2, Name: "day", Type: types.Date},
		iceberg.NestedField{ID: 3, Name: "key", Type: types.UUID}, iceberg.NestedField{ID: 4, Name: "raw bytes", Type: iceberg.FixedTypeOf(2)},
		iceberg.NestedField{ID: 5, Name: "times", Type: &iceberg.ListType{ElementID: 6, Element: types.Time, ElementRequired: true}})
	spec := iceberg.NewPartitionSpec(
		iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1000, Name: "key", Transform: iceberg.IdentityTransform{}},
		iceberg.PartitionField{SourceIDs: []int{4}, FieldID: 1001, Name: "raw", Transform: iceberg.BucketTransform{NumBuckets: 9}})
	s.must(s.outside().CreateNamespace(t.Context(), tableName[:1], nil))
	_, err := s.outside().CreateTable(t.Context(), tableName, columns, catalog.WithPartitionSpec(&spec))
	s.must(err)
	fields, err := table.SchemaToArrowSchema(columns, nil, false, false)
	s.must(err)
	const rest = `"key":"f79c3e09-677c-4bbd-a479-3f349cb785e7","raw bytes":"AAE=","times":["01:02:03"]}`
	theirs, err := array.TableFromJSON(memory.DefaultAllocator, fields, []string{`[{"id":1,"day":"2024-03-01",` + rest + `,{"id":2,"day":"2024-03-02",` + rest + `]`})
	s.must(err)
	s.commit(func(tx *table.Transaction) error { return tx.AppendTable(t.Context(), theirs, 10, nil) })
	describe := func() string {
		scan := s.table().Scan(table.WithRowFilter(on(sinktest.Day(2))))
		tasks, err := scan.PlanFiles(t.Context())
		s.must(err)
		rows, err := scan.ToArrowTable(t.Context())
		s.must(err)
		return fmt.Sprint(len(tasks), tasks[0].File.Partition(), rows)
	}
	before := describe()
	s.must(s.run(s.open(), sinktest.Day(1), rowsOf(t, `[{"id":3}]`, "id int")))
	if after := describe(); after != before {
		t.Errorf("the other date was\n%s\nand is\n%s", before, after)
	}
}

func TestCompactionIsNoDamage(t *testing.T) {
	s := newSite(t, "")
	out, date := s.open(), sinktest.Day(1)
	s.publish(out, 1, rowsB)
	s.commit(func(tx *table.Transaction) error {
		return tx.Overwrite(t.Context(), s.records(date, []sinktest.Row{rowsB[2], rowsB[0], rowsB[1]}), nil)
	})
	s.sound(out, date)
}

func TestLostAndCorruptFilesAreRepaired(t *testing.T) {
	s := newSite(t, "")
	out, date := s.open(), sinktest.Day(1)
	for _, harm := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 20) }} {
		s.publish(out, 1, rowsB)
		path := storePath(s.files(date)[0])
		s.must(harm(path))
		for _, depth := range []sink.Depth{sink.Glance, sink.Trust, sink.Reread} {
			if damage := s.damage(out, date, depth); len(damage) != 1 || !strings.Contains(damage[0], path) {
				t.Errorf("depth %d found %q", depth, damage)
			}
		}
		s.publish(out, 1, rowsB)
		s.shows(1, rowsB)
	}
}

func TestTheDateColumn(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		unit                         period.Unit
		column, first, last, outside string
		partition                    string
	}{
		{period.Day, "day date", "2024-11-03", "2024-11-03", "2024-11-04", "day"},
		{period.Day, "Day text", "2024-11-03", "2024-11-03 23:59", "11/03/2024", "Day"},
		{period.Day, "day timestamp", "2024-11-03T00:00:00", "2024-11-03T23:59:59.999999", "2024-11-04T00:00:00", "day_day"},
		{period.Day, "day timestamptz", "2024-11-03T04:00:00Z", "2024-11-04T04:59:59.999999Z", "2024-11-03T03:59:59Z", "day_day"},
		{period.Month, "day date", "2024-11-01", "2024-11-30", "2024-12-01", "day_month"},
		{period.Hour, "day timestamptz", "2024-11-03T05:00:00Z", "2024-11-03T05:59:59Z", "2024-11-03T06:00:00Z", "day_hour"},
	} {
		t.Run(string(c.unit)+" "+c.column, func(t *testing.T) {
			s, calendar := newSite(t, ""), period.Calendar{Unit: c.unit, Zone: zone}
			s.settings.PartitionBy = nil
			out, date := s.openBy(calendar), calendar.At(time.Date(2024, 11, 3, 5, 30, 0, 0, time.UTC))
			rows := func(days ...string) batch.Reader {
				name, _, _ := strings.Cut(c.column, " ")
				return rowsOf(t, `[{"id":1,"`+name+`":`+strings.Join(days, `},{"id":2,"`+name+`":`)+`}]`, "id int", c.column)
			}
			s.must(s.run(out, date, rows(`"`+c.first+`"`, `"`+c.last+`"`)))
			for _, neighbour := range []period.Period{date.Prev(), date.Next()} {
				s.must(s.run(out, neighbour, rowsOf(t, `[{"id":9}]`, "id int")))
			}
			s.sound(out, date)
			s.fails(s.run(out, date, rows(`"`+c.first+`"`, `"`+c.outside+`"`)), fault.Data, "outside "+date.String())
			s.fails(s.run(out, date, rows("null")), fault.Data, "outside "+date.String())
			s.must(s.run(out, date, rowsOf(t, `[]`, "id text")))
			s.sound(out, date.Prev())
			s.sound(out, date.Next())
			if spec := s.table().Spec(); spec.Field(0).Name != c.partition {
				t.Errorf("the table is partitioned by %s", spec)
			}
			s.noOrphans()
		})
	}
}

func TestColumnsAndPartitionsFollowThePipeline(t *testing.T) {
	s := newSite(t, "")
	out := s.open()
	s.must(s.run(out, sinktest.Day(3), rowsOf(t, `[]`, "id text", "state text")))
	s.fails(s.run(out, sinktest.Day(1), rowsOf(t, `[{"id":1}]`, "id int")), fault.Settings, "partition_by", `"state"`)
	s.fails(s.run(out, sinktest.Day(1), rowsOf(t, `[{"day":1}]`, "day int", "state text")), fault.Settings, "date_column")
	s.publish(out, 1, rowsA)
	s.fails(s.run(out, sinktest.Day(2), rowsOf(t, `[{"id":4.5}]`, "id float")), fault.Data, `"id"`, "4.5")
	s.settings.PartitionBy = []string{"note"}
	out = s.open()
	s.must(s.run(out, sinktest.Day(2), rowsOf(t, `[{"note":"late","ID":4,"state":"PA"}]`, "note text", "ID float", "state text")))
	s.shows(2, []sinktest.Row{{ID: 4, State: "PA"}})
	s.sound(out, sinktest.Day(1))
	if spec := s.table().Spec(); spec.NumFields() != 2 || spec.Field(1).Name != "note" {
		t.Errorf("the table is partitioned by %s", spec)
	}
	s.publish(out, 1, rowsB)
	s.shows(1, rowsB)
}

func TestFirstRunsThatDisagreeOnTheColumns(t *testing.T) {
	s := newSite(t, "")
	out, a := s.open(), &sinktest.Attempt{RunID: "slow", Day: 1, Rows: rowsA}
	s.must(errors.Join(a.Begin(t.Context(), out), a.Stage(t.Context(), out), a.Clear(t.Context(), out)))
	s.must(s.run(out, sinktest.Day(2), rowsOf(t, `[{"state":"PA","id":4}]`, "state text", "id int")))
	s.fails(a.Write(t.Context(), out), fault.Moved, "changed during the run")
	s.must(a.Run(t.Context(), out))
	s.shows(1, rowsA)
	s.shows(2, []sinktest.Row{{ID: 4, State: "PA"}})
}

func TestWrongSettings(t *testing.T) {
	s := newSite(t, "")
	for want, settings := range map[string]pipeline.Sink{
		"NAMESPACE.TABLE":    {Catalog: "glue", Table: "a..b"},
		"ICEBERG_REST_TOKEN": {Catalog: "https://user:hunter2@catalog.invalid", Table: "t"},
		"space":              {Catalog: "sqlite:c.db", Warehouse: "/my files", Table: "t"},
		"s3://":              {Catalog: "sqlite:c.db", Warehouse: "gs://bucket", Table: "t"},
	} {
		_, err := New(&pipeline.Pipeline{Sink: settings}, sinktest.Day(1).Calendar())
		if s.fails(err, fault.Settings, want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password is in %v", err)
		}
	}
	_, err := s.open().Dates(t.Context())
	if left, _ := os.ReadDir(filepath.Dir(s.file)); err != nil || len(left) > 0 {
		t.Errorf("looking gave %v, and left %v", err, left)
	}
	s.must(os.WriteFile(s.file, []byte(strings.Repeat("not a database ", 100)), 0o600))
	_, err = s.open().Dates(t.Context())
	s.fails(err, fault.Storage, s.file)
}

// DuckDB reads the published rows from cgo callbacks, each locked to its thread.
func TestPublishedRowsAreReadFromLockedThreads(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	out := s.open()
	s.publish(out, 1, rowsB)
	for _, toTheEnd := range []bool{true, false} {
		rows, err := out.Scan(t.Context(), sinktest.Day(1), ledger.Published, nil)
		s.must(err)
		counted := make(chan int64)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			var count int64
			for b, err := range batch.All(rows) {
				if err != nil {
					t.Error(err)
					break
				}
				if count += b.NumRows(); !toTheEnd {
					break
				}
			}
			counted <- count
		}()
		if count := <-counted; count == 0 || toTheEnd && count != int64(len(rowsB)) {
			t.Errorf("read %d of %d rows", count, len(rowsB))
		}
		s.must(rows.Close())
	}
}
