package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// sqliteTables are those of the JDBC catalog, which pyiceberg's SqlCatalog shares.
const sqliteTables = `
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR NOT NULL, namespace VARCHAR NOT NULL, property_key VARCHAR NOT NULL, property_value VARCHAR,
	PRIMARY KEY (catalog_name, namespace, property_key));
CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR NOT NULL, table_namespace VARCHAR NOT NULL, table_name VARCHAR NOT NULL,
	iceberg_type VARCHAR, metadata_location VARCHAR, previous_metadata_location VARCHAR,
	PRIMARY KEY (catalog_name, table_namespace, table_name))`

// sqliteMetastore is one row of iceberg_tables.
type sqliteMetastore struct {
	db                       *sql.DB
	catalog, namespace, name string
	// typed says that the row has iceberg_type, which tells tables from views. Catalogs that pyiceberg made may lack it.
	typed bool
}

// newSQLiteMetastore returns nil for a database that holds no catalog, unless create is set.
func newSQLiteMetastore(ctx context.Context, db *sql.DB, name table.Identifier, create bool) (*sqliteMetastore, error) {
	if create {
		if _, err := db.ExecContext(ctx, sqliteTables); err != nil {
			return nil, err
		}
	}
	m := &sqliteMetastore{db: db, catalog: "default", namespace: namespaceOf(name), name: catalog.TableNameFromIdent(name)}
	var exists bool
	err := db.QueryRowContext(ctx, `SELECT count(*) > 0, count(*) FILTER (WHERE name = 'iceberg_type')
		FROM pragma_table_info('iceberg_tables')`).Scan(&exists, &m.typed)
	if err != nil || !exists {
		return nil, err
	}
	// One file can hold several catalogs. Ours is the one that has the table, or else the one that is there.
	err = db.QueryRowContext(ctx, `SELECT catalog_name FROM iceberg_tables
		ORDER BY (table_namespace = ? AND table_name = ?) DESC, catalog_name = 'default' DESC, catalog_name LIMIT 1`,
		m.namespace, m.name).Scan(&m.catalog)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	return m, nil
}

func namespaceOf(name table.Identifier) string {
	return strings.Join(catalog.NamespaceFromIdent(name), ".")
}

func (m *sqliteMetastore) current(ctx context.Context) (string, replaceFunc, error) {
	where := ` WHERE catalog_name = ? AND table_namespace = ? AND table_name = ? AND metadata_location IS NOT NULL`
	if m.typed {
		where += ` AND coalesce(iceberg_type, 'TABLE') = 'TABLE'`
	}
	var location string
	err := m.db.QueryRowContext(ctx, `SELECT metadata_location FROM iceberg_tables`+where, m.catalog, m.namespace, m.name).Scan(&location)
	if errors.Is(err, sql.ErrNoRows) {
		err = catalog.ErrNoSuchTable
	}
	replace := func(ctx context.Context, next metadataFile) error {
		result, err := m.db.ExecContext(ctx,
			`UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = ?`+where+` AND metadata_location = ?`,
			next.location, m.catalog, m.namespace, m.name, location)
		if err != nil {
			return err
		}
		replaced, err := result.RowsAffected()
		if err == nil && replaced == 0 {
			return table.ErrCommitFailed
		}
		return err
	}
	return location, replace, err
}

// ensureNamespace returns no folder, since a SQLite catalog needs sink.warehouse.
func (m *sqliteMetastore) ensureNamespace(ctx context.Context) (string, error) {
	if _, err := m.db.ExecContext(ctx, sqliteTables); err != nil {
		return "", err
	}
	_, err := m.db.ExecContext(ctx, `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
		SELECT ?1, ?2, 'exists', 'true'
		WHERE NOT EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = ?1 AND namespace = ?2)`, m.catalog, m.namespace)
	return "", err
}

func (m *sqliteMetastore) insert(ctx context.Context, first metadataFile) error {
	columns, values := `catalog_name, table_namespace, table_name, metadata_location`, `?, ?, ?, ?`
	if m.typed {
		columns, values = columns+`, iceberg_type`, values+`, 'TABLE'`
	}
	_, err := m.db.ExecContext(ctx, `INSERT INTO iceberg_tables (`+columns+`) VALUES (`+values+`)`,
		m.catalog, m.namespace, m.name, first.location)
	return err
}
