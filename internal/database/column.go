package database

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/idemdata/idem/internal/schema"
)

// Column is a column of a table or a query.
type Column struct {
	Name string `json:"name"`
	// Type is spelt as in CREATE TABLE. A domain appears as the type under it.
	Type string `json:"type"`
	// Base is PostgreSQL's short name for Type, without length or precision: INT8, VARCHAR.
	Base string `json:"base,omitempty"`
	// Unbounded is Type without length or precision, as PostgreSQL's casts spell it.
	Unbounded string `json:"-"`
	// Generated marks a column that the database computes.
	Generated bool `json:"-"`
}

// SQL returns the quoted name.
func (c Column) SQL() SQL { return Name(c.Name) }

// Names returns the names of columns.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Find returns the column that a user means by name.
func (d Dialect) Find(columns []Column, name string) (Column, error) {
	i, err := schema.Find(Names(columns), d.Shorten(name))
	if err != nil {
		return Column{}, err
	}
	return columns[i], nil
}

// Family groups the types that hold the same sort of value.
type Family int

// The families. On SQLite they stand for a column's affinity, and Other for none.
const (
	Other Family = iota
	Text
	Integer
	Numeric
	Float
	Date
	Timestamp
	TimestampTZ
)

var postgresFamilies = map[string]Family{
	"TEXT": Text, "VARCHAR": Text, "BPCHAR": Text, "NAME": Text, "CITEXT": Text,
	"INT2": Integer, "INT4": Integer, "INT8": Integer, "NUMERIC": Numeric, "FLOAT4": Float, "FLOAT8": Float,
	"DATE": Date, "TIMESTAMP": Timestamp, "TIMESTAMPTZ": TimestampTZ,
}

// Family returns the family of a column's type.
func (d Dialect) Family(c Column) Family {
	if d == Postgres {
		return postgresFamilies[c.Base]
	}
	declared := strings.ToUpper(c.Type)
	has := func(word string) bool { return strings.Contains(declared, word) }
	switch {
	case has("INT"):
		return Integer
	case has("CHAR") || has("CLOB") || has("TEXT"):
		return Text
	case has("BLOB") || declared == "":
		return Other
	case has("REAL") || has("FLOA") || has("DOUB"):
		return Float
	}
	return Numeric
}

// IsNumber reports whether the family's values are numbers.
func (f Family) IsNumber() bool { return f == Integer || f == Numeric || f == Float }

// IsTime reports whether the family's values are dates or timestamps.
func (f Family) IsTime() bool { return f == Date || f == Timestamp || f == TimestampTZ }

const postgresColumns = `WITH RECURSIVE a AS (
		SELECT attnum, attname, attgenerated <> '' AS generated, atttypid AS type, atttypmod AS modifier
		FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
	UNION ALL
		SELECT attnum, attname, generated, typbasetype, typtypmod FROM a JOIN pg_type t ON t.oid = a.type WHERE typtype = 'd')
	SELECT attname, format_type(type, modifier), upper(typname), format_type(type, -1), generated
	FROM a JOIN pg_type t ON t.oid = a.type WHERE typtype <> 'd' ORDER BY attnum`

// A strict table's ANY has no affinity, which every other table spells as no type.
const sqliteColumns = `SELECT name, iif(type = 'ANY', '', type), '', '', hidden > 1 FROM pragma_table_xinfo(%s) WHERE hidden <> 1 ORDER BY cid`

// Columns returns a resolved table's columns, or none if there is no such table.
func (tx *Tx) Columns(t Table) (columns []Column, err error) {
	query := Build(postgresColumns, t.oid())
	if tx.Dialect == SQLite {
		query = Build(sqliteColumns, Value(t.Name))
	}
	var c Column
	err = tx.Each(query, []any{&c.Name, &c.Type, &c.Base, &c.Unbounded, &c.Generated}, func() error {
		columns = append(columns, c)
		return nil
	})
	return columns, err
}

// Describe returns the columns of a table or a named subquery, for reading them.
func (tx *Tx) Describe(from SQL) (columns []Column, err error) {
	err = tx.query(Build("SELECT * FROM %s LIMIT 0", from), func(rows *sql.Rows) error {
		types, err := rows.ColumnTypes()
		for _, t := range types {
			c := Column{Name: t.Name(), Type: t.DatabaseTypeName()}
			if tx.Dialect == Postgres {
				c.Base = c.Type
				if precision, scale, ok := t.DecimalSize(); ok && precision <= schema.MaxPrecision {
					c.Type = fmt.Sprintf("NUMERIC(%d,%d)", precision, scale)
				}
			}
			columns = append(columns, c)
		}
		return tx.explain(err)
	})
	return columns, err
}

// SQLite takes any text as a type, if it is quoted.
var plainType = regexp.MustCompile(`^\w*(\(\d+(,\d+)?\))?$`)

// Define returns the list of columns for CREATE TABLE.
func (d Dialect) Define(columns []Column) SQL {
	return List(columns, func(c Column) SQL {
		if d == SQLite && !plainType.MatchString(c.Type) {
			return Build("%s %s", c.SQL(), Name(c.Type))
		}
		return Build("%s %s", c.SQL(), Raw(c.Type))
	})
}
