package database

// ForeignKey is a constraint by which the Columns of a Table refer to another's Referenced columns.
type ForeignKey struct {
	Name                string
	Table               Table
	Columns, Referenced SQL
}

// CascadingKeys returns the foreign keys that delete or alter their rows when
// those of a resolved table are deleted. SQLite enforces none in idem's sessions.
func (tx *Tx) CascadingKeys(t Table) (keys []ForeignKey, err error) {
	if tx.Dialect == SQLite {
		return nil, nil
	}
	names := func(table, numbers string) SQL {
		return Build(`(SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY part.place)
			FROM unnest(%s) WITH ORDINALITY AS part (number, place) JOIN pg_attribute a ON a.attrelid = %s AND a.attnum = part.number)`, Raw(numbers), Raw(table))
	}
	// A key to a partitioned table is copied for each partition, and the copies tell nothing more.
	query := Build(`SELECT k.conname, n.nspname, c.relname, %s, %s
		FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE k.contype = 'f' AND k.confdeltype IN ('c', 'n', 'd')
		AND (k.confrelid = %s OR k.conparentid = 0 AND k.confrelid IN (SELECT relid FROM pg_partition_tree(%s::regclass)))
		ORDER BY k.oid`, names("k.conrelid", "k.conkey"), names("k.confrelid", "k.confkey"), t.oid(), t.oid())
	var key ForeignKey
	var columns, referenced string
	err = tx.Each(query, []any{&key.Name, &key.Table.Schema, &key.Table.Name, &columns, &referenced}, func() error {
		key.Columns, key.Referenced = Raw(columns), Raw(referenced)
		keys = append(keys, key)
		return nil
	})
	return keys, err
}
