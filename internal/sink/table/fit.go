package table

import (
	"errors"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

// cast selects a staged column with the type that it has in the target.
func (t *session) cast(s targetColumn) database.SQL {
	if converter, ok := t.Dialect.(database.Converter); ok && s.Staged != nil {
		return converter.Cast(*s.Staged, s.Column)
	}
	return s.SQL()
}

// checkFit names a column whose type in the target would change a staged value.
func (t *session) checkFit(c *content) error {
	converter, ok := t.Dialect.(database.Converter)
	if !ok {
		return nil
	}
	var converted []targetColumn
	var conditions []database.SQL
	for _, s := range c.allColumns() {
		if s.Staged != nil {
			converted, conditions = append(converted, s), append(conditions, converter.Altered(*s.Staged, s.Column))
		}
	}
	if len(converted) == 0 {
		return nil
	}
	var example *string
	search := func(s targetColumn, condition database.SQL) (found bool, err error) {
		err = t.Try(func() (err error) {
			value := database.Build(t.AsText, s.SQL())
			found, err = t.One(database.Build("SELECT %s FROM %s WHERE %s LIMIT 1", value, t.stored(c), condition), &example)
			return err
		})
		return found, err
	}
	// One pass tells whether all is well, and only if not is each column searched.
	found, overall := search(converted[0], database.Join(conditions, " OR "))
	if !found && fault.KindOf(overall) != fault.Data {
		return overall
	}
	var misfits []error
	for i, s := range converted {
		found, err := search(s, conditions[i])
		switch {
		case found:
			misfits = append(misfits, t.misfit(s, database.CannotHold(*example)))
		case fault.KindOf(err) == fault.Data:
			misfits = append(misfits, t.misfit(s, database.Cause(err)))
		case err != nil:
			return err
		}
	}
	if len(misfits) == 0 {
		return overall
	}
	const shown = 10
	return errors.Join(misfits[:min(len(misfits), shown)]...)
}
