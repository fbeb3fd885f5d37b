package table

import (
	"fmt"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

// refuseCascade fails if deleting the date's rows would, by a foreign key's ON
// DELETE action, remove or alter other rows, which no rollback could bring back.
func (t *dateTx) refuseCascade(now live) error {
	cascader, ok := t.Dialect.(database.Cascader)
	if !ok {
		return nil
	}
	keys, err := cascader.CascadingKeys(t.Tx, t.target)
	if err != nil {
		return err
	}
	for _, key := range keys {
		// Rows of the date that refer to each other do not count.
		reached, err := t.Count(cascader.Referring(key, now.selection))
		if err != nil {
			return fmt.Errorf("looking for rows that the foreign key %q would delete or alter: %w", key.Name, err)
		}
		if reached > 0 {
			return fault.Errorf(fault.Data, "the %s keeps its rows for %s, "+
				"because deleting them would also delete or alter %d of the rows of %q, through the foreign key %q: "+
				"declare that key ON DELETE NO ACTION DEFERRABLE INITIALLY DEFERRED, "+
				"which lets rows be replaced by rows with the same keys",
				t.sink.place(), t.date, reached, key.Table, key.Name)
		}
	}
	return nil
}
