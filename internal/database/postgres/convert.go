package postgres

import (
	"github.com/idemdata/idem/internal/database"
)

// Cast takes most values by way of their text, which every type can be read from and
// which, unlike a float's own cast to numeric, has all the digits.
func (d *dialect) Cast(staged, target database.Column) database.SQL {
	pattern := "%s::text::%s"
	switch from, to := d.Family(staged), d.Family(target); {
	case (from == database.Integer || from == database.Numeric) && to.IsNumber(), from.IsTime() && to.IsTime():
		pattern = "%s::%s"
	case to == database.Integer:
		pattern = "%s::text::numeric::%s"
	}
	return database.Build(pattern, staged.SQL(), database.Raw(target.Type))
}

var integerRanges = map[string]string{
	"INT2": "-32768 AND 32767", "INT4": "-2147483648 AND 2147483647", "INT8": "-9223372036854775808 AND 9223372036854775807",
}

func (d *dialect) Altered(staged, target database.Column) database.SQL {
	value, cast, text := staged.SQL(), d.Cast(staged, target), database.Build(`(%s::text COLLATE "C")`, staged.SQL())
	from, to := d.Family(staged), d.Family(target)
	var condition database.SQL
	switch {
	case (target.Base == "BYTEA") != (staged.Base == "BYTEA"):
		return database.Build("%s IS NOT NULL", value)
	case to == database.Text:
		return database.Build("%s::text <> %s", cast, text)
	case to == database.Integer && from == database.Integer:
		return database.Build("%s NOT BETWEEN %s", value, database.Raw(integerRanges[target.Base]))
	case to == database.Integer:
		condition = database.Build("%s::numeric NOT BETWEEN %s OR %s::numeric <> trunc(%s::numeric)",
			text, database.Raw(integerRanges[target.Base]), text, text)
	case target.Base == "FLOAT4" && staged.Base == "FLOAT8":
		// A real that was widened on its way has more digits, and the same value.
		return database.Build("(%s::text::numeric <> %s::numeric AND %s::float8 <> %s)", cast, text, cast, value)
	case to.IsNumber():
		condition = database.Build("%s::text::numeric <> %s::numeric", cast, text)
	case target.Base == "MONEY" && from.IsNumber():
		return database.Build("%s::numeric <> %s::numeric", cast, text)
	case to.IsTime() && from.IsTime():
		return database.Build("%s::%s <> %s", cast, database.Raw(staged.Type), value)
	case to.IsTime():
		return database.Build("CASE WHEN %s AND %s !~ '[.][0-9]{6}0*[1-9]' THEN %s::timestamptz <> %s::timestamptz "+
			"ELSE %s !~ '^-?infinity$' END", isISO(text), text, cast, text, text)
	default:
		return database.Build(`%s::text COLLATE "C" <> %s::%s::text`, cast, text, database.Raw(target.Unbounded))
	}
	if from == database.Text { // the zeros of 0084 are part of its value
		return database.Build("%s OR %s ~ '^[-+ ]*0[0-9]'", condition, text)
	}
	return condition
}
