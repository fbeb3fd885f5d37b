package drift

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

// Rename gives a chunk's columns and fields their names in place of their aliases. It returns the aliases that it met.
func Rename(chunk *raw.Chunk, columns map[string]pipeline.Column) (met []string, err error) {
	// A struct gets its name before its fields do.
	names := slices.SortedFunc(maps.Keys(columns), func(a, b string) int { return cmp.Compare(schema.Fold(a), schema.Fold(b)) })
	for _, name := range names {
		if err := refuseJSON(chunk, name); err != nil {
			return nil, err
		}
		for _, alias := range columns[name].Aliases {
			if found, err := rename(chunk, alias, name); err != nil {
				return nil, err
			} else if found {
				met = append(met, usedAlias(alias, name))
			}
		}
	}
	return met, nil
}

func usedAlias(alias, name string) string { return alias + "\x00" + name }

// refuseJSON keeps a setting for a key inside a JSON object from passing for that of an absent column.
func refuseJSON(chunk *raw.Chunk, name string) error {
	for _, column := range chunk.Columns {
		if column.Kind == raw.JSON && Within(name, column.Name) && chunk.Find(name) < 0 {
			return fault.Errorf(fault.Settings, "columns: %q lies in a JSON object, which is read as text: "+
				"take it out, and pick the key in a sql step with ->>, which gives null where it is absent", name)
		}
	}
	return nil
}

// below returns the rest of a path within a column, and any other path as it is.
func below(path, column string) string {
	if !Within(path, column) {
		return path
	}
	parts := strings.SplitN(path, ".", strings.Count(column, ".")+2)
	return parts[len(parts)-1]
}

func rename(chunk *raw.Chunk, alias, name string) (found bool, err error) {
	from, to := chunk.Find(alias), chunk.Find(name)
	for i := range chunk.Columns {
		column := &chunk.Columns[i]
		if to < 0 && IsContainer(column.Values.DataType()) && Within(name, column.Name) {
			renamed, err := renameField(chunk.File, column.Values.Data(), below(alias, column.Name), below(name, column.Name))
			if renamed == nil {
				return false, err
			}
			defer renamed.Release()
			column.Values.Release()
			column.Values = array.MakeFromData(renamed)
			return true, nil
		}
	}
	switch {
	case from < 0 || from == to:
		return false, nil
	case to < 0:
		chunk.Columns[from].Name = name
		return true, nil
	}
	return true, join(chunk, from, to)
}

// renameField treats a struct's fields as the columns of a chunk. It returns nil if none has the alias.
func renameField(file string, data arrow.ArrayData, alias, name string) (arrow.ArrayData, error) {
	t, fields := data.DataType(), data.DataType().(arrow.NestedType).Fields()
	var children []arrow.ArrayData
	if t.ID() == arrow.STRUCT {
		inner := &raw.Chunk{File: file, Rows: data.Offset() + data.Len()}
		defer inner.Release()
		for i, field := range fields {
			values := array.NewSliceData(data.Children()[i], 0, int64(inner.Rows))
			inner.Columns = append(inner.Columns, raw.Column{Name: field.Name, Kind: raw.Typed, Values: array.MakeFromData(values)})
			values.Release()
		}
		from := inner.Find(alias)
		if found, err := rename(inner, alias, name); !found || err != nil {
			return nil, err
		}
		if len(inner.Columns) < len(fields) {
			fields = slices.Delete(fields, from, from+1)
		}
		for i, column := range inner.Columns {
			fields[i].Name, fields[i].Type, children = column.Name, column.Values.DataType(), append(children, column.Values.Data())
		}
	} else if !IsContainer(fields[0].Type) {
		return nil, nil
	} else {
		items, err := renameField(file, data.Children()[0], alias, name)
		if items == nil {
			return nil, err
		}
		defer items.Release()
		fields[0].Type, children = items.DataType(), append(children, items)
	}
	if t.ID() == arrow.MAP && fields[0].Type.(arrow.NestedType).NumFields() != 2 {
		return nil, fault.Errorf(fault.Settings, "columns: a map's key and value cannot be aliases of each other")
	}
	return array.NewData(WithFields(t, fields), data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), nil
}

// WithFields returns a container of the same kind with other fields.
func WithFields(container arrow.DataType, fields []arrow.Field) arrow.DataType {
	switch container.ID() {
	case arrow.STRUCT:
		return arrow.StructOf(fields...)
	case arrow.MAP:
		entry := fields[0].Type.(arrow.NestedType).Fields()
		return arrow.MapOfFields(entry[0], entry[1])
	}
	return arrow.ListOfField(fields[0])
}

// join makes one column of two. Each row takes the value that it has.
func join(chunk *raw.Chunk, from, to int) error {
	a, b := &chunk.Columns[to], chunk.Columns[from]
	const advice = "take the alias out, declare both columns optional, and join them in a sql step"
	if !arrow.TypeEqual(a.Values.DataType(), b.Values.DataType()) {
		return fault.Errorf(fault.Data, "%s has both %q and its alias %q, in two types: %s", chunk.File, a.Name, b.Name, advice)
	}
	runs := []arrow.Array{array.NewSlice(a.Values, 0, 0)}
	defer func() { batch.Release(runs) }()
	for start, row := int64(0), int64(0); row < int64(chunk.Rows); row++ {
		own := a.Values.IsValid(int(row))
		if own && b.Values.IsValid(int(row)) && !array.SliceEqual(a.Values, row, row+1, b.Values, row, row+1) {
			place := chunk.File
			if chunk.Line != nil {
				place += fmt.Sprintf(", line %d", chunk.Line(int(row)))
			}
			return fault.Errorf(fault.Data, "%s: %q and its alias %q hold different values: %s", place, a.Name, b.Name, advice)
		}
		if end := row + 1; end == int64(chunk.Rows) || a.Values.IsValid(int(end)) != own {
			values := b.Values
			if own {
				values = a.Values
			}
			runs, start = append(runs, array.NewSlice(values, start, end)), end
		}
	}
	joined, err := array.Concatenate(runs, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	if a.Values.NullN() == chunk.Rows {
		a.Kind = b.Kind
	} else if b.Values.NullN() < chunk.Rows && a.Kind != b.Kind {
		a.Kind = raw.String
	}
	a.Values.Release()
	b.Values.Release()
	a.Values = joined
	chunk.Columns = slices.Delete(chunk.Columns, from, from+1)
	return nil
}
