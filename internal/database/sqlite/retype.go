package sqlite

import (
	"fmt"
	"regexp"

	"github.com/idemdata/idem/internal/database"
)

// definition returns a table's CREATE statement, and the place of a column's type in it if that is spelt as idem does.
func definition(tx *database.Tx, t database.Table, c database.Column) (create string, at []int, err error) {
	_, err = tx.One(database.Build("SELECT sql FROM sqlite_schema WHERE %s", isTable(t)), &create)
	if found := regexp.MustCompile(`[(,] ?`+regexp.QuoteMeta(c.SQL().String())+` (TEXT)[,)]`).FindAllStringSubmatchIndex(create, -1); len(found) == 1 {
		at = found[0][2:]
	}
	return create, at, err
}

func isTable(t database.Table) database.SQL {
	return database.Build("type = 'table' AND name = %s COLLATE NOCASE", database.Value(t.Name))
}

func (*dialect) MayRetype(tx *database.Tx, t database.Table, c database.Column) (bool, error) {
	_, at, err := definition(tx, t, c)
	return at != nil, err
}

// Retype edits the table's definition, as SQLite's manual does for changes that leave
// the stored rows valid. A value that the new type cannot hold exactly stays text.
func (d *dialect) Retype(tx *database.Tx, t database.Table, from, to database.Column) error {
	create, at, err := definition(tx, t, from)
	if at == nil || err != nil {
		return err
	}
	var version int64
	if _, err := tx.One(database.Raw("PRAGMA schema_version"), &version); err != nil {
		return err
	}
	create = create[:at[0]] + d.TypeName(to).String() + create[at[1]:]
	return tx.Exec(
		database.Raw("PRAGMA writable_schema = ON"),
		database.Build("UPDATE sqlite_schema SET sql = %s WHERE %s", database.Value(create), isTable(t)),
		database.Raw(fmt.Sprintf("PRAGMA schema_version = %d", version+1)),
		database.Raw("PRAGMA writable_schema = RESET"),
		database.Build("UPDATE %s SET %s = %s WHERE %s IS NOT NULL", t.SQL(), from.SQL(), from.SQL(), from.SQL()),
	)
}
