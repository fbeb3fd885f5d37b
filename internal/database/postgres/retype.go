package postgres

import (
	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

func (*dialect) MayRetype(*database.Tx, database.Table, database.Column) (bool, error) {
	return true, nil
}

func (d *dialect) Retype(tx *database.Tx, t database.Table, from, to database.Column) error {
	to.Unbounded = to.Type
	var example string
	found, err := tx.One(database.Build("SELECT %s FROM %s WHERE %s LIMIT 1", from.SQL(), t.SQL(), d.Altered(from, to)), &example)
	if err != nil {
		return err
	}
	if found {
		return fault.Errorf(fault.Data, "%w", database.CannotHold(example))
	}
	return tx.Exec(database.Build("ALTER TABLE %s ALTER COLUMN %s TYPE %s USING %s", t.SQL(), from.SQL(), d.TypeName(to), d.Cast(from, to)))
}
