package table

import (
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

// mapping is how a run's columns go into the target.
type mapping struct {
	*content
	// constants are the values of the last columns, which the rows lack: the date and the scope.
	constants []string
	// unmatched are the columns that the target has no place for. That matters only if there are rows.
	unmatched []database.Column
	// couldGrow says that allow_new_columns would add them.
	couldGrow bool
}

// mapColumns matches the columns of a run's rows with the target's.
func (t *session) mapColumns(date period.Period, h ledger.Handle, given []database.Column) (*mapping, error) {
	now, err := t.live(date)
	if err != nil {
		return nil, err
	}
	m := &mapping{content: &content{Handle: h, Table: stagingPrefix + string(h)}}
	given = slices.Clone(given)
	for i := range given {
		given[i].Name = t.Shorten(given[i].Name)
	}
	// The date column and the scope columns become constants if the rows lack them.
	fill := func(name string, as database.Column, value string) {
		if _, err := t.Find(given, name); err != nil {
			as.Name = t.Shorten(name)
			given, m.constants = append(given, as), append(m.constants, value)
		}
	}
	if date.Unit == period.Hour {
		fill(t.sink.dateColumn, t.Types[database.SortInstant], date.Start.UTC().Format(database.InstantFormat))
	} else {
		fill(t.sink.dateColumn, t.Types[database.SortDate], date.Start.Format(time.DateOnly))
	}
	for _, name := range t.sink.scopeNames() {
		fill(name, t.Types[database.SortText], t.sink.scope[name])
	}
	// Each column gets the name and type that the target has for it, or keeps its own if there is none.
	for _, column := range given {
		target, err := t.Find(now.columns, column.Name)
		if err != nil || target.Generated {
			target = column
			if now.exists() {
				m.unmatched = append(m.unmatched, column)
			}
		}
		if _, taken := named(columnsOf(m.Written), target.Name); taken || target.Name == "" || strings.ContainsRune(target.Name, 0) {
			return nil, fault.Errorf(fault.Data, "the %s cannot take the column %q, whose name is empty, has a NUL "+
				"or is the same to it as another's: rename the column in a transform", t.sink.place(), column.Name)
		}
		placed := t.placeColumn(target, column)
		if retype, err := t.mayRetype(target, column); err != nil {
			return nil, err
		} else if retype {
			column.Name = target.Name
			placed = targetColumn{Column: column, Retype: true}
		}
		m.Written = append(m.Written, placed)
	}
	// A generated column is unmatched too, but it is there.
	isThere := func(c database.Column) bool { _, err := t.Find(now.columns, c.Name); return err == nil }
	if len(m.unmatched) == 0 || slices.ContainsFunc(m.unmatched, isThere) {
		return m, nil
	}
	if m.couldGrow, err = t.createdTarget(); m.couldGrow && t.sink.allowNewColumns {
		m.New, m.unmatched = m.unmatched, nil
	}
	return m, err
}

// placeColumn returns the place in the target of values that arrive in another column.
func (t *session) placeColumn(target, arriving database.Column) targetColumn {
	if _, converts := t.Dialect.(database.Converter); !converts || arriving.Type == target.Type {
		return targetColumn{Column: target}
	}
	arriving.Name = target.Name
	return targetColumn{Column: target, Staged: &arriving}
}

func (t *session) refuseUnmatched(m *mapping) error {
	if len(m.unmatched) == 0 {
		return nil
	}
	offer := ""
	if m.couldGrow {
		offer = "set source.allow_new_columns: true, "
	}
	return fault.Errorf(fault.Data, "the %s has no column that can be written for %q: %sleave it out in a transform, "+
		"or add it with ALTER TABLE %s ADD COLUMN %s",
		t.sink.place(), database.Names(m.unmatched), offer, t.target.SQL(), t.Define(m.unmatched[:1]))
}

// misfit is the error for a value that its column of the target would not keep as it is.
func (t *session) misfit(s targetColumn, cause error) error {
	return fault.Errorf(fault.Data, "the column %q (%s) of the %s does not fit: %w; "+
		"change the column's type, or convert the values with source.columns or a transform",
		s.Name, s.Type, t.sink.place(), cause)
}
