package table

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/decimal"
)

// sqlType is the column that idem creates for a sort of value. The PostgreSQL
// names are spelt as its catalog does. SQLite names that end in _TEXT keep it
// from turning values into floats.
type sqlType struct{ postgres, base, sqlite string }

var (
	textType    = sqlType{"text", "TEXT", "TEXT"}
	jsonType    = sqlType{"json", "JSON", "JSON_TEXT"}
	dateType    = sqlType{"date", "DATE", "DATE"}
	instantType = sqlType{"timestamp with time zone", "TIMESTAMPTZ", "TIMESTAMPTZ"}
)

func (t sqlType) in(d database.Dialect) database.Column {
	if d == database.SQLite {
		return database.Column{Type: t.sqlite}
	}
	return database.Column{Type: t.postgres, Base: t.base}
}

func decimalType(precision, scale int32) sqlType {
	size := fmt.Sprintf("(%d,%d)", precision, scale)
	return sqlType{"numeric" + size, "NUMERIC", "DECIMAL_TEXT" + size}
}

// columnFor returns the column that idem creates for a field.
func columnFor(field arrow.Field, d database.Dialect) database.Column {
	column := typeFor(field).in(d)
	column.Name = field.Name
	return column
}

func typeFor(field arrow.Field) sqlType {
	switch t := field.Type.(type) {
	case *arrow.BooleanType:
		return sqlType{"boolean", "BOOL", "BOOLEAN"}
	case *arrow.Int8Type, *arrow.Uint8Type, *arrow.Int16Type:
		return sqlType{"smallint", "INT2", "INTEGER"}
	case *arrow.Uint16Type, *arrow.Int32Type:
		return sqlType{"integer", "INT4", "INTEGER"}
	case *arrow.Uint32Type, *arrow.Int64Type:
		return sqlType{"bigint", "INT8", "INTEGER"}
	case *arrow.Uint64Type:
		return decimalType(20, 0)
	case arrow.DecimalType:
		return decimalType(t.GetPrecision(), t.GetScale())
	case *arrow.Float16Type, *arrow.Float32Type:
		return sqlType{"real", "FLOAT4", "REAL"}
	case *arrow.Float64Type:
		return sqlType{"double precision", "FLOAT8", "REAL"}
	case *arrow.Date32Type, *arrow.Date64Type:
		return dateType
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return instantType
		}
		return sqlType{"timestamp without time zone", "TIMESTAMP", "TIMESTAMP"}
	case *arrow.Time32Type, *arrow.Time64Type:
		return sqlType{"time without time zone", "TIME", "TEXT"}
	case *arrow.DurationType, *arrow.MonthDayNanoIntervalType:
		return sqlType{"interval", "INTERVAL", "TEXT"}
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return sqlType{"bytea", "BYTEA", "BLOB"}
	case arrow.NestedType:
		return jsonType
	}
	switch meaning, _ := field.Metadata.GetValue(batch.MeaningKey); meaning {
	case batch.MeaningUUID:
		return sqlType{"uuid", "UUID", "UUID_TEXT"}
	case batch.MeaningJSON:
		return jsonType
	}
	return textType
}

// speller appends the text of a column's value, which is not null, in a form that both databases read.
type speller func(to []byte, row int) ([]byte, error)

var errNanoseconds = errors.New("PostgreSQL keeps microseconds, and a value has nanoseconds")

func spellerFor(values arrow.Array, d database.Dialect) speller {
	clock := func(to []byte, t time.Time, layout string) ([]byte, error) {
		if d == database.Postgres && t.Nanosecond()%1000 != 0 {
			return to, errNanoseconds
		}
		return t.AppendFormat(to, layout), nil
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
		return func(to []byte, i int) ([]byte, error) { return appendFloat(to, a.Value(i), 64), nil }
	case *array.Float32:
		return func(to []byte, i int) ([]byte, error) { return appendFloat(to, float64(a.Value(i)), 32), nil }
	case *array.Decimal128:
		scale := a.DataType().(*arrow.Decimal128Type).Scale
		return func(to []byte, i int) ([]byte, error) { return decimal.Append(to, a.Value(i), scale), nil }
	case *array.Date32:
		return func(to []byte, i int) ([]byte, error) {
			return a.Value(i).ToTime().AppendFormat(to, time.DateOnly), nil
		}
	case *array.Timestamp:
		t, layout := a.DataType().(*arrow.TimestampType), time.DateOnly+" "+timeOfDay
		if t.TimeZone != "" {
			layout += "-07:00"
		}
		return func(to []byte, i int) ([]byte, error) { return clock(to, a.Value(i).ToTime(t.Unit).UTC(), layout) }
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
	case bytesArray:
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

type bytesArray interface{ Value(int) []byte }
