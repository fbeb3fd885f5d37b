package postgres

import (
	"strconv"

	"github.com/idemdata/idem/internal/database"
)

// Hash works in the server, with the functions behind hash
// partitioning, which therefore never change. It hashes the text of most types,
// because their own hashes ignore such things as the sign of a numeric.
func (d *dialect) Hash(columns []database.Column) database.SQL {
	hashes := make([]database.SQL, len(columns))
	for i, c := range columns {
		seed := database.Raw(strconv.Itoa(i + 1))
		switch {
		case d.Family(c) == database.Integer:
			// The function folds the high half into the low, so the seed carries it too.
			hashes[i] = database.Build("hashint8extended(%s, (%s::int8 & -4294967296) | %s)", c.SQL(), c.SQL(), seed)
		case c.Base == "TIMESTAMPTZ":
			hashes[i] = database.Build(`hashtextextended((%s AT TIME ZONE 'UTC')::text COLLATE "C", %s)`, c.SQL(), seed)
		default:
			hashes[i] = database.Build(`hashtextextended(%s::text COLLATE "C", %s)`, c.SQL(), seed)
		}
		hashes[i] = database.Build("coalesce(%s, 0)", hashes[i])
	}
	return database.Build(`coalesce(sum(hashtextextended((%s)::text COLLATE "C", 0)), 0)::text`, database.Join(hashes, " # "))
}

func (*dialect) MayRewrite(tx *database.Tx, t database.Table) (may bool, err error) {
	_, err = tx.One(database.Build(`SELECT relkind <> 'r' OR relhasrules OR relrowsecurity
		OR EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
		FROM pg_class c WHERE oid = %s`, oid(t)), &may)
	return may, err
}

func (*dialect) Origin(tx *database.Tx, t database.Table) (o database.Origin, err error) {
	query := database.Build("SELECT to_regclass(%s)::oid::text, (txid_current() & 4294967295)::text", database.Value(t.SQL().String()))
	_, err = tx.One(query, &o.Table, &o.Transaction)
	return o, err
}

func (*dialect) HasOrigin(o database.Origin) database.SQL {
	return database.Build("tableoid = %s::oid AND xmin = %s::xid", database.Value(o.Table), database.Value(o.Transaction))
}
