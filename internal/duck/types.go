package duck

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
)

// simpleTypes are the types without parameters that Arrow and DuckDB both have.
var simpleTypes = map[capi.Type]arrow.DataType{
	capi.TypeBoolean:     arrow.FixedWidthTypes.Boolean,
	capi.TypeTinyInt:     arrow.PrimitiveTypes.Int8,
	capi.TypeSmallInt:    arrow.PrimitiveTypes.Int16,
	capi.TypeInteger:     arrow.PrimitiveTypes.Int32,
	capi.TypeBigInt:      arrow.PrimitiveTypes.Int64,
	capi.TypeUTinyInt:    arrow.PrimitiveTypes.Uint8,
	capi.TypeUSmallInt:   arrow.PrimitiveTypes.Uint16,
	capi.TypeUInteger:    arrow.PrimitiveTypes.Uint32,
	capi.TypeUBigInt:     arrow.PrimitiveTypes.Uint64,
	capi.TypeFloat:       arrow.PrimitiveTypes.Float32,
	capi.TypeDouble:      arrow.PrimitiveTypes.Float64,
	capi.TypeVarchar:     arrow.BinaryTypes.String,
	capi.TypeBlob:        arrow.BinaryTypes.Binary,
	capi.TypeDate:        arrow.FixedWidthTypes.Date32,
	capi.TypeTime:        arrow.FixedWidthTypes.Time64us,
	capi.TypeTimeNS:      arrow.FixedWidthTypes.Time64ns,
	capi.TypeTimestamp:   batch.ArrowType(schema.Timestamp),
	capi.TypeTimestampTZ: batch.ArrowType(schema.TimestampTZ),
	capi.TypeTimestampNS: &arrow.TimestampType{Unit: arrow.Nanosecond},
}

// widened returns the type in which DuckDB holds a type that it lacks. What it
// cannot hold at all is text, and fails if a query reads a value of it.
func widened(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.TimestampType:
		switch {
		case t.TimeZone != "":
			return simpleTypes[capi.TypeTimestampTZ]
		case t.Unit != arrow.Nanosecond:
			return simpleTypes[capi.TypeTimestamp]
		}
	case *arrow.Time32Type:
		return simpleTypes[capi.TypeTime]
	case *arrow.Float16Type:
		return simpleTypes[capi.TypeFloat]
	case *arrow.FixedSizeBinaryType:
		return simpleTypes[capi.TypeBlob]
	}
	return t
}

// logicalType returns DuckDB's type for a column. The caller destroys it.
func logicalType(t arrow.DataType) capi.LogicalType {
	var children []capi.LogicalType
	child := func(t arrow.DataType) capi.LogicalType {
		children = append(children, logicalType(t))
		return children[len(children)-1]
	}
	defer func() {
		for i := range children {
			capi.DestroyLogicalType(&children[i])
		}
	}()
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		if decimalFits(t) {
			return capi.CreateDecimalType(uint8(t.Precision), uint8(t.Scale))
		}
	case *arrow.MapType:
		return capi.CreateMapType(child(t.KeyType()), child(t.ItemType()))
	case *arrow.ListType:
		return capi.CreateListType(child(t.Elem()))
	case *arrow.FixedSizeListType:
		return capi.CreateListType(child(t.Elem()))
	case *arrow.StructType:
		if t.NumFields() > 0 {
			for _, f := range t.Fields() {
				child(f.Type)
			}
			return capi.CreateStructType(children, distinctNames(t.Fields()))
		}
	}
	if isInterval(t) {
		return capi.CreateLogicalType(capi.TypeInterval)
	}
	t = widened(t)
	for id, plain := range simpleTypes {
		if arrow.TypeEqual(t, plain) {
			return capi.CreateLogicalType(id)
		}
	}
	return capi.CreateLogicalType(capi.TypeVarchar)
}

func decimalFits(t *arrow.Decimal128Type) bool {
	return 0 <= t.Scale && t.Scale <= t.Precision && 1 <= t.Precision && t.Precision <= schema.MaxPrecision
}

// column says how a DuckDB vector becomes an Arrow array.
type column struct {
	id       capi.Type
	storage  capi.Type // of a decimal or an enum
	labels   []string  // of an enum
	size     int       // of an array
	children []column
	field    arrow.Field
}

// unstorable says what to do about the types that no sink can hold.
var unstorable = map[capi.Type]string{
	capi.TypeInterval: "an INTERVAL: use epoch() for seconds, or date_diff(), or cast it to VARCHAR",
	capi.TypeTimeTZ:   "a TIMETZ: cast it to TIME or VARCHAR",
	capi.TypeBit:      "a BIT: cast it to VARCHAR or BLOB",
	capi.TypeBigNum:   "a BIGNUM: cast it to DECIMAL(38,0) or VARCHAR",
	capi.TypeUnion:    "a UNION: select its members, or cast it to VARCHAR",
	capi.TypeVariant:  "a VARIANT: cast it to JSON",
}

