package typing

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
)

var plainTypes = func() map[string]arrow.DataType {
	p, f := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	types := map[string]arrow.DataType{}
	for _, t := range []arrow.DataType{
		p.Int8, p.Int16, p.Int32, p.Int64, p.Uint8, p.Uint16, p.Uint32, p.Uint64, f.Float16, p.Float32, p.Float64,
		f.Boolean, f.Date32, f.Date64, f.Time32s, f.Time32ms, f.Time64us, f.Time64ns,
		f.Duration_s, f.Duration_ms, f.Duration_us, f.Duration_ns, f.MonthInterval, f.DayTimeInterval, f.MonthDayNanoInterval,
		arrow.BinaryTypes.String, arrow.BinaryTypes.Binary, arrow.Null,
	} {
		types[t.String()] = t
	}
	return types
}()

// arrowTypeOf undoes batch.TypeOf, so that a column can have its type in an
// input that lacks it. It returns nil for a name that it cannot read.
func arrowTypeOf(name schema.Type) arrow.DataType {
	if t := batch.ArrowType(name); t != nil {
		return t
	}
	p := typeName{string(name)}
	if t := p.dataType(); t != nil && t.String() == string(name) {
		return t
	}
	return nil
}

// typeName reads what arrow.DataType.String writes. Its caller checks the result.
type typeName struct{ rest string }

func (p *typeName) take(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

func (p *typeName) until(end string) (text string) {
	text, p.rest, _ = strings.Cut(p.rest, end)
	return text
}

func (p *typeName) number(end string) int32 {
	n, _ := strconv.ParseInt(p.until(end), 10, 32)
	return int32(n)
}

func (p *typeName) field(nullable string) arrow.Field {
	return arrow.Field{Name: p.until(": "), Type: p.inner(), Nullable: p.take(nullable)}
}

// inner never returns nil, on which Arrow's constructors panic.
func (p *typeName) inner() arrow.DataType {
	if t := p.dataType(); t != nil {
		return t
	}
	p.rest = ""
	return arrow.Null
}

func (p *typeName) dataType() arrow.DataType {
	switch {
	case p.take("list<"):
		defer p.take(">")
		return arrow.ListOfField(p.field(", nullable"))
	case p.take("fixed_size_list<"):
		item := p.field(", nullable")
		p.take(">[")
		return arrow.FixedSizeListOfField(max(p.number("]"), 1), item)
	case p.take("struct<"):
		var fields []arrow.Field
		for p.rest != "" && !p.take(">") {
			fields = append(fields, p.field(" nullable"))
			p.take(", ")
		}
		return arrow.StructOf(fields...)
	case p.take("map<"):
		key := p.inner()
		p.take(", ")
		t := arrow.MapOf(key, p.inner())
		t.KeysSorted = p.take(", keys_sorted")
		t.SetItemNullable(p.until(">") == ", items_nullable")
		return t
	case p.take("fixed_size_binary["):
		return &arrow.FixedSizeBinaryType{ByteWidth: int(p.number("]"))}
	case p.take("decimal("):
		return &arrow.Decimal128Type{Precision: p.number(", "), Scale: p.number(")")}
	case p.take("decimal256("):
		return &arrow.Decimal256Type{Precision: p.number(", "), Scale: p.number(")")}
	case p.take("timestamp["):
		unit, zone, _ := strings.Cut(p.until("]"), ", tz=")
		units := map[string]arrow.TimeUnit{"ms": arrow.Millisecond, "us": arrow.Microsecond, "ns": arrow.Nanosecond}
		return &arrow.TimestampType{Unit: units[unit], TimeZone: zone}
	}
	end := strings.IndexAny(p.rest+" ", " ,>")
	t := plainTypes[p.rest[:end]]
	p.rest = p.rest[end:]
	return t
}
