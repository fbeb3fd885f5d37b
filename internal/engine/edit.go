package engine

import (
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/typing"
)

// Some edits leave the published rows as they are: allowing new columns, adding aliases or optional
// columns, and declaring the types that were inferred. This file recognises the definitions before them.

// hadTypes reports whether a schema has some of the declared columns in their declared types.
func (j *Job) hadTypes(columns schema.Schema, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		declared, _ := schema.ParseType(j.pipeline.Source.Columns[name].Type)
		had, _ := typing.TypeAt(columns, name)
		column, _ := columns.Column(name)
		return had != declared || column.Annotated
	})
}

// readsAlike reports whether the source's settings give a version the rows that its own gave it.
func (j *Job) readsAlike(head ledger.Head, v *ledger.Version) bool {
	declaredSince, known := j.earlier()[v.Definition[mainInput]]
	if !known || len(declaredSince) == 0 {
		return known
	}
	if v.Counts.Rejected > 0 {
		return false // a declared type reads more spellings than an inferred one
	}
	alike := false
	for _, s := range head.Schemas {
		switch covered := slices.DeleteFunc(slices.Clone(s.Columns), func(c schema.Column) bool { return c.Optional }); {
		case v.Schema == "" && v.Counts.Passed() == 0:
			alike = alike || j.hadTypes(s.Columns, declaredSince) && len(ledger.Retyped(v.Assumed[mainInput], s.Columns)) == 0
		case v.Schema != schemaDigest(s.Columns):
		case !j.hadTypes(covered, declaredSince):
			return false
		default:
			alike = true
		}
	}
	return alike
}

// inherit starts the definition with the schema of one before it, and reports whether it did.
// A schema inferred anew would depend on the date that ran first after the edit.
func (j *Job) inherit(h *ledger.Head) bool {
	if h.Of(j.schemaKey).Definition != "" {
		return false
	}
	parts, now := maps.Clone(j.parts), definition.DriftItems(j.pipeline.Source)
	for _, s := range slices.Backward(h.Schemas) {
		if len(s.Users) == 0 || slices.ContainsFunc(s.Drift, func(item string) bool { return !slices.Contains(now, item) }) || !j.keepsNames(s.Columns) {
			continue
		}
		for reading, declaredSince := range j.earlier() {
			parts[mainInput] = reading
			if schemaKeyOf(parts, s.Drift) == s.Definition && j.hadTypes(s.Columns, declaredSince) {
				h.Inherit(j.schemaKey, s.Definition, declaredSince)
				j.noteSettings(h)
				return true
			}
		}
	}
	return false
}

// keepsNames reports whether the aliases rename nothing in a schema, and the optional columns add nothing to it.
func (j *Job) keepsNames(columns schema.Schema) bool {
	has := func(path string) bool {
		_, found := typing.TypeAt(columns, path)
		return found
	}
	for name, c := range j.pipeline.Source.Columns {
		if (c.Optional || len(c.Aliases) > 0) && !has(name) || slices.ContainsFunc(c.Aliases, func(alias string) bool {
			return has(alias) || has(schema.Sibling(name, alias))
		}) {
			return false
		}
	}
	return true
}