// describeColumn picks the Arrow form of a DuckDB type, and destroys the type.
func describeColumn(name string, logical capi.LogicalType) (column, error) {
	defer capi.DestroyLogicalType(&logical)
	c := column{id: capi.GetTypeId(logical), field: arrow.Field{Name: name, Nullable: true}}
	var failure error
	child := func(name string, logical capi.LogicalType) arrow.Field {
		described, err := describeColumn(name, logical)
		if err != nil {
			failure, described.field.Type = err, arrow.Null
		}
		c.children = append(c.children, described)
		return described.field
	}
	meaning := func(meaning string) {
		c.field.Type, c.field.Metadata = arrow.BinaryTypes.String, arrow.MetadataFrom(map[string]string{batch.MeaningKey: meaning})
	}
	c.field.Type = simpleTypes[c.id]
	switch c.id {
	case capi.TypeVarchar:
		if capi.LogicalTypeGetAlias(logical) == "JSON" {
			meaning(batch.MeaningJSON)
		}
	case capi.TypeUUID:
		meaning(batch.MeaningUUID)
	case capi.TypeSQLNull:
		c.field.Type = arrow.BinaryTypes.String
	case capi.TypeEnum:
		c.field.Type, c.storage = arrow.BinaryTypes.String, capi.EnumInternalType(logical)
		for i := range capi.IdxT(capi.EnumDictionarySize(logical)) {
			c.labels = append(c.labels, capi.EnumDictionaryValue(logical, i))
		}
	case capi.TypeTimestampS, capi.TypeTimestampMS:
		c.field.Type = simpleTypes[capi.TypeTimestamp]
	case capi.TypeHugeInt, capi.TypeUHugeInt:
		c.field.Type, c.storage = &arrow.Decimal128Type{Precision: schema.MaxPrecision}, capi.TypeHugeInt
	case capi.TypeDecimal:
		c.field.Type = &arrow.Decimal128Type{Precision: int32(capi.DecimalWidth(logical)), Scale: int32(capi.DecimalScale(logical))}
		c.storage = capi.DecimalInternalType(logical)
	case capi.TypeList:
		c.field.Type = arrow.ListOfField(child("item", capi.ListTypeChildType(logical)))
	case capi.TypeArray:
		c.size = int(capi.ArrayTypeArraySize(logical))
		c.field.Type = arrow.ListOfField(child("item", capi.ArrayTypeChildType(logical)))
	case capi.TypeMap:
		t := arrow.MapOf(child("key", capi.MapTypeKeyType(logical)).Type, child("value", capi.MapTypeValueType(logical)).Type)
		c.field.Type, c.children = t, []column{{id: capi.TypeStruct, children: c.children, field: t.ElemField()}}
	case capi.TypeStruct:
		fields := make([]arrow.Field, capi.StructTypeChildCount(logical))
		for i := range fields {
			name := capi.StructTypeChildName(logical, capi.IdxT(i))
			if name == "" { // row(1, 2)
				name = fmt.Sprintf("v%d", i+1)
			}
			fields[i] = child(name, capi.StructTypeChildType(logical, capi.IdxT(i)))
		}
		c.field.Type = arrow.StructOf(fields...)
	}
	if c.field.Type == nil {
		advice, ok := unstorable[c.id]
		if !ok {
			advice = "a value of this type: cast it to VARCHAR"
		}
		return c, fmt.Errorf("no sink can store %s", advice)
	}
	return c, failure
}

// represents reports whether c is the type in which DuckDB holds t.
func (c column) represents(t arrow.DataType) bool {
	switch t := t.(type) {
	case *arrow.MapType:
		return c.id == capi.TypeMap && c.children[0].represents(t.Elem())
	case arrow.ListLikeType:
		return c.id == capi.TypeList && c.children[0].represents(t.Elem())
	case *arrow.StructType:
		if c.id != capi.TypeStruct || len(c.children) != t.NumFields() {
			return false
		}
		for i, child := range c.children {
			if !child.represents(t.Field(i).Type) {
				return false
			}
		}
		return true
	case *arrow.DurationType, *arrow.MonthDayNanoIntervalType:
		return c.id == capi.TypeInterval
	case *arrow.NullType:
		return c.id == capi.TypeVarchar
	}
	return (c.id == capi.TypeDecimal || simpleTypes[c.id] != nil) && arrow.TypeEqual(c.field.Type, widened(t))
}

// restore gives a column that passed through a query the type that it came with.
func (c *column) restore(original arrow.Field) {
	c.field.Type, c.field.Metadata = original.Type, original.Metadata
	if nested, ok := original.Type.(arrow.NestedType); ok {
		for i, f := range nested.Fields() {
			c.children[i].restore(f)
		}
	}
}
