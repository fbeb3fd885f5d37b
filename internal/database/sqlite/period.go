package sqlite

import (
	"database/sql/driver"
	"strings"
	"time"

	modernc "modernc.org/sqlite"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/period"
)

func (*dialect) Day(t time.Time) database.SQL { return database.Value(t.Format(time.DateOnly)) }

// Instant leaves out a midnight: SQLite compares text, and a bare day sorts before every spelling of its midnight.
func (*dialect) Instant(t time.Time) database.SQL {
	return database.Value(strings.TrimSuffix(database.ClockReached(t).Format(time.DateTime), " 00:00:00"))
}

func (*dialect) InPeriod(c database.Column, p period.Period) (database.SQL, error) {
	return database.Build("%s AND idem_in_period(%s, %s, %s, %s, %s)", database.NearPeriod(c, p), c.SQL(),
		database.Value(p.Start.Unix()), database.Value(p.End.Unix()),
		database.Value(database.ClockReached(p.Start).Unix()), database.Value(database.ClockReached(p.End).Unix())), nil
}

func (*dialect) Undated(c database.Column) database.SQL {
	return database.Build("idem_in_period(%s, 0, 0, 0, 0) IS NULL", c.SQL())
}

func init() {
	// Without VolatileArgs, the driver cuts a text at its first NUL.
	modernc.MustRegisterFunction("idem_in_period",
		&modernc.FunctionImpl{NArgs: 5, Deterministic: true, VolatileArgs: true, Scalar: inPeriod})
}

// inPeriod takes a value, a period's bounds as instants, and its bounds on the
// clock. It returns null for a value that is no date.
func inPeriod(_ *modernc.FunctionContext, args []driver.Value) (driver.Value, error) {
	text, _ := args[0].(string)
	t, family := database.ParseISO([]byte(text))
	bounds := args[3:]
	switch family {
	case database.Other:
		return nil, nil
	case database.TimestampTZ:
		bounds = args[1:]
	}
	from, _ := bounds[0].(int64)
	to, _ := bounds[1].(int64)
	return from <= t.Unix() && t.Unix() < to, nil
}
