package table

import (
	"errors"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
)

// cast converts a staged value to the type of its column in a PostgreSQL target.
// Most go by way of their text, which every type can be read from and which,
// unlike a float's own cast to numeric, has all the digits.
func (s slot) cast() database.SQL {
	if s.Held == nil {
		return s.SQL()
	}
	pattern := "%s::text::%s"
	switch from, to := s.families(); {
	case (from == database.Integer || from == database.Numeric) && to.IsNumber(), from.IsTime() && to.IsTime():
		pattern = "%s::%s"
	case to == database.Integer:
		pattern = "%s::text::numeric::%s"
	}
	return database.Build(pattern, s.SQL(), database.Raw(s.Type))
}

func (s slot) families() (from, to database.Family) {
	return database.Postgres.Family(*s.Held), database.Postgres.Family(s.Column)
}

var integerRanges = map[string]string{
	"INT2": "-32768 AND 32767", "INT4": "-2147483648 AND 2147483647", "INT8": "-9223372036854775808 AND 9223372036854775807",
}

// altered is the condition that cast would round or cut a value.
func (s slot) altered() database.SQL {
	value, cast, text := s.SQL(), s.cast(), database.Build(`(%s::text COLLATE "C")`, s.SQL())
	from, to := s.families()
	var condition database.SQL
	switch {
	case (s.Base == "BYTEA") != (s.Held.Base == "BYTEA"):
		return database.Build("%s IS NOT NULL", value)
	case to == database.Text:
		return database.Build("%s::text <> %s", cast, text)
	case to == database.Integer && from == database.Integer:
		return database.Build("%s NOT BETWEEN %s", value, database.Raw(integerRanges[s.Base]))
	case to == database.Integer:
		condition = database.Build("%s::numeric NOT BETWEEN %s OR %s::numeric <> trunc(%s::numeric)", text, database.Raw(integerRanges[s.Base]), text, text)
	case s.Base == "FLOAT4" && s.Held.Base == "FLOAT8": // a real that was widened on its way has more digits, and the same value
		return database.Build("(%s::text::numeric <> %s::numeric AND %s::float8 <> %s)", cast, text, cast, value)
	case to.IsNumber():
		condition = database.Build("%s::text::numeric <> %s::numeric", cast, text)
	case s.Base == "MONEY" && from.IsNumber():
		return database.Build("%s::numeric <> %s::numeric", cast, text)
	case to.IsTime() && from.IsTime():
		return database.Build("%s::%s <> %s", cast, database.Raw(s.Held.Type), value)
	case to.IsTime():
		return database.Build("CASE WHEN %s AND %s !~ '[.][0-9]{6}0*[1-9]' THEN %s::timestamptz <> %s::timestamptz ELSE %s !~ '^-?infinity$' END",
			database.IsISO(text), text, cast, text, text)
	default:
		return database.Build(`%s::text COLLATE "C" <> %s::%s::text`, cast, text, database.Raw(s.Unbounded))
	}
	if from == database.Text { // the zeros of 0084 are part of its value
		return database.Build("%s OR %s ~ '^[-+ ]*0[0-9]'", condition, text)
	}
	return condition
}

// checkFit names a column whose type in the target would change a staged value.
func (t *session) checkFit(c *content) error {
	var converted []slot
	var conditions []database.SQL
	for _, s := range c.slots() {
		if s.Held != nil {
			converted, conditions = append(converted, s), append(conditions, s.altered())
		}
	}
	if len(converted) == 0 {
		return nil
	}
	var example *string
	search := func(s slot, condition database.SQL) (found bool, err error) {
		err = t.Try(func() (err error) {
			found, err = t.One(database.Build("SELECT %s::text FROM %s WHERE %s LIMIT 1", s.SQL(), t.stored(c), condition), &example)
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
		switch found, err := search(s, conditions[i]); {
		case found:
			misfits = append(misfits, t.misfit(s, *example))
		case fault.KindOf(err) == fault.Data:
			misfits = append(misfits, t.misfitBecause(s, database.Cause(err)))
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
