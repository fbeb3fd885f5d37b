package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/config"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
	"github.com/idemdata/idem/internal/store/disk"
	"github.com/idemdata/idem/pipeline"
)

// connection opens a catalog when it is first needed.
type connection struct {
	address string
	shown   string // the address without secrets
	name    table.Identifier
	// warehouse is a REST catalog's name for it. For the others, location is where a new table goes.
	warehouse, location string

	mu     sync.Mutex
	opened catalog.Catalog
	db     *sql.DB
	// latest is the table as it was last loaded or committed.
	latest atomic.Pointer[table.Table]
}

func newConnection(p *pipeline.Pipeline, name table.Identifier) (*connection, error) {
	c := &connection{address: p.Sink.Catalog, shown: p.Sink.Catalog, name: name}
	switch address, err := url.Parse(c.address); {
	case strings.HasPrefix(c.address, "sqlite:"):
		c.address = p.Locate(c.address)
		c.shown = c.address
	case c.address == "glue":
	case err != nil || address.Scheme != "http" && address.Scheme != "https":
		return nil, fault.Errorf(fault.Settings, "sink.catalog: use sqlite:FILE, the http:// or https:// address of a REST catalog, or glue")
	case address.User != nil || address.RawQuery != "":
		return nil, fault.Errorf(fault.Settings, "sink.catalog: the address cannot carry credentials or a query: set ICEBERG_REST_TOKEN or ICEBERG_REST_CREDENTIAL")
	default:
		c.warehouse = p.Sink.Warehouse
		return c, nil
	}
	if p.Sink.Warehouse == "" {
		return c, nil
	}
	warehouse := strings.TrimSuffix(p.Locate(p.Sink.Warehouse), "/")
	if !strings.Contains(warehouse, "://") {
		warehouse = filePrefix + warehouse
	} else if store.Check(warehouse) != nil && !strings.HasPrefix(warehouse, filePrefix+"/") {
		return nil, fault.Errorf(fault.Settings, "sink.warehouse: use a folder on disk or under s3://")
	}
	c.location = warehouse + "/" + strings.Join(catalog.NamespaceFromIdent(name), ".") + ".db/" + catalog.TableNameFromIdent(name)
	return c, checkLocation(c.location)
}

// open returns the catalog. Unless create is set, it returns nil for a SQLite catalog that does not exist.
func (c *connection) open(ctx context.Context, create bool) (catalog.Catalog, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened != nil {
		return c.opened, nil
	}
	var opened catalog.Catalog
	var err error
	if file, ok := strings.CutPrefix(c.address, "sqlite:"); ok {
		opened, err = c.openSQLite(ctx, file, create)
	} else if c.address == "glue" {
		opened, err = openGlue(ctx)
	} else {
		opened, err = c.openREST(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.opened = opened
	return opened, nil
}

// load returns the table as it is now. A run looks a dozen times, and parsing takes longer with every
// snapshot, so while a SQLite catalog names the same metadata file, which never changes, it is not read again.
func (c *connection) load(files *storage, cat catalog.Catalog) (*table.Table, error) {
	c.mu.Lock()
	db := c.db
	c.mu.Unlock()
	latest := c.latest.Load()
	if own, ok := cat.(*sqlcatalog.Catalog); ok && db != nil && latest != nil {
		var current bool
		err := db.QueryRowContext(files.ctx, `SELECT count(*) FROM iceberg_tables
				WHERE catalog_name = ? AND table_namespace = ? AND table_name = ? AND metadata_location = ?`,
			own.Name(), strings.Join(catalog.NamespaceFromIdent(c.name), "."), catalog.TableNameFromIdent(c.name), latest.MetadataLocation()).Scan(&current)
		if err != nil {
			return nil, err
		}
		if current {
			return table.New(c.name, latest.Metadata(), latest.MetadataLocation(), files.load, cat), nil
		}
	}
	t, err := cat.LoadTable(files.ctx, c.name)
	c.latest.Store(t)
	return t, err
}

func (c *connection) openREST(ctx context.Context) (catalog.Catalog, error) {
	credential := os.Getenv("ICEBERG_REST_CREDENTIAL")
	opened, err := rest.NewCatalog(ctx, "idem", c.address, rest.WithWarehouseLocation(c.warehouse),
		rest.WithOAuthToken(os.Getenv("ICEBERG_REST_TOKEN")), rest.WithCredential(credential),
		// A server's default may be to leave out old snapshots, whose files would then look unused.
		rest.WithAdditionalProps(iceberg.Properties{"snapshot-loading-mode": string(rest.SnapshotModeAll)}))
	if err != nil && credential != "" { // the library's text is empty if the server has no such exchange
		return nil, fmt.Errorf("%w (with ICEBERG_REST_CREDENTIAL: check it and that the catalog has v1/oauth/tokens, or set ICEBERG_REST_TOKEN instead)", err)
	}
	return opened, err
}

func openGlue(ctx context.Context) (catalog.Catalog, error) {
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fault.Errorf(fault.Storage, "the AWS settings cannot be used: %w", err)
	}
	if settings.Region == "" {
		return nil, fault.Errorf(fault.Settings, "Glue needs a region: set AWS_REGION")
	}
	return glue.NewCatalog(glue.WithAwsConfig(settings))
}

func (c *connection) openSQLite(ctx context.Context, file string, create bool) (catalog.Catalog, error) {
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) && !create {
		return nil, nil
	}
	if err := disk.MakeFolder(filepath.Dir(file)); err != nil {
		return nil, err
	}
	if c.db == nil {
		address := url.URL{Scheme: "file", Path: file, RawQuery: "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(extra)"}
		db, err := sql.Open("sqlite", address.String())
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1)
		c.db = db
	}
	var ready bool
	if err := c.db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'iceberg_tables'`).Scan(&ready); err != nil || !ready && !create {
		return nil, err
	}
	// One file can hold several catalogs. Ours is the one that has the table, or else the one that is there.
	name := "default"
	if ready {
		err := c.db.QueryRowContext(ctx, `SELECT catalog_name FROM iceberg_tables
			ORDER BY (table_namespace = ? AND table_name = ?) DESC, catalog_name = 'default' DESC, catalog_name LIMIT 1`,
			strings.Join(catalog.NamespaceFromIdent(c.name), "."), catalog.TableNameFromIdent(c.name)).Scan(&name)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
	}
	defer hushLayoutWarning()()
	return sqlcatalog.NewCatalog(name, c.db, sqlcatalog.SQLite, iceberg.Properties{})
}

func (c *connection) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	db := c.db
	if c.opened, c.db = nil, nil; db == nil {
		return nil
	}
	return db.Close()
}

// catalogKind tells the failures of a catalog that need a person from those that may pass.
func catalogKind(err error) fault.Kind {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() & 0xff {
		case sqlitecodes.SQLITE_FULL, sqlitecodes.SQLITE_READONLY, sqlitecodes.SQLITE_CANTOPEN, sqlitecodes.SQLITE_NOTADB, sqlitecodes.SQLITE_CORRUPT, sqlitecodes.SQLITE_PERM:
			return fault.Storage
		}
	}
	var refusal interface{ ErrorCode() string }
	if errors.Is(err, rest.ErrUnauthorized) || errors.Is(err, rest.ErrForbidden) || errors.Is(err, rest.ErrBadRequest) ||
		errors.As(err, &refusal) && refusal.ErrorCode() == "AccessDeniedException" {
		return fault.Storage
	}
	return fault.KindOf(err)
}
