// Package drift applies the columns' aliases, and tells which of them and of the optional columns an input needs.
package drift

import (
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/schema"
)

// A setting names a column, or by its path a field within one, such as "address.zip".

// IsContainer reports whether a type is a struct, a list or a map.
func IsContainer(t arrow.DataType) bool {
	return t != nil && (t.ID() == arrow.STRUCT || t.ID() == arrow.LIST || t.ID() == arrow.MAP)
}

// Path returns the path of a container's field. A list of containers adds nothing to it.
func Path(parent string, container arrow.DataType, field arrow.Field) string {
	switch {
	case container.ID() == arrow.STRUCT:
		return parent + "." + field.Name
	case IsContainer(field.Type):
		return parent
	}
	return parent + ".item"
}

// Paths gives the folded path and the type of a column, and of each field within it.
func Paths(name string, t arrow.DataType) iter.Seq2[string, arrow.DataType] {
	return func(yield func(string, arrow.DataType) bool) { walk(name, t, yield) }
}

func walk(path string, t arrow.DataType, yield func(string, arrow.DataType) bool) bool {
	more := yield(schema.Fold(path), t)
	if IsContainer(t) {
		for _, field := range t.(arrow.NestedType).Fields() {
			more = more && walk(Path(path, t, field), field.Type, yield)
		}
	}
	return more
}

// Within reports whether a path begins with a column's name and a dot.
func Within(path, column string) bool {
	return strings.HasPrefix(schema.Fold(path), schema.Fold(column)+".")
}
