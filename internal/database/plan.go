package database

import (
	"encoding/json"
	"fmt"
)

// Reads returns the stored tables that the database plans to read for a table or
// a named subquery. It sees through views, but not into every function of PostgreSQL's.
func (tx *Tx) Reads(from SQL) ([]Table, error) {
	if tx.Dialect == SQLite {
		return tx.opened(from)
	}
	var encoded []byte
	if _, err := tx.One(Build("EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) SELECT * FROM %s", from), &encoded); err != nil {
		return nil, err
	}
	var plans []struct{ Plan planNode }
	if err := json.Unmarshal(encoded, &plans); err != nil {
		return nil, fmt.Errorf("%s: reading a query's plan: %w", tx.db.Place, err)
	}
	var tables []Table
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

func (n planNode) appendTables(tables []Table) []Table {
	if n.Relation != "" {
		tables = append(tables, Table{n.Schema, n.Relation})
	}
	for _, child := range n.Plans {
		tables = child.appendTables(tables)
	}
	return tables
}

// opened finds the tables and indexes that SQLite's program for a query opens, by their first pages.
func (tx *Tx) opened(from SQL) (tables []Table, err error) {
	var pages []SQL
	var opcode string
	var page int64
	var unused any
	if err := tx.Each(Build("EXPLAIN SELECT * FROM %s", from), []any{&unused, &opcode, &unused, &page, &unused, &unused, &unused, &unused}, func() error {
		if opcode == "OpenRead" || opcode == "ReopenIdx" {
			pages = append(pages, Value(page))
		}
		return nil
	}); err != nil {
		return nil, err
	}
	var table Table
	err = tx.Each(Build("SELECT DISTINCT tbl_name FROM sqlite_schema WHERE rootpage IN (%s)", Join(pages, ", ")), []any{&table.Name}, func() error {
		tables = append(tables, table)
		return nil
	})
	return tables, err
}
