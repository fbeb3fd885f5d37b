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

// layout is how a run's columns go into the target.
type layout struct {
	*content
	// constants are the values of the last columns, which the rows lack: the date and the scope.
	constants []string
	// strangers are the columns that the target has no place for. That matters only if there are rows.
	strangers []database.Column
}

// layOut matches the columns of a run's rows with the target's.
func (t *session) layOut(date period.Period, h ledger.Handle, given []database.Column) (*layout, error) {
	now, err := t.live(date)
	if err != nil {
		return nil, err
	}
	l := &layout{content: &content{Handle: h, Table: stagingPrefix + string(h)}}
	given = slices.Clone(given)
	for i := range given {
		given[i].Name = t.Shorten(given[i].Name)
	}
	fill := func(name string, as database.Column, value string) {
		if _, err := t.Find(given, name); err != nil {
			as.Name = t.Shorten(name)
			given, l.constants = append(given, as), append(l.constants, value)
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
	for _, column := range given {
		target, err := t.Find(now.columns, column.Name)
		if err != nil || target.Generated {
			if target = column; now.exists() {
				l.strangers = append(l.strangers, column)
			}
		}
		if _, taken := named(columnsOf(l.Written), target.Name); taken || target.Name == "" || strings.ContainsRune(target.Name, 0) {
			return nil, fault.Errorf(fault.Data, "the %s cannot take the column %q, whose name is empty, has a NUL or is the same to it as another's: rename the column in a transform", t.sink.place(), column.Name)
		}
		l.Written = append(l.Written, t.slot(target, column))
	}
	return l, nil
}

// slot returns the place in the target of values that arrive in another column.
func (t *session) slot(target, arriving database.Column) slot {
	if _, converts := t.Dialect.(database.Converter); !converts || arriving.Type == target.Type {
		return slot{Column: target}
	}
	arriving.Name = target.Name
	return slot{Column: target, Held: &arriving}
}

func (t *session) refuseStrangers(strangers []database.Column) error {
	if len(strangers) == 0 {
		return nil
	}
	return fault.Errorf(fault.Data, "the %s has no column that can be written for %q: leave it out in a transform, or add it with ALTER TABLE %s ADD COLUMN %s",
		t.sink.place(), database.Names(strangers), t.target.SQL(), t.Define(strangers[:1]))
}

// misfit is the error for a value that its column of the target would not keep as it is.
func (t *session) misfit(s slot, cause error) error {
	return fault.Errorf(fault.Data, "the column %q (%s) of the %s does not fit: %w; change the column's type, or convert the values with source.columns or a transform",
		s.Name, s.Type, t.sink.place(), cause)
}
