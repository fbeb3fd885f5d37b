package typing

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/pipeline"
)

// rules is what is given about the columns before any value is seen, by folded name.
type rules struct {
	Options
	declared   map[string]declaration
	bound      schema.Schema
	boundIndex map[string]int
	dateColumn string
}

type declaration struct {
	name    string
	column  schema.Column
	layouts []layout
}

func newRules(opts Options, bound schema.Schema) (*rules, error) {
	r := &rules{
		Options: opts, bound: bound, boundIndex: indexOf(bound),
		declared: map[string]declaration{}, dateColumn: schema.Fold(opts.Source.DateColumn),
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Source.Columns)) {
		d, err := declare(name, opts.Source.Columns[name])
		if err != nil {
			return nil, fault.Errorf(fault.Settings, "columns: %q: %w", name, err)
		}
		if other, twice := r.declared[schema.Fold(name)]; twice {
			return nil, fault.Errorf(fault.Settings, "columns: %q and %q name the same column: keep one of them", other.name, name)
		}
		r.declared[schema.Fold(name)] = d
	}
	return r, nil
}

func declare(name string, column pipeline.Column) (declaration, error) {
	t, err := schema.ParseType(column.Type)
	d := declaration{name: name, column: schema.Column{Type: t, Formats: column.Formats}}
	for _, format := range column.Formats {
		if err == nil {
			var l layout
			l, err = compileLayout(format)
			d.layouts = append(d.layouts, l)
		}
	}
	return d, err
}

func indexOf(columns schema.Schema) map[string]int {
	index := make(map[string]int, len(columns))
	for i, c := range columns {
		index[schema.Fold(c.Name)] = i
	}
	return index
}

func (r *rules) isDateColumn(key string) bool { return key != "" && key == r.dateColumn }

// given returns what a declaration or the pipeline's schema says of a column.
func (r *rules) given(key string) (column schema.Column, ok bool) {
	i, bound := r.boundIndex[key]
	if bound {
		column = r.bound[i]
	}
	d, declared := r.declared[key]
	if declared && (d.column.Type != column.Type || len(d.layouts) > 0) {
		column = d.column
	}
	return column, bound || declared
}

// profile sums up one column of a chunk.
func (r *rules) profile(p *piece, i int) *profile {
	column, key := p.chunk.Columns[i], p.keys[i]
	result := &profile{meaning: column.Meaning}
	if column.Kind == raw.Typed {
		result.addTyped(column.Values)
		return result
	}
	given, fixed := r.given(key)
	if given.Type == schema.Text && !r.isDateColumn(key) {
		return result
	}
	t := textsOf(column, r.Source.NullValues)
	defer t.release()
	(&profiler{result, p.chunk, fixed || r.isDateColumn(key)}).addTexts(t)
	if result.values > 0 {
		result.commas, result.semicolons = p.delimiter == ",", p.delimiter == ";"
	}
	return result
}

// prepare names a decoded piece's columns, and lets the date column's strings be dates.
func (r *rules) prepare(p *piece) {
	p.keys = make([]string, len(p.chunk.Columns))
	p.profiles = make([]*profile, len(p.keys))
	for i := range p.chunk.Columns {
		column := &p.chunk.Columns[i]
		p.keys[i] = schema.Fold(column.Name)
		if column.Kind == raw.Typed && column.Values.DataType().ID() == arrow.STRING && r.isDateColumn(p.keys[i]) {
			column.Kind = raw.String
		}
	}
}

func (r *rules) profileAll(p *piece) {
	for i := range p.profiles {
		p.profiles[i] = r.profile(p, i)
	}
}

// census is what the pieces so far have shown of each column.
type census struct {
	*rules
	entries []*entry
	byKey   map[string]*entry
	// headed is the first file with a header, which lacks every column that is found later.
	headed *string
}

type entry struct {
	profile
	name, key string
	known     *schema.Column // as the pipeline's schema has it
	foundIn   string
	lackedBy  *string
	seenAt    *piece
}

func newCensus(r *rules, known schema.Schema) *census {
	c := &census{rules: r, byKey: map[string]*entry{}}
	for i := range known {
		c.enter(&entry{name: known[i].Name, key: schema.Fold(known[i].Name), known: &known[i]})
	}
	return c
}

func (c *census) enter(e *entry) {
	c.entries = append(c.entries, e)
	c.byKey[e.key] = e
}

// add takes the next piece, and reports whether it told anything new.
func (c *census) add(p *piece) (news bool) {
	file := p.chunk.File
	for i, key := range p.keys {
		e := c.byKey[key]
		if e == nil {
			e, news = &entry{name: p.chunk.Columns[i].Name, key: key, foundIn: file, lackedBy: c.headed}, true
			c.enter(e)
		}
		e.seenAt = p
		if p.profiles[i] != nil {
			e.merge(p.profiles[i])
			news = true
		}
	}
	headed := !p.chunk.Sparse && len(p.keys) > 0
	for _, e := range c.entries {
		if headed && e.seenAt != p && e.lackedBy == nil {
			e.lackedBy, news = &file, true
		}
		e.seenAt = nil
	}
	if headed && c.headed == nil {
		c.headed = &file
	}
	return news
}

// optional says whether inputs may lack a column. closed is true when the known columns are all there should be.
func (e *entry) optional(closed, allowNew bool) (bool, error) {
	switch {
	case e.known != nil && e.lackedBy != nil && !e.known.Optional:
		return false, fault.Errorf(fault.Data, "%s: the column %q is missing, and the pipeline's schema has it: restore the column, "+
			"or change the pipeline file to start a new schema (allow_new_columns lets only the columns that it added be absent)",
			*e.lackedBy, cut(e.name))
	case e.known != nil:
		return e.known.Optional, nil
	case closed && !allowNew:
		return false, fault.Errorf(fault.Data, "%s: the column %q is new to the pipeline's schema: remove it, or set allow_new_columns: true",
			e.foundIn, cut(e.name))
	case e.lackedBy != nil && !allowNew:
		return false, fault.Errorf(fault.Data, "the column %q is in %s but not in %s: "+
			"give the files the same columns, or set allow_new_columns: true", cut(e.name), e.foundIn, *e.lackedBy)
	}
	return closed || e.lackedBy != nil, nil
}

func lineOf(chunk *raw.Chunk, row int) int64 {
	if chunk.Line == nil {
		return int64(row) + 1
	}
	return chunk.Line(row)
}

// cut shortens a value for a message.
func cut(value string) string { return text.ShortenRunes(value, 80) }
