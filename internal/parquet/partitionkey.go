package parquet

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/decimal"
	"github.com/idemdata/idem/internal/schema"
)

const (
	clockLayout   = "15:04:05.999999999"
	momentLayout  = time.DateOnly + " " + clockLayout
	utcSuffix     = "+00:00"
	secondsPerDay = 24 * 60 * 60
)

// formatKey spells a partition column's value, which is not null, so that
// parseKey reads it back exactly.
func formatKey(values arrow.Array, row int) (string, error) {
	switch a := values.(type) {
	case *array.String:
		return a.Value(row), nil
	case *array.Binary:
		return string(a.Value(row)), nil
	case *array.FixedSizeBinary:
		return string(a.Value(row)), nil
	case *array.Float32:
		return floatText(float64(a.Value(row)), 32), nil
	case *array.Float64:
		return floatText(a.Value(row), 64), nil
	case *array.Decimal128:
		return decimal.Format(a.Value(row).BigInt(), a.DataType().(*arrow.Decimal128Type).Scale), nil
	case *array.Date32:
		return timeText(time.Unix(int64(a.Value(row))*secondsPerDay, 0), time.DateOnly)
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		text, err := timeText(a.Value(row).ToTime(t.Unit), momentLayout)
		if t.TimeZone != "" {
			text += utcSuffix
		}
		return text, err
	case *array.Time32:
		return clockText(time.Duration(a.Value(row)) * a.DataType().(*arrow.Time32Type).Unit.Multiplier())
	case *array.Time64:
		return clockText(time.Duration(a.Value(row)) * a.DataType().(*arrow.Time64Type).Unit.Multiplier())
	}
	return values.ValueStr(row), nil
}

// floatText keeps a point in whole numbers, so that readers do not take the column for integers.
func floatText(f float64, bits int) string {
	size := math.Abs(f)
	switch {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case math.IsNaN(f) || size >= 1e21 || size != 0 && size < 1e-7:
		return strconv.FormatFloat(f, 'g', -1, bits)
	}
	text := strconv.FormatFloat(f, 'f', -1, bits)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func timeText(t time.Time, listing string) (string, error) {
	t = t.UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return "", fmt.Errorf("the year %d is not between 0 and 9999", t.Year())
	}
	return t.Format(listing), nil
}

func clockText(sinceMidnight time.Duration) (string, error) {
	if sinceMidnight < 0 || sinceMidnight >= 24*time.Hour {
		return "", fmt.Errorf("%v after midnight is not a time of day", sinceMidnight)
	}
	return time.Time{}.Add(sinceMidnight).Format(clockLayout), nil
}

// parseKey adds the value that formatKey spelled.
func parseKey(to array.Builder, text string) error {
	switch b := to.(type) {
	case *array.StringBuilder:
		b.Append(text)
	case *array.BinaryBuilder:
		b.AppendString(text)
	case *array.FixedSizeBinaryBuilder:
		if width := b.Type().(*arrow.FixedSizeBinaryType).ByteWidth; len(text) != width {
			return fmt.Errorf("it is not %d bytes long", width)
		}
		b.Append([]byte(text))
	case *array.Decimal128Builder:
		n, err := decimal128.FromString(strings.Replace(text, ".", "", 1), schema.MaxPrecision, 0)
		b.Append(n)
		return err
	case *array.Date32Builder:
		t, err := time.Parse(time.DateOnly, text)
		b.Append(arrow.Date32(t.Unix() / secondsPerDay))
		return err
	case *array.TimestampBuilder:
		t, err := time.Parse(momentLayout, strings.TrimSuffix(text, utcSuffix))
		tick := b.Type().(*arrow.TimestampType).Unit.Multiplier()
		b.Append(arrow.Timestamp(t.Unix()*int64(time.Second/tick) + int64(t.Nanosecond())/int64(tick)))
		return err
	case *array.Time32Builder:
		d, err := parseClock(text)
		b.Append(arrow.Time32(d / b.Type().(*arrow.Time32Type).Unit.Multiplier()))
		return err
	case *array.Time64Builder:
		d, err := parseClock(text)
		b.Append(arrow.Time64(d / b.Type().(*arrow.Time64Type).Unit.Multiplier()))
		return err
	default:
		return b.AppendValueFromString(text)
	}
	return nil
}

func parseClock(text string) (time.Duration, error) {
	t, err := time.Parse(clockLayout, text)
	return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), err
}

// keyColumn returns a column that holds one folder's value in every row.
func keyColumn(t arrow.DataType, text string, null bool, rows int) (arrow.Array, error) {
	if null {
		return batch.Nulls(t, rows), nil
	}
	b := array.NewBuilder(memory.DefaultAllocator, t)
	defer b.Release()
	if err := parseKey(b, text); err != nil {
		return nil, err
	}
	one := b.NewArray()
	defer one.Release()
	return array.Concatenate(slices.Repeat([]arrow.Array{one}, max(rows, 1)), memory.DefaultAllocator)
}

var (
	timestampName   = regexp.MustCompile(`^timestamp\[(s|ms|us|ns)(?:, tz=(.+))?\]$`)
	fixedBinaryName = regexp.MustCompile(`^fixed_size_binary\[(\d{1,3})\]$`)
)

// keyType returns the type that batch.TypeOf named, or nil if a partition column cannot have it.
func keyType(name schema.Type) arrow.DataType {
	if t := batch.ArrowType(name); t != nil {
		return t
	}
	if m := timestampName.FindStringSubmatch(string(name)); m != nil {
		for _, unit := range arrow.TimeUnitValues {
			if unit.String() == m[1] {
				return &arrow.TimestampType{Unit: unit, TimeZone: m[2]}
			}
		}
	}
	if m := fixedBinaryName.FindStringSubmatch(string(name)); m != nil {
		width, _ := strconv.Atoi(m[1])
		return &arrow.FixedSizeBinaryType{ByteWidth: width}
	}
	numbers, times := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	for _, t := range []arrow.DataType{
		numbers.Int8, numbers.Int16, numbers.Int32, numbers.Uint8, numbers.Uint16, numbers.Uint32, numbers.Uint64,
		numbers.Float32, times.Time32s, times.Time32ms, times.Time64us, times.Time64ns, arrow.BinaryTypes.Binary, arrow.Null,
	} {
		if t.String() == string(name) {
			return t
		}
	}
	return nil
}
