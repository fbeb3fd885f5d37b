package postgres

import (
	"time"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
)

// isoPattern matches just the texts that database.ParseISO reads. A
// cast of any other would fail the whole statement or guess at its meaning.
const (
	isoLeapYear = `(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)`
	isoMonthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	isoDate     = `(?!0000)(?:[0-9]{4}-` + isoMonthDay + `|` + isoLeapYear + `-02-29)`
	isoClock    = `[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?`
	isoOffset   = `(?:Z|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9]){0,2})`
	isoPattern  = `^` + isoDate + `(?:` + isoClock + isoOffset + `?)?$`
)

// isISO is the condition that text is an ISO 8601 date or timestamp.
func isISO(text database.SQL) database.SQL {
	return database.Build(`%s COLLATE "C" ~ '`+isoPattern+`'`, text)
}

func (*dialect) Day(t time.Time) database.SQL {
	return database.Build("(%s::date)", database.Value(t.Format(time.DateOnly)))
}

func (*dialect) Instant(t time.Time) database.SQL {
	return database.Build("(%s::timestamptz)", database.Value(t.UTC().Format(database.InstantFormat)))
}

func (d *dialect) InPeriod(c database.Column, p period.Period) (database.SQL, error) {
	instant := func(value database.SQL) database.SQL {
		return database.Between(value, "::timestamptz", database.InstantFormat, p.Start.UTC(), p.End.UTC())
	}
	local := func(value database.SQL) database.SQL {
		return database.Between(value, "::timestamp", time.DateTime, database.ClockReached(p.Start), database.ClockReached(p.End))
	}
	switch family := d.Family(c); {
	case family == database.TimestampTZ:
		return instant(c.SQL()), nil
	case family == database.Timestamp:
		return local(c.SQL()), nil
	case family == database.Date && p.Unit != period.Hour:
		return database.Between(c.SQL(), "::date", time.DateOnly, p.Start, p.End), nil
	case family == database.Date:
		return nil, fault.Errorf(fault.Settings, "the date_column %q holds days, and the pipeline runs by the hour: "+
			"name a timestamp column", c.Name)
	case family == database.Text:
		text := database.Build("%s::text", c.SQL())
		// A cast would round 23:59:59.9999999 into the next day.
		whole := database.Build(`regexp_replace(%s COLLATE "C", '[.][0-9]+', '')`, text)
		return database.Build(`%s AND CASE WHEN %s THEN CASE WHEN substr(%s, 11) COLLATE "C" ~ '[Z+-]' THEN %s ELSE %s END END`,
			database.NearPeriod(c, p), isISO(text), text,
			instant(database.Build("%s::timestamptz", whole)), local(database.Build("%s::timestamp", whole))), nil
	}
	return nil, fault.Errorf(fault.Settings, "the date_column %q is neither a date, a timestamp nor text: name a column that is, "+
		`or give a source's formats under columns, as for Unix seconds: {%[1]q: {type: timestamptz, formats: ["%%s"]}}`, c.Name)
}

func (d *dialect) Undated(c database.Column) database.SQL {
	if d.Family(c) == database.Text {
		return database.Build("(%s) IS NOT TRUE", isISO(database.Build("%s::text", c.SQL())))
	}
	return database.Build("(%s IS NULL OR %s <= '-infinity' OR %s >= 'infinity')", c.SQL(), c.SQL(), c.SQL())
}
