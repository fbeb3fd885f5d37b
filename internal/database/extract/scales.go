package extract

import (
	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/schema"
)

// Scales returns, by name, the largest scale in each column whose type leaves
// that open. It omits a column whose values no one decimal type holds.
func Scales(tx *database.Tx, from database.SQL, columns []database.Column) (map[string]int, error) {
	counter, ok := tx.Dialect.(database.DigitCounter)
	if !ok {
		return nil, nil
	}
	var names []string
	var measures []database.SQL
	for _, c := range columns {
		if tx.Dialect.DeclaredType(c) == database.AnyDecimal {
			names = append(names, c.Name)
			whole, fraction := counter.MaxDigits(c)
			measures = append(measures, fraction, whole)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	digits := make([]struct{ fraction, whole int }, len(names))
	var into []any
	for i := range digits {
		into = append(into, &digits[i].fraction, &digits[i].whole)
	}
	if _, err := tx.One(database.Build("SELECT %s FROM %s", database.Join(measures, ", "), from), into...); err != nil {
		return nil, err
	}
	scales := map[string]int{}
	for i, d := range digits {
		if d.whole+d.fraction <= schema.MaxPrecision {
			scales[names[i]] = d.fraction
		}
	}
	return scales, nil
}
