package database

import (
	"regexp"
	"strings"

	"github.com/idemdata/idem/internal/fault"
)

// Table names a table. Schema is empty until it is resolved, and in a database that has only one.
type Table struct{ Schema, Name string }

const namePart = `("(?:[^"]|"")+"|[^.]+)`

var tableSyntax = regexp.MustCompile(`^(?:` + namePart + `\.)??` + namePart + `$`)

// ParseTable reads NAME or SCHEMA.NAME. Both are taken as they
// are spelt; a part with a dot in it goes in double quotes.
func (t *Traits) ParseTable(text string) (Table, error) {
	parts := tableSyntax.FindStringSubmatch(text)
	switch {
	case text == "" || strings.ContainsRune(text, 0) || parts == nil && t.OnlySchema == "":
		return Table{}, fault.Errorf(fault.Settings, "%q is not a table's name: "+
			"write NAME or SCHEMA.NAME, with double quotes around a part that has a dot", text)
	case t.OnlySchema == "":
		return Table{t.Shorten(unquote(parts[1])), t.Shorten(unquote(parts[2]))}, nil
	case parts != nil && (parts[1] == "" || parts[1] == t.OnlySchema):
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
func (t *Traits) Shorten(name string) string {
	if len(name) > t.MaxName {
		return strings.ToValidUTF8(name[:t.MaxName], "")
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

// Exists reports whether all these resolved tables, or views, exist.
func (tx *Tx) Exists(tables ...Table) (all bool, err error) {
	conditions := make([]SQL, len(tables))
	for i, t := range tables {
		conditions[i] = tx.Dialect.Exists(t)
	}
	_, err = tx.One(Build("SELECT %s", Join(conditions, " AND ")), &all)
	return all, err
}
