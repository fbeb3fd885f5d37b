package typing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/drift"
	"github.com/idemdata/idem/internal/source/raw"
)

// addOptional gives a chunk the optional columns that it lacks, as nulls.
func (r *rules) addOptional(chunk *raw.Chunk) {
	if len(r.optional) == 0 || len(chunk.Columns) == 0 {
		return
	}
	has := map[string]bool{}
	for _, column := range chunk.Columns {
		has[schema.Fold(column.Name)] = true
	}
	for _, name := range r.optional {
		if !has[schema.Fold(name)] && !r.isField(chunk, name) {
			chunk.Columns = append(slices.Clip(chunk.Columns), raw.Column{Name: name, Values: batch.Nulls(arrow.BinaryTypes.String, chunk.Rows)})
		}
	}
}

// isField reports whether a name with dots is the path of a field, and not a column's own name.
func (r *rules) isField(chunk *raw.Chunk, name string) bool {
	if _, known := r.boundIndex[schema.Fold(name)]; known || !strings.Contains(name, ".") {
		return false
	}
	return slices.ContainsFunc(r.optional, func(other string) bool { return drift.Within(name, other) && r.Source.Columns[other].Type == "" }) ||
		slices.ContainsFunc(r.bound, func(c schema.Column) bool { return drift.Within(name, c.Name) && isNested(c.Type) }) ||
		slices.ContainsFunc(chunk.Columns, func(c raw.Column) bool { return drift.Within(name, c.Name) && drift.IsContainer(c.Values.DataType()) })
}

// mayVary reports whether a column may come and go without a setting, because nothing uses it.
// Without a header that cannot be told, since a new column renumbers the others.
func (r *rules) mayVary(name string) bool {
	_, declared := r.declared[schema.Fold(name)]
	return r.Unused != nil && (r.Source.Header == nil || *r.Source.Header) && !declared && !r.isDateColumn(schema.Fold(name)) && r.Unused(name)
}

// dropUnused takes out of a chunk the columns that are new to the pipeline's schema, or whose fields have changed, if nothing uses them.
func (r *rules) dropUnused(chunk *raw.Chunk) {
	if len(r.bound) == 0 || r.Source.AllowNewColumns {
		return
	}
	// Where an absent key is null, a new one may be a key that the steps use, under another name.
	lacks := func(c schema.Column) bool {
		return !c.Optional && !r.mayVary(c.Name) && !slices.Contains(r.optional, c.Name) &&
			!slices.ContainsFunc(chunk.Columns, func(has raw.Column) bool { return schema.Fold(has.Name) == schema.Fold(c.Name) })
	}
	if chunk.Sparse && r.Unused != nil && slices.ContainsFunc(r.bound, lacks) {
		return
	}
	chunk.Columns = slices.DeleteFunc(chunk.Columns, func(column raw.Column) bool {
		at, known := r.boundIndex[schema.Fold(column.Name)]
		t := column.Values.DataType()
		if known && (!drift.IsContainer(t) || batch.TypeOf(t) == r.bound[at].Type) || !r.mayVary(column.Name) {
			return false
		}
		column.Values.Release()
		if !known && len(chunk.Warnings) < maxTextWarnings {
			chunk.Warn(fmt.Sprintf("the column %q is new, and is left out since no step uses it: "+
				"if it is another name for a column, list it under that one's aliases", shorten(column.Name)))
		}
		return true
	})
}

// renameWarnings warns of the keys that the steps use and that no row has had, if a key that came later may stand for them.
func (r *reader) renameWarnings() (warnings []string) {
	var added string
	for _, c := range r.plan.columns {
		if c.Optional && r.keys[schema.Fold(c.Name)] {
			added = c.Name
		}
	}
	for _, c := range r.bound {
		if added == "" || len(warnings) == maxTextWarnings {
			break
		}
		if !c.Optional && !r.keys[schema.Fold(c.Name)] && (r.Unused == nil || !r.Unused(c.Name)) {
			warnings = append(warnings, fmt.Sprintf("no row has the key %q, so it is null, and %q is new: under columns, write `%s` if it was renamed, or else `%s`",
				shorten(c.Name), shorten(added), r.aliasLine(c.Name, added), r.optionalLine(c.Name)))
		}
	}
	return warnings
}

// zoneOf returns the zone of a column's times that have none.
func (r *rules) zoneOf(name string, stated schema.Type) *time.Location {
	zone := r.declared[schema.Fold(name)].zone
	if zone == nil && stated == schema.TimestampTZ {
		return time.UTC
	}
	return cmp.Or(zone, r.Zone)
}

// readFolder gives a folder's value the type that its writer had for it. Failing that, it
// lets hour=09 follow hour=10: a folder is one value, which tells too little to infer a type from.
func (r *rules) readFolder(chunk *raw.Chunk, column *raw.Column, key string) {
	given, fixed := r.given(key)
	_, declared := r.declared[key]
	value := ""
	if chunk.Rows > 0 {
		value = column.Values.(*array.String).Value(0)
	}
	var typed arrow.Array
	switch to := arrowTypeOf(column.Stated); {
	case value == "" || slices.Contains(r.Source.NullValues, value):
	case to != nil && (!fixed || given.Type == column.Stated):
		typed, _ = Cast(column.Values, to, time.UTC) // a value that does not fit was written under another definition
	case given.Type == schema.Int && !declared && len(value) > 1 && value[0] == '0' && strings.Trim(value, "0123456789") == "":
		c := conversion{target: r.target(given)}
		c.declared = true
		if typed = c.convert(*column, nil); len(c.mismatches) > 0 {
			typed.Release()
			return
		}
		chunk.Warn(fmt.Sprintf("the folders of %q lose their leading zeros, because earlier dates made it an int: "+
			"declare it under columns, as int if that is right, or else as text", shorten(column.Name)))
	}
	if typed != nil {
		column.Values.Release()
		column.Kind, column.Values = raw.Typed, typed
	}
}

// readINT96 makes instants of Spark's timestamps. In a pipeline that runs in UTC, they mean the same without a zone.
func (r *rules) readINT96(chunk *raw.Chunk, column *raw.Column, key string) {
	d, declared := r.declared[key]
	if r.Zone == nil || r.Zone.String() == "UTC" || d.zone != nil {
		return
	}
	given, fixed := r.given(key)
	stamp, _ := arrowTypeOf(given.Type).(*arrow.TimestampType)
	switch {
	case arrow.IsNested(column.Values.DataType().ID()):
		for path, t := range drift.Paths(column.Name, column.Values.DataType()) {
			if stamp, ok := t.(*arrow.TimestampType); ok && stamp.TimeZone == "" && !declared && r.declared[path].zone == nil {
				chunk.Warn(fmt.Sprintf(int96Warning, shorten(path), r.Zone))
			}
		}
	case column.Stated == schema.TimestampTZ && (!fixed || stamp != nil && stamp.TimeZone != ""):
		data := Relabel(column.Values.Data(), &arrow.TimestampType{Unit: column.Values.DataType().(*arrow.TimestampType).Unit, TimeZone: "UTC"})
		defer data.Release()
		column.Values.Release()
		column.Values = array.MakeFromData(data)
	case !declared || d.column.Type == schema.TimestampTZ:
		chunk.Warn(fmt.Sprintf(int96Warning, shorten(column.Name), r.Zone))
	}
}

const int96Warning = "the column %q is INT96, which names no zone, and most programs write it in UTC: " +
	"under columns, give it timezone: UTC, or timezone: %s if it holds local times"
