package sqlite

import (
	"database/sql"

	"github.com/idemdata/idem/internal/database"
)

func (*dialect) Resolve(_ *database.Tx, t database.Table) (database.Table, error) { return t, nil }

func (*dialect) Exists(t database.Table) database.SQL {
	return database.Build("EXISTS (SELECT 1 FROM pragma_table_xinfo(%s))", database.Value(t.Name))
}

func (*dialect) Indexes(t database.Table) database.SQL {
	return database.Build("SELECT name FROM pragma_index_list(%s)", database.Value(t.Name))
}

// A strict table's ANY has no affinity, which every other table spells as no type.
const columnsQuery = `SELECT name, iif(type = 'ANY', '', type), '', '', hidden > 1 ` +
	`FROM pragma_table_xinfo(%s) WHERE hidden <> 1 ORDER BY cid`

func (*dialect) Columns(t database.Table) database.SQL {
	return database.Build(columnsQuery, database.Value(t.Name))
}

// Keys adds the primary key, which has no index if it is an INTEGER.
func (*dialect) Keys(t database.Table) database.SQL {
	return database.Build(`SELECT list.name, list.partial, coalesce(part.name, '')
		FROM pragma_index_list(%s) AS list, pragma_index_info(list.name) AS part WHERE list."unique" AND list.origin <> 'pk'
		UNION ALL SELECT '', 0, name FROM pragma_table_info(%s) WHERE pk`, database.Value(t.Name), database.Value(t.Name))
}

func (*dialect) Views() database.SQL {
	return database.Raw("SELECT '', lower(name), sql FROM sqlite_schema WHERE type = 'view'")
}

func (*dialect) Describe(t *sql.ColumnType) database.Column {
	return database.Column{Name: t.Name(), Type: t.DatabaseTypeName()}
}

// Reads finds the tables and indexes that SQLite's program for a query opens, by their first pages.
func (*dialect) Reads(tx *database.Tx, from database.SQL) (tables []database.Table, err error) {
	var pages []database.SQL
	var opcode string
	var page int64
	var unused any
	instruction := []any{&unused, &opcode, &unused, &page, &unused, &unused, &unused, &unused}
	if err := tx.Each(database.Build("EXPLAIN SELECT * FROM %s", from), instruction, func() error {
		if opcode == "OpenRead" || opcode == "ReopenIdx" {
			pages = append(pages, database.Value(page))
		}
		return nil
	}); err != nil {
		return nil, err
	}
	var table database.Table
	owners := database.Build("SELECT DISTINCT tbl_name FROM sqlite_schema WHERE rootpage IN (%s)", database.Join(pages, ", "))
	err = tx.Each(owners, []any{&table.Name}, func() error {
		tables = append(tables, table)
		return nil
	})
	return tables, err
}
