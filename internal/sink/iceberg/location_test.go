package iceberg

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/testenv/s3test"
)

// createAt has another engine create the table.
func (s *site) createAt(location string) {
	columns, err := table.ArrowSchemaToIcebergWithFreshIDs(sinktest.Schema, false)
	s.must(err)
	s.must(s.outside().CreateNamespace(s.Context(), tableName[:1], nil))
	_, err = s.outside().CreateTable(s.Context(), tableName, columns, catalog.WithLocation(location))
	s.must(err)
}

func TestATableAtABucketsRootUsesNoOtherBucket(t *testing.T) {
	server := s3test.Fake(t)
	bucket := server.Bucket(t)
	server.Proxy(t).Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if name, _, _ := strings.Cut(r.URL.Path[1:], "/"); "s3://"+name != bucket {
			t.Errorf("%s %s is in another bucket", r.Method, r.URL.Path)
		}
		next.ServeHTTP(w, r)
	})
	s := newSite(t, bucket)
	s.createAt(bucket)
	out := s.open()
	s.publish(out, 1, rowsA)
	s.publish(out, 1, rowsB)
	s.tidies(t.Context(), false, 0)
	s.shows(1, rowsB)
	if len(server.List(t, bucket+"/.idem")) == 0 {
		t.Error("the ledger is not in .idem/")
	}
}

func TestALedgerThatTheFirstReleasePutInAnotherBucketIsRecovered(t *testing.T) {
	server, day := s3test.Fake(t), sinktest.Day(1)
	bucket := server.Bucket(t)
	s := newSite(t, bucket)
	s.createAt(bucket)
	out := s.open()
	s.publish(out, 1, rowsA)
	s.must((&sinktest.Attempt{RunID: "second", Day: 1, Rows: rowsB, Rejects: "{}\n", Keep: 1}).Run(t.Context(), out))
	want, err := out.Entry(t.Context(), day)
	s.must(err)

	// Without the ledger's files and without the other bucket, the entry is lost as any other.
	ledgerFiles, other := server.Files(t, bucket+"/.idem"), bucket+".idem"
	for name := range ledgerFiles {
		server.Delete(t, bucket+"/.idem/"+name)
	}
	if entry, err := out.Entry(t.Context(), day); err != nil || entry.Lost == "" {
		t.Errorf("got %+v, %v", entry, err)
	}
	_, err = server.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(strings.TrimPrefix(other, "s3://"))})
	s.must(err)
	for name, content := range ledgerFiles {
		server.Put(t, other+"/"+name, content)
	}

	// Readers find everything, and write nothing.
	if got, err := out.Entry(t.Context(), day); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	rejects, err := out.Rejects(t.Context(), day)
	s.must(err)
	if text, err := io.ReadAll(rejects); err != nil || string(text) != "{}\n" {
		t.Errorf("the quarantine has %q, %v", text, err)
	}
	retired, err := out.Scan(t.Context(), day, want.Retired[0].Home, nil)
	s.must(err)
	if rows, err := sinktest.Collect(retired); err != nil || len(rows) != len(rowsA) {
		t.Errorf("the retired version has %v, %v", rows, err)
	}
	if copied := server.List(t, bucket+"/.idem"); len(copied) > 0 {
		t.Errorf("reading wrote %v", copied)
	}

	s.must((&sinktest.Attempt{RunID: "rollback", Day: 1, Restore: &want.Retired[0], Keep: 1}).Run(t.Context(), out))
	s.shows(1, rowsA)
	if !maps.EqualFunc(server.Files(t, other), ledgerFiles, func(a, b []byte) bool { return string(a) == string(b) }) {
		t.Error("the other bucket has changed")
	}
}

func TestATableWithoutAStoreIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, update := range map[string]table.Update{
		"no store for gs://":    table.NewSetLocationUpdate("gs://lake/tickets"),
		"names no bucket":       table.NewSetLocationUpdate("hdfs:/lake/tickets"),
		"no store for abfss://": table.NewSetPropertiesUpdate(iceberg.Properties{table.WriteMetadataPathKey: "abfss://lake/metadata"}),
	} {
		s, server := newRESTSite(t)
		s.createAt("")
		// The metadata file stays on disk, where the catalog's server can read it.
		before := s.table()
		meta, err := table.UpdateTableMetadata(before.Metadata(), []table.Update{update}, "")
		s.must(err)
		encoded, err := json.Marshal(meta)
		s.must(err)
		s.must(os.WriteFile(storePath(before.MetadataLocation()), encoded, 0o600))
		a := &sinktest.Attempt{RunID: "refused", Day: 1, Rows: rowsA}
		s.fails(a.Run(t.Context(), s.open()), fault.Settings, want)
		here, _ := filepath.Glob("*")
		inTable, _ := filepath.Glob(storePath(before.Location()) + "*/*/*")
		if len(here) > 0 || len(inTable) != 1 || server.commits.Load() > 0 {
			t.Errorf("%s: there are %q, %q and %d commits", want, here, inTable, server.commits.Load())
		}
	}
}
