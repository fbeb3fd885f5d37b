package database

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/decimal"
	"github.com/idemdata/idem/internal/text"
)

// Load is a table that rows are loaded into.
type Load struct {
	Table   SQL
	Columns []Column
	// Constants are the values of the last columns, which the rows lack.
	Constants []string
}

// Misfit is the error for a value that one of a Load's columns would not keep as it is.
type Misfit struct {
	Column int
	Err    error
}

func (m *Misfit) Error() string { return m.Err.Error() }

// CannotHold is the reason for a Misfit that has no other.
func CannotHold(value string) error {
	return fmt.Errorf("it cannot hold %q as it is", text.Shorten(value, 80))
}

// Speller appends the text of a column's value, which is not null, in a form that databases read.
type Speller func(to []byte, row int) ([]byte, error)

var errNanoseconds = errors.New("the database keeps microseconds, and a value has nanoseconds")

// SpellerFor returns a column's Speller, which refuses times that are finer than the database's resolution.
func SpellerFor(values arrow.Array, resolution time.Duration) Speller {
	clock := func(to []byte, t time.Time, format string) ([]byte, error) {
		if resolution > time.Nanosecond && time.Duration(t.Nanosecond())%resolution != 0 {
			return to, errNanoseconds
		}
		return t.AppendFormat(to, format), nil
	}
	interval := func(to []byte, months, days int32, rest time.Duration) ([]byte, error) {
		if rest%time.Microsecond != 0 {
			return to, errNanoseconds
		}
		return fmt.Appendf(to, "%+d months %+d days %+d microseconds", months, days, rest.Microseconds()), nil
	}
	const timeOfDay = "15:04:05.999999999"
	switch a := values.(type) {
	case *array.String:
		return func(to []byte, i int) ([]byte, error) { return append(to, a.Value(i)...), nil }
	case *array.Int64:
		return func(to []byte, i int) ([]byte, error) { return strconv.AppendInt(to, a.Value(i), 10), nil }
	case *array.Float64:
		return func(to []byte, i int) ([]byte, error) { return AppendFloat(to, a.Value(i), 64), nil }
	case *array.Float32:
		return func(to []byte, i int) ([]byte, error) { return AppendFloat(to, float64(a.Value(i)), 32), nil }
	case *array.Decimal128:
		scale := a.DataType().(*arrow.Decimal128Type).Scale
		return func(to []byte, i int) ([]byte, error) { return decimal.Append(to, a.Value(i), scale), nil }
	case *array.Date32:
		return func(to []byte, i int) ([]byte, error) {
			return a.Value(i).ToTime().AppendFormat(to, time.DateOnly), nil
		}
	case *array.Timestamp:
		t, format := a.DataType().(*arrow.TimestampType), time.DateOnly+" "+timeOfDay
		if t.TimeZone != "" {
			format += "-07:00"
		}
		return func(to []byte, i int) ([]byte, error) { return clock(to, a.Value(i).ToTime(t.Unit).UTC(), format) }
	case *array.Time64:
		unit := a.DataType().(*arrow.Time64Type).Unit
		return func(to []byte, i int) ([]byte, error) {
			if time.Duration(a.Value(i))*unit.Multiplier() == 24*time.Hour {
				return append(to, "24:00:00"...), nil
			}
			return clock(to, a.Value(i).ToTime(unit), timeOfDay)
		}
	case *array.Duration:
		unit := a.DataType().(*arrow.DurationType).Unit.Multiplier()
		return func(to []byte, i int) ([]byte, error) { return interval(to, 0, 0, time.Duration(a.Value(i))*unit) }
	case *array.MonthDayNanoInterval:
		return func(to []byte, i int) ([]byte, error) {
			return interval(to, a.Value(i).Months, a.Value(i).Days, time.Duration(a.Value(i).Nanoseconds))
		}
	case BytesArray:
		return func(to []byte, i int) ([]byte, error) { return hex.AppendEncode(append(to, `\x`...), a.Value(i)), nil }
	}
	if _, nested := values.DataType().(arrow.NestedType); nested {
		return func(to []byte, i int) ([]byte, error) {
			encoded, err := json.Marshal(values.GetOneForMarshal(i))
			return append(to, encoded...), err
		}
	}
	return func(to []byte, i int) ([]byte, error) { return append(to, values.ValueStr(i)...), nil }
}

// BytesArray is an array of bytes, of any or of a fixed length.
type BytesArray interface{ Value(int) []byte }

// AppendFloat appends the shortest text that gives the same float of so many bits.
func AppendFloat(to []byte, f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(to, "Infinity"...)
	case math.IsInf(f, -1):
		return append(to, "-Infinity"...)
	case f != 0 && (math.Abs(f) < 1e-6 || math.Abs(f) >= 1e21):
		return strconv.AppendFloat(to, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(to, f, 'f', -1, bits)
}
