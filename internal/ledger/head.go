// Package ledger records what was published from what, and holds the rules by
// which runs take turns. It does no I/O: each sink stores these types its own
// way, and applies the rules under its own lock.
package ledger

import (
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
)

// Head is the part of a ledger that all of a pipeline's dates share.
type Head struct {
	Format int   `json:"format"`
	Owner  Owner `json:"owner"`
	// Schemas holds the schema of each recent definition, oldest first.
	Schemas []Schema `json:"schemas,omitempty"`
}

// Owner is the pipeline that a folder or table belongs to.
type Owner struct {
	// Pipeline is empty while only runs without a pipeline file have written here.
	Pipeline string `json:"pipeline"`
	// Layout is the path template below the folder, or a table's date column.
	Layout string `json:"layout"`
	Period string `json:"period"`
}

// Schema is the schema that one definition reads its source with.
type Schema struct {
	Definition string        `json:"definition"`
	Columns    schema.Schema `json:"columns"`
	// Output is what sql and go steps made of them, which also depends on lookups and on values.
	Output schema.Schema `json:"output,omitempty"`
	// Users holds the first two dates that used it: enough to tell whether any date but one does.
	Users []string `json:"users"`
}

const schemasKept = 4

// Claim makes owner the owner of a new ledger, and fails if the ledger has another.
func (h *Head) Claim(owner Owner, place string) error {
	switch had := h.Owner; {
	case had == Owner{}:
	case had.Pipeline != "" && owner.Pipeline != "" && had.Pipeline != owner.Pipeline:
		return fault.Errorf(fault.Settings, "%s belongs to the pipeline %q, and %q would replace its dates: give this one another sink, or the name %[2]q if it is the same pipeline", place, had.Pipeline, owner.Pipeline)
	case had.Layout != owner.Layout || had.Period != owner.Period:
		return fault.Errorf(fault.Settings, "%s is laid out by %s as %q, and this pipeline asks for %q by %s: restore those settings, or write to another place", place, had.Period, had.Layout, owner.Layout, owner.Period)
	case owner.Pipeline == "":
		return nil
	}
	h.Owner = owner
	return nil
}

// Bound returns the schema that a date must fit. It is nil when no other date
// uses one, and the date is free to infer its own.
func (h *Head) Bound(definition, date string) schema.Schema {
	i := h.schemaOf(definition)
	if i < 0 || !slices.ContainsFunc(h.Schemas[i].Users, func(user string) bool { return user != date }) {
		return nil
	}
	return h.Schemas[i].Columns
}

// Settle records that a date was read with columns, having started from bound.
// It reports false if another date has settled a different schema meanwhile.
func (h *Head) Settle(definition, date string, bound, columns schema.Schema) bool {
	if now := h.Bound(definition, date); now != nil && !now.Equal(bound) && !now.Equal(columns) {
		return false
	}
	i := h.schemaOf(definition)
	if i < 0 {
		h.Schemas = append(h.Schemas[max(len(h.Schemas)-schemasKept+1, 0):], Schema{Definition: definition})
		i = len(h.Schemas) - 1
	}
	s := &h.Schemas[i]
	if h.Bound(definition, date) == nil && !s.Columns.Equal(columns) {
		s.Output = nil
	}
	s.Columns = columns
	if len(s.Users) < 2 && !slices.Contains(s.Users, date) {
		s.Users = append(s.Users, date)
	}
	return true
}

// SwapOutput records the output columns of a date that has just settled. It
// returns those that other dates were published with, if any were.
func (h *Head) SwapOutput(definition, date string, output schema.Schema) (before schema.Schema) {
	s := &h.Schemas[h.schemaOf(definition)]
	if h.Bound(definition, date) != nil {
		before = s.Output
	}
	s.Output = slices.Clone(before)
	for _, column := range output {
		if !slices.Contains(before.Names(), column.Name) {
			s.Output = append(s.Output, column)
		}
	}
	return before
}

// Written returns the columns that the newest definition writes, as far as they are known.
func (h *Head) Written() schema.Schema {
	if len(h.Schemas) == 0 {
		return nil
	}
	s := h.Schemas[len(h.Schemas)-1]
	if s.Output != nil {
		return s.Output
	}
	return s.Columns
}

func (h *Head) schemaOf(definition string) int {
	return slices.IndexFunc(h.Schemas, func(s Schema) bool { return s.Definition == definition })
}
