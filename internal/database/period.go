package database

import (
	"database/sql/driver"
	"time"

	"modernc.org/sqlite"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
)

// InstantLayout spells a timestamp with its offset.
const InstantLayout = "2006-01-02 15:04:05-07:00"

// InPeriod is the condition that a row's date column lies in a period. It is
// never true of two periods, and an index on the column serves it.
func (d Dialect) InPeriod(c Column, p period.Period) (SQL, error) {
	between := func(value SQL, cast, layout string, from, to time.Time) SQL {
		return Build("%s >= %s"+cast+" AND %s < %s"+cast, value, Value(from.Format(layout)), value, Value(to.Format(layout)))
	}
	instant := func(value SQL) SQL { return between(value, "::timestamptz", InstantLayout, p.Start.UTC(), p.End.UTC()) }
	local := func(value SQL) SQL {
		return between(value, "::timestamp", time.DateTime, clockReached(p.Start), clockReached(p.End))
	}
	// Whatever offset a text has, its day is close to the period's.
	nearby := between(c.SQL(), "", time.DateOnly, p.Start.UTC().AddDate(0, 0, -1), p.End.UTC().AddDate(0, 0, 2))
	switch family := d.Family(c); {
	case d == SQLite:
		return Build("%s AND idem_in_period(%s, %s, %s, %s, %s)", nearby, c.SQL(), Value(p.Start.Unix()), Value(p.End.Unix()),
			Value(clockReached(p.Start).Unix()), Value(clockReached(p.End).Unix())), nil
	case family == TimestampTZ:
		return instant(c.SQL()), nil
	case family == Timestamp:
		return local(c.SQL()), nil
	case family == Date && p.Unit != period.Hour:
		return between(c.SQL(), "::date", time.DateOnly, p.Start, p.End), nil
	case family == Date:
		return nil, fault.Errorf(fault.Settings, "the date_column %q holds days, and the pipeline runs by the hour: name a timestamp column", c.Name)
	case family == Text:
		text := Build("%s::text", c.SQL())
		// A cast would round 23:59:59.9999999 into the next day.
		whole := Build(`regexp_replace(%s COLLATE "C", '[.][0-9]+', '')`, text)
		return Build(`%s AND CASE WHEN %s THEN CASE WHEN substr(%s, 11) COLLATE "C" ~ '[Z+-]' THEN %s ELSE %s END END`, nearby, IsISO(text), text,
			instant(Build("%s::timestamptz", whole)), local(Build("%s::timestamp", whole))), nil
	}
	return nil, fault.Errorf(fault.Settings, "the date_column %q is neither a date, a timestamp nor text: name a column that is", c.Name)
}

// Undated is the condition that a row's date column lies in no period.
func (d Dialect) Undated(c Column) SQL {
	switch {
	case d == SQLite:
		return Build("idem_in_period(%s, 0, 0, 0, 0) IS NULL", c.SQL())
	case d.Family(c) == Text:
		return Build("(%s) IS NOT TRUE", IsISO(Build("%s::text", c.SQL())))
	}
	return Build("(%s IS NULL OR %s <= '-infinity' OR %s >= 'infinity')", c.SQL(), c.SQL(), c.SQL())
}

// clockReached returns the furthest that the zone's clocks had run by the
// instant t. Bounding periods by it gives a time that the clocks skip to the
// period after the gap, and one that they show twice to the first.
func clockReached(t time.Time) time.Time {
	justBefore := func(t time.Time) time.Time {
		_, offset := t.Add(-time.Second).Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	reached := justBefore(t)
	if change, _ := t.Add(-time.Second).ZoneBounds(); !change.IsZero() && justBefore(change).After(reached) {
		return justBefore(change)
	}
	return reached
}

func init() {
	// Without VolatileArgs, the driver cuts a text at its first NUL.
	sqlite.MustRegisterFunction("idem_in_period", &sqlite.FunctionImpl{NArgs: 5, Deterministic: true, VolatileArgs: true, Scalar: inPeriod})
}

// inPeriod takes a value, a period's bounds as instants, and its bounds on the
// clock. It returns null for a value that is no date.
func inPeriod(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	text, _ := args[0].(string)
	t, family := ParseISO([]byte(text))
	bounds := args[3:]
	switch family {
	case Other:
		return nil, nil
	case TimestampTZ:
		bounds = args[1:]
	}
	from, _ := bounds[0].(int64)
	to, _ := bounds[1].(int64)
	return from <= t.Unix() && t.Unix() < to, nil
}
