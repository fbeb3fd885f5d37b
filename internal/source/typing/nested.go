package typing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/drift"
	"github.com/idemdata/idem/internal/source/raw"
)

// The fields of a struct follow the rules for columns, at every depth: they are
// matched by name, can be declared by their paths, and need a setting to come and go.

// sameContainer reports whether two types are both structs, lists or maps.
func sameContainer(a, b arrow.DataType) bool {
	return a.ID() == b.ID() && drift.IsContainer(a)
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
	for i, field := range fields {
		fields[i].Nullable = field.Nullable || placeOf(b, field) < 0
	}
	for _, field := range fieldsOf(b) {
		if i := placeOf(a, field); i < 0 {
			field.Nullable = true
			fields = append(fields, field)
		} else if fields[i].Type = mergeTypes(fields[i].Type, field.Type, leaf); fields[i].Type == nil {
			return nil
		} else {
			fields[i].Nullable = fields[i].Nullable || field.Nullable
		}
	}
	return drift.WithFields(a, fields)
}

// onlyIn returns the path of a field that a has and b lacks, or "". It passes over those that mayVary, which can be nil.
func onlyIn(parent string, a, b arrow.DataType, mayVary func(path string) bool) string {
	if !sameContainer(a, b) {
		return ""
	}
	for _, field := range fieldsOf(a) {
		path := drift.Path(parent, a, field)
		if i := placeOf(b, field); i >= 0 {
			path = onlyIn(path, field.Type, fieldsOf(b)[i].Type, mayVary)
		} else if mayVary != nil && mayVary(path) {
			continue
		}
		if path != "" {
			return path
		}
	}
	return ""
}

// fieldMayVary reports whether a struct may come with or without a field. r may be nil.
func (r *rules) fieldMayVary(path string) bool {
	return r != nil && (r.Source.AllowNewColumns ||
		slices.ContainsFunc(r.optional, func(name string) bool { return schema.Fold(name) == schema.Fold(path) }))
}

// withFields returns a nested type with the fields that the input adds to it, or fails if those may not come and go.
func (c *schemaStats) withFields(e *columnStats, name schema.Type) (schema.Type, error) {
	if !isNested(name) {
		return name, nil
	}
	t := arrowTypeOf(name)
	var file string
	var added, gone []string
	note := func(paths *[]string) func(string) bool {
		return func(path string) bool {
			if !c.fieldMayVary(path) && !slices.Contains(added, path) && !slices.Contains(gone, path) {
				*paths = append(*paths, path)
			}
			return true
		}
	}
	for i, seen := range e.types {
		onlyIn(e.name, seen, t, note(&added))
		onlyIn(e.name, t, seen, note(&gone))
		if file == "" && len(added)+len(gone) > 0 {
			file = e.typesFoundIn[i]
		}
		t = mergeTypes(t, seen, func(bound, _ arrow.DataType) arrow.DataType { return bound })
	}
	if len(added)+len(gone) > 0 {
		return name, c.fieldsVary(file, added, gone)
	}
	return batch.TypeOf(c.withDeclaredFields(e.name, t)), nil
}

// fieldsVary names all the fields that come and go, so that one edit can meet them.
func (c *schemaStats) fieldsVary(file string, added, gone []string) error {
	const most = 20
	paths := slices.Concat(added, gone)
	paths = paths[:min(len(paths), most)]
	var lines []string
	for _, path := range paths {
		lines = append(lines, "`"+c.optionalLine(path)+"`")
	}
	advice := strings.Join(lines, " and ")
	if len(added) == 1 && len(gone) == 1 && parentOf(added[0]) == parentOf(gone[0]) {
		advice = fmt.Sprintf("`%s` if it was renamed, or else %s", c.aliasLine(gone[0], added[0]), advice)
	} else if len(added) > 0 && len(gone) > 0 {
		advice += ", but list a renamed field's new name under its aliases instead"
	}
	return fault.Errorf(fault.Data, "%s: only some of the pipeline's files have the fields %.80q: "+
		"under columns, write %s; or set allow_new_columns: true", file, paths, advice)
}

func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '.'), 0)] }

// withDeclaredFields gives fields their declared types, and adds those that are optional, typed and absent.
func (r *rules) withDeclaredFields(path string, t arrow.DataType) arrow.DataType {
	if d, declared := r.declared[schema.Fold(path)]; declared {
		return batch.ArrowType(d.column.Type)
	}
	if !drift.IsContainer(t) {
		return t
	}
	fields := fieldsOf(t)
	for i, field := range fields {
		fields[i].Type = r.withDeclaredFields(drift.Path(path, t, field), field.Type)
	}
	for _, key := range slices.Sorted(maps.Keys(r.declared)) {
		d := r.declared[key]
		if t.ID() != arrow.STRUCT || parentOf(key) != schema.Fold(path) || !r.Source.Columns[d.name].Optional {
			continue
		}
		field := arrow.Field{Name: d.name[len(parentOf(d.name))+1:], Type: batch.ArrowType(d.column.Type), Nullable: true}
		if placeOf(t, field) < 0 {
			fields = append(fields, field)
		}
	}
	return drift.WithFields(t, fields)
}

// TypeAt returns the type of the column or field that a path names.
func TypeAt(columns schema.Schema, path string) (schema.Type, bool) {
	if column, ok := columns.Column(path); ok {
		return column.Type, true
	}
	for _, column := range columns {
		if !drift.Within(path, column.Name) {
			continue
		}
		for found, t := range drift.Paths(column.Name, arrowTypeOf(column.Type)) {
			if found == schema.Fold(path) {
				return batch.TypeOf(t), true
			}
		}
	}
	return "", false
}

// widerFields declares the fields of a container that another has in a type which they cannot hold.
func (c *schemaStats) widerFields(e *columnStats, path string, known, found arrow.DataType) (lines string) {
	for _, field := range fieldsOf(found) {
		i := placeOf(known, field)
		if i < 0 {
			continue
		}
		switch at, was := drift.Path(path, found, field), fieldsOf(known)[i].Type; {
		case sameContainer(was, field.Type):
			lines += c.widerFields(e, at, was, field.Type)
		case field.Type.ID() != arrow.NULL && !arrow.TypeEqual(widen(was, field.Type, false), was):
			lines += c.widerLine(e, at, batch.TypeOf(was), commonType(batch.TypeOf(was), batch.TypeOf(field.Type)))
		}
	}
	return lines
}

func (t *target) fieldTarget(field arrow.Field) *target {
	path := drift.Path(t.Name, t.dataType, field)
	if t.rules != nil {
		if d, declared := t.rules.declared[schema.Fold(path)]; declared {
			d.column.Name = path
			return t.rules.target(d.column)
		}
	}
	inner := plainTarget(field.Type, t.zone)
	inner.Name, inner.rules = path, t.rules
	return inner
}

// fromContainer converts each field to its counterpart, and refuses the rows that hold a value which does not fit.
func (c *conversion) fromContainer(values arrow.Array) arrow.Array {
	data, from := values.Data(), values.DataType()
	if onlyIn(c.Name, from, c.dataType, nil) != "" || onlyIn(c.Name, c.dataType, from, c.rules.fieldMayVary) != "" {
		return c.refuseAll(values)
	}
	var children []arrow.ArrayData
	var refused []int
	for _, field := range fieldsOf(c.dataType) {
		var child arrow.Array
		if i := placeOf(from, field); i < 0 {
			child = batch.Nulls(field.Type, data.Offset()+data.Len())
		} else {
			inner := conversion{target: c.fieldTarget(field)}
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
