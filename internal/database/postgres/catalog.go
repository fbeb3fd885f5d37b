package postgres

import (
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

func (d *dialect) Resolve(tx *database.Tx, t database.Table) (database.Table, error) {
	if t.Schema != "" {
		return t, nil
	}
	_, err := tx.One(database.Build(`SELECT coalesce((SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = to_regclass(%s)), current_schema(), '')`, database.Value(t.SQL().String())), &t.Schema)
	if err == nil && t.Schema == "" {
		err = fault.Errorf(fault.Settings, "%s has no schema on its search path for the table %q: write the table as SCHEMA.NAME",
			d.place, t)
	}
	return t, err
}

// oid selects a table's row of pg_class. Unlike to_regclass, it sees a table
// that was created while this transaction waited for a lock.
func oid(t database.Table) database.SQL {
	return database.Build("(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "+
		"WHERE n.nspname = %s AND c.relname = %s)", database.Value(t.Schema), database.Value(t.Name))
}

func (*dialect) Exists(t database.Table) database.SQL {
	return database.Build("%s IS NOT NULL", oid(t))
}

func (*dialect) Indexes(t database.Table) database.SQL {
	return database.Build("SELECT relname::text AS name FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = %s", oid(t))
}

// columnsQuery follows each domain down to the type under it.
const columnsQuery = `WITH RECURSIVE a AS (
		SELECT attnum, attname, attgenerated <> '' AS generated, atttypid AS type, atttypmod AS modifier
		FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
	UNION ALL
		SELECT attnum, attname, generated, typbasetype, typtypmod FROM a JOIN pg_type t ON t.oid = a.type WHERE typtype = 'd')
	SELECT attname, format_type(type, modifier), upper(typname), format_type(type, -1), generated
	FROM a JOIN pg_type t ON t.oid = a.type WHERE typtype <> 'd' ORDER BY attnum`

func (*dialect) Columns(t database.Table) database.SQL { return database.Build(columnsQuery, oid(t)) }

func (*dialect) Keys(t database.Table) database.SQL {
	return database.Build(`SELECT indexrelid::text, indpred IS NOT NULL, coalesce(attname, '')
		FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS part (number, place)
		LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = part.number
		WHERE indrelid = %s AND indisunique AND part.place <= indnkeyatts`, oid(t))
}

func (*dialect) Views() database.SQL {
	return database.Raw(`SELECT schemaname, viewname, 'CREATE VIEW v AS ' || coalesce(definition, '') FROM pg_views
		WHERE schemaname NOT IN ('pg_catalog', 'information_schema')`)
}

func (*dialect) Describe(t *sql.ColumnType) database.Column {
	c := database.Column{Name: t.Name(), Type: t.DatabaseTypeName(), Base: t.DatabaseTypeName()}
	if precision, scale, ok := t.DecimalSize(); ok && precision <= schema.MaxPrecision {
		c.Type = fmt.Sprintf("NUMERIC(%d,%d)", precision, scale)
	}
	return c
}

func (d *dialect) Reads(tx *database.Tx, from database.SQL) ([]database.Table, error) {
	var encoded []byte
	if _, err := tx.One(database.Build("EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) SELECT * FROM %s", from), &encoded); err != nil {
		return nil, err
	}
	var plans []struct{ Plan planNode }
	if err := json.Unmarshal(encoded, &plans); err != nil {
		return nil, fmt.Errorf("%s: reading a query's plan: %w", d.place, err)
	}
	var tables []database.Table
	for _, p := range plans {
		tables = p.Plan.appendTables(tables)
	}
	return tables, nil
}

type planNode struct {
	Schema   string
	Relation string `json:"Relation Name"`
	Plans    []planNode
}

func (n planNode) appendTables(tables []database.Table) []database.Table {
	if n.Relation != "" {
		tables = append(tables, database.Table{Schema: n.Schema, Name: n.Relation})
	}
	for _, child := range n.Plans {
		tables = child.appendTables(tables)
	}
	return tables
}

func (*dialect) CascadingKeys(tx *database.Tx, t database.Table) (keys []database.ForeignKey, err error) {
	names := func(table, numbers string) database.SQL {
		return database.Build(`(SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY part.place)
			FROM unnest(%s) WITH ORDINALITY AS part (number, place) JOIN pg_attribute a ON a.attrelid = %s AND a.attnum = part.number)`,
			database.Raw(numbers), database.Raw(table))
	}
	// A key to a partitioned table is copied for each partition, and the copies tell nothing more.
	query := database.Build(`SELECT k.conname, n.nspname, c.relname, %s, %s
		FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE k.contype = 'f' AND k.confdeltype IN ('c', 'n', 'd')
		AND (k.confrelid = %s OR k.conparentid = 0 AND k.confrelid IN (SELECT relid FROM pg_partition_tree(%s::regclass)))
		ORDER BY k.oid`, names("k.conrelid", "k.conkey"), names("k.confrelid", "k.confkey"), oid(t), oid(t))
	var key database.ForeignKey
	var columns, referenced string
	err = tx.Each(query, []any{&key.Name, &key.Table.Schema, &key.Table.Name, &columns, &referenced}, func() error {
		key.Columns, key.Referenced = database.Raw(columns), database.Raw(referenced)
		keys = append(keys, key)
		return nil
	})
	return keys, err
}

func (*dialect) Referring(key database.ForeignKey, selection database.SQL) database.SQL {
	return database.Build("(SELECT tableoid, ctid FROM %s WHERE (%s) IN (SELECT %s FROM %s) "+
		"EXCEPT SELECT tableoid, ctid FROM %s) AS reached", key.Table.SQL(), key.Columns, key.Referenced, selection, selection)
}

func (*dialect) TableBytes(table database.SQL) database.SQL {
	return database.Build("SELECT coalesce(pg_table_size(to_regclass(%s)), 0)", database.Value(table.String()))
}

func (*dialect) RowBytes(from database.SQL, name string) database.SQL {
	return database.Build("SELECT coalesce(sum(pg_column_size(%s.*)), 0) FROM %s", database.Raw(name), from)
}
