package table

import (
	"slices"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/ledger"
)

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

// untouched reports whether the date has just the rows that the content's commit inserted.
func (t *session) untouched(now live, c *content) (bool, error) {
	if c == nil || c.Origin == (database.Origin{}) || slices.ContainsFunc(c.Written, now.lacks) {
		return false, nil
	}
	tracker, trusted, err := t.originTracker()
	if !trusted || err != nil {
		return false, err
	}
	var all, original int64
	query := database.Build("SELECT count(*), count(*) FILTER (WHERE %s) FROM %s", tracker.HasOrigin(c.Origin), now.selection)
	_, err = t.One(query, &all, &original)
	return all == c.Output.Rows && original == all, err
}

// originTracker also reports whether the target stores rows as they are inserted, and notes their origins.
func (t *session) originTracker() (_ database.OriginTracker, trusted bool, err error) {
	tracker, ok := t.Dialect.(database.OriginTracker)
	if !ok {
		return nil, false, nil
	}
	mayRewrite, err := tracker.MayRewrite(t.Tx, t.target)
	return tracker, !mayRewrite, err
}
