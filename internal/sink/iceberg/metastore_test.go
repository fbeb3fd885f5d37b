package iceberg

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink/sinktest"
)

func TestMetadataIsCompressedAsTheTableAsks(t *testing.T) {
	s := newSite(t, "")
	s.createAt("")
	for codec, ending := range map[string]string{"gzip": ".gz.metadata.json", "zstd": ".zstd.metadata.json"} {
		s.commit(func(tx *table.Transaction) error {
			return tx.SetProperties(iceberg.Properties{table.MetadataCompressionKey: codec})
		})
		before := s.table().MetadataLocation()
		s.publish(s.open(), 1, rowsA)
		s.shows(1, rowsA)
		if now := s.table().MetadataLocation(); !strings.HasSuffix(now, ending) || metadataVersion(now) <= metadataVersion(before) {
			t.Errorf("%s is followed by %s", before, now)
		}
	}
}

func TestAViewIsNotTakenForTheTable(t *testing.T) {
	s := newSite(t, "")
	s.execute(`INSERT INTO iceberg_tables VALUES ('default', 'parking', 'tickets', 'VIEW', 'view.json', NULL)`)
	if dates, err := s.open().Dates(t.Context()); err != nil || len(dates) > 0 {
		t.Errorf("got %q, %v", dates, err)
	}
}

// glueServer keeps one database and one table, and checks versions as Glue does.
type glueServer struct {
	mu              sync.Mutex
	database, table map[string]any
	version         int
}

func serveGlue(t *testing.T, s *site) *glueServer {
	g := &glueServer{}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL_GLUE", server.URL)
	s.settings.Catalog = "glue"
	return g
}

func (g *glueServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		DatabaseInput, TableInput map[string]any
		VersionID                 string
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	g.mu.Lock()
	defer g.mu.Unlock()
	var refusal string
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."); {
	case action == "CreateDatabase":
		g.database = in.DatabaseInput
	case g.database == nil, action == "GetTable" && g.table == nil:
		refusal = "EntityNotFoundException"
	case action == "CreateTable" && g.table != nil:
		refusal = "AlreadyExistsException"
	case action == "UpdateTable" && in.VersionID != strconv.Itoa(g.version):
		refusal = "ConcurrentModificationException"
	case in.TableInput != nil:
		g.version++
		g.table = in.TableInput
		g.table["DatabaseName"], g.table["VersionId"] = "parking", strconv.Itoa(g.version)
	}
	if refusal != "" {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"__type": refusal, "Database": g.database, "Table": g.table})
}

func TestGlueRecordsATableAsTheLibraryDoes(t *testing.T) {
	s := newSite(t, "")
	server := serveGlue(t, s)
	out := s.open()
	s.publish(out, 1, rowsA)
	s.must(s.run(out, sinktest.Day(2), rowsWith(t, `[{"state":"NY"}]`, optional("state", arrow.BinaryTypes.String),
		optional("fine", &arrow.Decimal128Type{Precision: 9, Scale: 2}), optional("flags", arrow.ListOf(arrow.FixedWidthTypes.Boolean)),
		optional("counts", arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32)),
		optional("seen", arrow.StructOf(optional("at", arrow.FixedWidthTypes.Timestamp_us), optional("speed", arrow.PrimitiveTypes.Float64))))))
	ours := maps.Clone(server.table)

	settings, err := config.LoadDefaultConfig(t.Context())
	s.must(err)
	library, err := glue.NewCatalog(glue.WithAwsConfig(settings))
	s.must(err)
	loaded, err := library.LoadTable(t.Context(), tableName)
	s.must(err)
	if total := loaded.CurrentSnapshot().Summary.Properties["total-records"]; total != "3" {
		t.Errorf("the library finds %s rows", total)
	}
	server.table = nil
	_, err = library.RegisterTable(t.Context(), tableName, loaded.MetadataLocation())
	s.must(err)
	delete(ours["Parameters"].(map[string]any), "previous_metadata_location")
	ours["VersionId"] = server.table["VersionId"]
	if !reflect.DeepEqual(ours, server.table) {
		t.Errorf("idem records\n%v\nand the library\n%v", ours, server.table)
	}
}

func TestMetastoresRefuseTheSlowerOfTwoCommits(t *testing.T) {
	for _, kind := range []string{"sqlite", "glue"} {
		s := newSite(t, "")
		if kind == "glue" {
			serveGlue(t, s)
		}
		out := s.open()
		s.publish(out, 1, rowsA)
		cat := out.catalog.opened.(*metastoreCatalog)
		_, replace, err := cat.current(t.Context())
		s.must(err)
		old := *cat.cached.Load()
		s.publish(s.open(), 1, rowsB)
		if err := replace(t.Context(), old); !errors.Is(err, table.ErrCommitFailed) {
			t.Errorf("%s: a late commit gives %v", kind, err)
		}
		if err := cat.insert(t.Context(), old); err == nil {
			t.Errorf("%s: the table was created twice", kind)
		}
	}
}

func TestGluePlacesATableInItsDatabase(t *testing.T) {
	s := newSite(t, "")
	server, folder := serveGlue(t, s), t.TempDir()
	s.settings.Warehouse = ""
	a := &sinktest.Attempt{RunID: "placed", Day: 1, Rows: rowsA}
	for location, want := range map[string]string{"": "set sink.warehouse", "gs://lake": "no store for gs://"} {
		server.database = map[string]any{"Name": "parking", "LocationUri": location}
		s.fails(a.Run(t.Context(), s.open()), fault.Settings, want)
	}
	server.database["LocationUri"] = folder + "/"
	s.must(a.Run(t.Context(), s.open()))
	if got := server.table["StorageDescriptor"].(map[string]any)["Location"]; got != folder+"/tickets" {
		t.Errorf("the table is at %v", got)
	}
}
