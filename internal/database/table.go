package database

import (
	"regexp"
	"strings"

	"github.com/idemdata/idem/internal/fault"
)

// Table names a table. Schema is empty on SQLite, and until it is resolved.
type Table struct{ Schema, Name string }

const namePart = `("(?:[^"]|"")+"|[^.]+)`

var tableSyntax = regexp.MustCompile(`^(?:` + namePart + `\.)??` + namePart + `$`)

// ParseTable reads NAME or, on PostgreSQL, SCHEMA.NAME. Both are taken as they
// are spelt; a part with a dot in it goes in double quotes.
func (d Dialect) ParseTable(text string) (Table, error) {
	parts := tableSyntax.FindStringSubmatch(text)
	switch {
	case text == "" || strings.ContainsRune(text, 0) || parts == nil && d == Postgres:
		return Table{}, fault.Errorf(fault.Settings, "%q is not a table's name: write NAME or SCHEMA.NAME, with double quotes around a part that has a dot", text)
	case d == Postgres:
		return Table{d.Shorten(unquote(parts[1])), d.Shorten(unquote(parts[2]))}, nil
	case parts != nil && (parts[1] == "" || parts[1] == "main"):
		return Table{Name: unquote(parts[2])}, nil
	}
	return Table{Name: text}, nil
}

func unquote(part string) string {
	if len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
		return strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
	}
	return part
}

// Shorten returns what the database keeps of a name.
func (d Dialect) Shorten(name string) string {
	const postgresLimit = 63
	if d == Postgres && len(name) > postgresLimit {
		return strings.ToValidUTF8(name[:postgresLimit], "")
	}
	return name
}

// SQL returns the quoted name.
func (t Table) SQL() SQL {
	if t.Schema == "" {
		return Name(t.Name)
	}
	return Build("%s.%s", Name(t.Schema), Name(t.Name))
}

func (t Table) String() string {
	if t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// Beside returns another table of the same schema.
func (t Table) Beside(name string) Table { return Table{t.Schema, name} }

// Resolve fills in the schema that PostgreSQL finds the table in, or would create it in.
func (tx *Tx) Resolve(t Table) (Table, error) {
	if tx.Dialect == SQLite || t.Schema != "" {
		return t, nil
	}
	_, err := tx.One(Build(`SELECT coalesce((SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = to_regclass(%s)), current_schema(), '')`, Value(t.SQL().String())), &t.Schema)
	if err == nil && t.Schema == "" {
		err = fault.Errorf(fault.Settings, "%s has no schema on its search path for the table %q: write the table as SCHEMA.NAME", tx.db.Place, t)
	}
	return t, err
}

// oid selects a table's row of pg_class. Unlike to_regclass, it sees a table
// that was created while this transaction waited for a lock.
func (t Table) oid() SQL {
	return Build(`(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = %s AND c.relname = %s)`,
		Value(t.Schema), Value(t.Name))
}

// Exists reports whether all these resolved tables, or views, exist.
func (tx *Tx) Exists(tables ...Table) (all bool, err error) {
	conditions := make([]SQL, len(tables))
	for i, t := range tables {
		if conditions[i] = Build("%s IS NOT NULL", t.oid()); tx.Dialect == SQLite {
			conditions[i] = Build("EXISTS (SELECT 1 FROM pragma_table_xinfo(%s))", Value(t.Name))
		}
	}
	_, err = tx.One(Build("SELECT %s", Join(conditions, " AND ")), &all)
	return all, err
}

// MayRewrite reports whether a table might store other rows than those inserted into it.
func (tx *Tx) MayRewrite(t Table) (may bool, err error) {
	if tx.Dialect == SQLite {
		return true, nil // a null in an integer key is enough
	}
	_, err = tx.One(Build(`SELECT relkind <> 'r' OR relhasrules OR relrowsecurity
		OR EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
		FROM pg_class c WHERE oid = %s`, t.oid()), &may)
	return may, err
}
