package drift

import (
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

// Aliases and optional columns are no part of the definition. A date's digest
// covers those that its input needs, so an edit makes only those dates stale.

// Seen is what one input has shown of the names that the settings give.
type Seen struct {
	columns        map[string]pipeline.Column
	paths, aliases map[string]bool
}

// Watch returns a Seen that has seen nothing.
func Watch(columns map[string]pipeline.Column) *Seen {
	return &Seen{columns, map[string]bool{}, map[string]bool{}}
}

// Add renames a chunk's columns, and notes them.
func (s *Seen) Add(chunk *raw.Chunk) error {
	met, err := Rename(chunk, s.columns)
	for _, alias := range met {
		s.aliases[alias] = true
	}
	for _, column := range chunk.Columns {
		for path := range Paths(column.Name, column.Values.DataType()) {
			s.paths[path] = true
		}
	}
	return err
}

// AddNames is Add for columns without fields.
func (s *Seen) AddNames(names []string) {
	for _, found := range names {
		name, alias := NameOf(found, s.columns)
		if s.paths[schema.Fold(name)] = true; alias != "" {
			s.aliases[usedAlias(alias, name)] = true
		}
	}
}

// NameOf returns the name that a column is read under, and the alias that gives it that, if one does.
func NameOf(found string, columns map[string]pipeline.Column) (name, alias string) {
	for name, column := range columns {
		for _, alias := range column.Aliases {
			if schema.Fold(alias) == schema.Fold(found) && schema.Fold(alias) != schema.Fold(name) {
				return name, alias
			}
		}
	}
	return found, ""
}

// Complete reports whether no more of the input can change Needs.
func (s *Seen) Complete() bool {
	for name, column := range s.columns {
		if slices.ContainsFunc(column.Aliases, func(alias string) bool { return !s.aliases[usedAlias(alias, name)] }) {
			return false
		}
	}
	return len(s.Absent()) == 0
}

// Absent returns the optional columns that the input lacks.
func (s *Seen) Absent() (names []string) {
	for name, column := range s.columns {
		if column.Optional && !s.paths[schema.Fold(name)] {
			names = append(names, name)
		}
	}
	return names
}

// Needs returns the settings that change the input's columns.
func (s *Seen) Needs() []string { return slices.AppendSeq(s.Absent(), maps.Keys(s.aliases)) }

// Digest adds an input's needs to its digest, which stays as it is if there are none.
func Digest(sum string, needs []string) string {
	if len(needs) == 0 {
		return sum
	}
	return digest.Of(append(slices.Compact(slices.Sorted(slices.Values(needs))), sum)...)
}

// Stamp makes an input's stamp differ when the aliases or the optional columns do.
func Stamp(stamp string, settings pipeline.Source) string {
	if drift := definition.Drift(settings); stamp != "" && drift != "" {
		return digest.Of(stamp, drift)[:16]
	}
	return stamp
}

// Redeclare returns the columns of an input without rows as the settings make them.
func Redeclare(found schema.Schema, columns map[string]pipeline.Column) (made schema.Schema) {
	add := func(c schema.Column) {
		if _, has := made.Column(c.Name); !has {
			made = append(made, c)
		}
	}
	for _, c := range found {
		c.Name, _ = NameOf(c.Name, columns)
		add(c)
	}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		if columns[name].Optional && !slices.ContainsFunc(made, func(c schema.Column) bool { return Within(name, c.Name) }) {
			add(schema.Column{Name: name, Type: schema.Text, Untyped: true})
		}
	}
	return made
}
