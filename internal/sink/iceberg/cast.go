package iceberg

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/typing"
)

// cast converts values exactly, also inside lists, maps and structs, whose
// fields it matches by name. The caller releases the result.
func cast(values arrow.Array, to arrow.DataType, zone *time.Location) (arrow.Array, error) {
	from, nested := values.DataType().(arrow.NestedType)
	if !nested || from.ID() != to.ID() || values.NullN() == values.Len() {
		return typing.Cast(values, to, zone)
	}
	if list, ok := values.(*array.Map); ok {
		// Entries have a key and a value, whatever those are called.
		entries := list.ListValues().(*array.Struct)
		converted, err := castFields(entries, to.(*arrow.MapType).Elem(), []int{0, 1}, zone)
		if err != nil {
			return nil, err
		}
		defer converted.Release()
		return withChildren(values, to, converted), nil
	}
	places := []int{0}
	if from.ID() == arrow.STRUCT {
		var err error
		if places, err = matchFields(from.Fields(), to.(arrow.NestedType).Fields()); err != nil {
			return nil, err
		}
	}
	return castFields(values, to, places, zone)
}

// matchFields returns the place in have of each field of want, or -1.
func matchFields(have, want []arrow.Field) ([]int, error) {
	names, places := make([]string, len(want)), make([]int, len(want))
	for i, field := range want {
		names[i], places[i] = field.Name, -1
	}
	for place, field := range have {
		i, err := schema.Find(names, field.Name)
		if err != nil || places[i] >= 0 {
			return nil, fmt.Errorf("the table's struct has no field for %q", field.Name)
		}
		places[i] = place
	}
	return places, nil
}

// castFields makes each child of a type from the child of values at the given place, or from nulls.
func castFields(values arrow.Array, to arrow.DataType, places []int, zone *time.Location) (arrow.Array, error) {
	var children []arrow.Array
	defer func() { batch.Release(children) }()
	for i, field := range to.(arrow.NestedType).Fields() {
		var child arrow.Array
		if places[i] < 0 {
			child = batch.Nulls(field.Type, values.Data().Offset()+values.Len())
		} else {
			given := array.MakeFromData(values.Data().Children()[places[i]])
			defer given.Release()
			var err error
			if child, err = cast(given, field.Type, zone); err != nil {
				return nil, err
			}
		}
		children = append(children, child)
		if !field.Nullable && holdsNull(values, child) {
			return nil, fmt.Errorf("the table requires a value for %q, and a row has none", field.Name)
		}
	}
	return withChildren(values, to, children...), nil
}

// holdsNull reports whether a value of parent has a null of child in it. One under a null does not count.
func holdsNull(parent, child arrow.Array) bool {
	for row := 0; row < parent.Len() && child.NullN() > 0; row++ {
		start := int64(parent.Data().Offset() + row)
		end := start + 1
		if list, ok := parent.(array.ListLike); ok {
			start, end = list.ValueOffsets(row)
		}
		for i := start; i < end && parent.IsValid(row); i++ {
			if child.IsNull(int(i)) {
				return true
			}
		}
	}
	return false
}

func withChildren(parent arrow.Array, t arrow.DataType, children ...arrow.Array) arrow.Array {
	inner := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		inner[i] = child.Data()
	}
	data := array.NewData(t, parent.Len(), parent.Data().Buffers(), inner, parent.NullN(), parent.Data().Offset())
	defer data.Release()
	return array.MakeFromData(data)
}
