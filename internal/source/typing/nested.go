package typing

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// The fields of a struct follow the rules for columns, at every depth: they are
// matched by name, and only allow_new_columns lets them come and go.

// sameContainer reports whether two types are both structs, lists or maps.
func sameContainer(a, b arrow.DataType) bool {
	return a.ID() == b.ID() && (a.ID() == arrow.STRUCT || a.ID() == arrow.LIST || a.ID() == arrow.MAP)
}

func isNested(name schema.Type) bool {
	t := arrowTypeOf(name)
	return t != nil && arrow.IsNested(t.ID())
}

func fieldsOf(t arrow.DataType) []arrow.Field { return t.(arrow.NestedType).Fields() }

// placeOf returns where a container has the counterpart of another's field, or -1.
func placeOf(container arrow.DataType, field arrow.Field) int {
	if container.ID() != arrow.STRUCT {
		return 0
	}
	var names []string
	for _, f := range fieldsOf(container) {
		names = append(names, f.Name)
	}
	i, _ := schema.Find(names, field.Name)
	return i
}

// mergeTypes returns a with the fields that only b has at the ends of its structs.
// leaf decides between two types that are not alike containers. If it returns nil, so does mergeTypes.
func mergeTypes(a, b arrow.DataType, leaf func(a, b arrow.DataType) arrow.DataType) arrow.DataType {
	switch {
	case a.ID() == arrow.NULL:
		return b
	case b.ID() == arrow.NULL:
		return a
	case !sameContainer(a, b):
		return leaf(a, b)
	}
	fields := fieldsOf(a)
	for _, field := range fieldsOf(b) {
		if i := placeOf(a, field); i < 0 {
			fields = append(fields, field)
		} else if fields[i].Type = mergeTypes(fields[i].Type, field.Type, leaf); fields[i].Type == nil {
			return nil
		} else {
			fields[i].Nullable = fields[i].Nullable || field.Nullable
		}
	}
	switch a.ID() {
	case arrow.STRUCT:
		return arrow.StructOf(fields...)
	case arrow.MAP:
		entry := fieldsOf(fields[0].Type)
		return arrow.MapOfFields(entry[0], entry[1])
	}
	return arrow.ListOfField(fields[0])
}

// onlyIn returns the path of a field that a has and b lacks, or "".
func onlyIn(a, b arrow.DataType) string {
	if !sameContainer(a, b) {
		return ""
	}
	for _, field := range fieldsOf(a) {
		i := placeOf(b, field)
		if i < 0 {
			return "." + field.Name
		}
		if path := onlyIn(field.Type, fieldsOf(b)[i].Type); path != "" && a.ID() == arrow.STRUCT {
			return "." + field.Name + path
		} else if path != "" {
			return path
		}
	}
	return ""
}

// withFields returns a nested type with the fields that the input adds to it, or fails if fields may not come and go.
func (c *schemaStats) withFields(e *columnStats, name schema.Type) (schema.Type, error) {
	if len(e.types) == 0 || !isNested(name) {
		return name, nil
	}
	t := arrowTypeOf(name)
	for _, seen := range e.types {
		for _, path := range []string{onlyIn(seen, t), onlyIn(t, seen)} {
			if path != "" && !c.Source.AllowNewColumns {
				return name, fault.Errorf(fault.Data, "the field %q is only in some of the pipeline's files: "+
					"give them the same fields, or set allow_new_columns: true", shorten(e.name+path))
			}
		}
		t = mergeTypes(t, seen, func(bound, _ arrow.DataType) arrow.DataType { return bound })
	}
	return batch.TypeOf(t), nil
}

// fromContainer converts each field to its counterpart, and refuses the rows that hold a value which does not fit.
func (c *conversion) fromContainer(values arrow.Array) arrow.Array {
	data, from := values.Data(), values.DataType()
	if onlyIn(from, c.dataType) != "" || !c.fieldsMayLack && onlyIn(c.dataType, from) != "" {
		return c.refuseAll(values)
	}
	var children []arrow.ArrayData
	var refused []int
	for _, field := range fieldsOf(c.dataType) {
		var child arrow.Array
		if i := placeOf(from, field); i < 0 {
			child = batch.Nulls(field.Type, data.Offset()+data.Len())
		} else {
			inner := conversion{target: plainTarget(field.Type, c.zone)}
			inner.fieldsMayLack = c.fieldsMayLack
			given := array.MakeFromData(data.Children()[i])
			child = inner.convert(raw.Column{Kind: raw.Typed, Values: given}, nil)
			given.Release()
			for _, m := range inner.mismatches {
				refused = append(refused, m.row)
			}
		}
		defer child.Release()
		children = append(children, child.Data())
	}
	slices.Sort(refused)
	for row := 0; row < values.Len() && len(refused) > 0; row++ {
		start := int64(data.Offset() + row)
		end := start + 1
		if list, ok := values.(array.ListLike); ok {
			start, end = list.ValueOffsets(row)
		}
		if i, _ := slices.BinarySearch(refused, int(start)); i < len(refused) && refused[i] < int(end) && values.IsValid(row) {
			c.refuse(row, formatValue(values, row))
		}
	}
	converted := array.NewData(c.dataType, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
	defer converted.Release()
	return array.MakeFromData(converted)
}
