package database

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
)

// The types that a column can have and a pipeline cannot declare.
const (
	Binary  schema.Type = "binary"
	Float32 schema.Type = "float32"
	// AnyDecimal stands for a numeric without a scale, until its values have shown one.
	AnyDecimal schema.Type = "decimal"
)

var (
	decimalSyntax = regexp.MustCompile(`^(?:NUMERIC|DECIMAL|DECIMAL_TEXT) *\( *(\d+) *(?:, *(\d+) *)?\)$`)

	namedTypes = map[string]schema.Type{
		"BOOL": schema.Bool, "BOOLEAN": schema.Bool, "BYTEA": Binary, "BLOB": Binary,
		"DATE": schema.Date, "TIMESTAMP": schema.Timestamp, "DATETIME": schema.Timestamp, "TIMESTAMPTZ": schema.TimestampTZ,
	}
)

// CommonType returns the type for a name that means the same in every database.
func CommonType(c Column) (schema.Type, bool) {
	name := strings.ToUpper(c.Type)
	if m := decimalSyntax.FindStringSubmatch(name); m != nil {
		t, err := schema.ParseType("decimal(" + m[1] + "," + cmp.Or(m[2], "0") + ")")
		return t, err == nil
	}
	t, ok := namedTypes[name]
	return t, ok
}

// Sort is a sort of value, for which each database has a type.
type Sort int

// The sorts. The type for SortDecimal is followed by its precision and scale.
const (
	SortText Sort = iota
	SortBool
	SortInt16
	SortInt32
	SortInt64
	SortDecimal
	SortFloat32
	SortFloat64
	SortDate
	SortTimestamp
	SortInstant
	SortTime
	SortInterval
	SortBytes
	SortJSON
	SortUUID
)

// ColumnFor returns the column that idem creates for a field.
func (t *Traits) ColumnFor(field arrow.Field) Column {
	sort := sortOf(field)
	column := t.Types[sort]
	column.Name = field.Name
	if size, ok := field.Type.(arrow.DecimalType); ok {
		column.Type += fmt.Sprintf("(%d,%d)", size.GetPrecision(), size.GetScale())
	} else if sort == SortDecimal {
		column.Type += "(20,0)" // for a uint64
	}
	return column
}

func sortOf(field arrow.Field) Sort {
	switch t := field.Type.(type) {
	case *arrow.BooleanType:
		return SortBool
	case *arrow.Int8Type, *arrow.Uint8Type, *arrow.Int16Type:
		return SortInt16
	case *arrow.Uint16Type, *arrow.Int32Type:
		return SortInt32
	case *arrow.Uint32Type, *arrow.Int64Type:
		return SortInt64
	case *arrow.Uint64Type, arrow.DecimalType:
		return SortDecimal
	case *arrow.Float16Type, *arrow.Float32Type:
		return SortFloat32
	case *arrow.Float64Type:
		return SortFloat64
	case *arrow.Date32Type, *arrow.Date64Type:
		return SortDate
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return SortInstant
		}
		return SortTimestamp
	case *arrow.Time32Type, *arrow.Time64Type:
		return SortTime
	case *arrow.DurationType, *arrow.MonthDayNanoIntervalType:
		return SortInterval
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return SortBytes
	case arrow.NestedType:
		return SortJSON
	}
	switch meaning, _ := field.Metadata.GetValue(batch.MeaningKey); meaning {
	case batch.MeaningUUID:
		return SortUUID
	case batch.MeaningJSON:
		return SortJSON
	}
	return SortText
}
