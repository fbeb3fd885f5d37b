package table

import (
	"slices"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/ledger"
)

// witness is the table and transaction that PostgreSQL notes on each published
// row. Any update notes another, so rows that still bear it need not be hashed.
type witness struct {
	Table       string `json:"table"`
	Transaction string `json:"transaction"`
}

// witness returns what the rows that this transaction inserts into a plain table bear.
func (t *session) witness() (w witness, err error) {
	_, err = t.One(database.Build("SELECT to_regclass(%s)::oid::text, (txid_current() & 4294967295)::text",
		database.Value(t.target.SQL().String())), &w.Table, &w.Transaction)
	return w, err
}

// measureLive measures a date's rows over the columns of a content, which may be
// nil. It takes the database's word if that says that they are the content's own.
func (t *session) measureLive(now live, c *content) (ledger.Output, error) {
	untouched, err := t.untouched(now, c)
	switch {
	case err != nil:
		return ledger.Output{}, err
	case untouched:
		return c.Output, nil
	}
	return t.measure(now.rows(), now.written(c))
}

func (t *session) untouched(now live, c *content) (bool, error) {
	if c == nil || c.Witness == (witness{}) || slices.ContainsFunc(c.Written, now.lacks) {
		return false, nil
	}
	if doubtful, err := t.MayRewrite(t.target); doubtful || err != nil { // a view, say, has no xmin
		return false, err
	}
	var all, bearing int64
	_, err := t.One(database.Build("SELECT count(*), count(*) FILTER (WHERE tableoid = %s::oid AND xmin = %s::xid) FROM %s",
		database.Value(c.Witness.Table), database.Value(c.Witness.Transaction), now.selection), &all, &bearing)
	return all == c.Output.Rows && bearing == all, err
}
