package model

import (
	"errors"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
)

// check holds the status, and the advice that comes with it, to the oracle.
func (h *history) check() {
	h.status()
	repairs := h.job.Advise(h.statuses).Repairs
	for date, s := range h.statuses {
		h.total.add("state " + string(s.State))
		h.checkState(date, s.State)
		if s.State == engine.OK {
			h.checkRows(date)
			h.checkCounted(date)
		}
		covered := slices.ContainsFunc(repairs, func(r engine.Repair) bool { return dateOf(r.First) <= date && date <= dateOf(r.Last) })
		if h.isStale(date) && !covered {
			h.fail("no repair: %s is %s, and no printed command covers it", dateName(date), s.State)
		}
	}
	h.checkTypes()
}

// checkState refuses a state that would excuse a date from the other invariants without cause.
func (h *history) checkState(date int, state engine.State) {
	_, built := h.sources[date]
	var right bool
	switch state {
	case engine.OK:
		right = built && !h.isFrozen(date)
	case engine.Missing:
		right = !built
	case engine.InputGone:
		right = built && h.mayBeGone(date)
	case engine.Frozen:
		right = built && h.isFrozen(date)
	case engine.Expired:
		right = h.isExpired(date)
	case engine.Held:
		right = h.held[date]
	case engine.Damaged, engine.Unmanaged: // nothing but idem writes to the sink
	default:
		right = true
	}
	if !right {
		h.fail("wrong state: %s has no cause to be %s", dateName(date), state)
	}
}

// isSettled reports whether idem says that it keeps the date as it is.
func (h *history) isSettled(date int) bool {
	return slices.Contains([]engine.State{engine.Held, engine.Frozen, engine.Expired, engine.InputGone}, h.statuses[date].State)
}

// isStale reports whether the date is not right, although a safe run could make it so.
func (h *history) isStale(date int) bool {
	switch {
	case h.statuses[date].State == engine.OK, h.isSettled(date):
		return false
	case h.feed == wholeTable && h.isPast(date), h.lacksDates(date):
		return false
	}
	return (h.arrived(date) || h.optional) && !h.isBlocked(date, nil)
}

// isBlocked reports whether one of the date's keys is in a date that no safe run replaces.
func (h *history) isBlocked(date int, seen []int) bool {
	seen = append(seen, date)
	return slices.ContainsFunc(h.keyHolders(date), func(other int) bool {
		return !slices.Contains(seen, other) && (h.isSettled(other) || !h.arrived(other) && !h.optional || h.isBlocked(other, seen))
	})
}

// keyHolders returns the other dates that hold a primary key which the date needs.
func (h *history) keyHolders(date int) (dates []int) {
	if !h.keyed {
		return nil
	}
	for r := range h.rowsOf(date) {
		for other, c := range h.published {
			if other != date && c.has(r) {
				dates = append(dates, other)
			}
		}
	}
	return dates
}

func (h *history) checkRows(date int) {
	if got, want := h.published[date].String(), h.fresh(date, h.isSettled).String(); got != want {
		h.fail("wrong rows: %s is ok and holds\n%s, but a fresh build gives\n%s", dateName(date), got, want)
	}
}

// checkTypes wants a column to have its type in every ok date, as soon as it has a value in any of them.
func (h *history) checkTypes() {
	typed := map[string]bool{}
	for date, s := range h.statuses {
		for _, r := range h.published[date].records {
			for name, value := range r {
				typed[name] = typed[name] || value != "" && s.State == engine.OK
			}
		}
	}
	for date, s := range h.statuses {
		for name, got := range h.published[date].types {
			if s.State == engine.OK && typed[name] && got != rightTypes[name] {
				h.fail("wrong type: %s is ok, and its column %s is %s, not %s", dateName(date), name, got, rightTypes[name])
			}
		}
	}
}

// rowCount finds the number of rows that a warning is about.
var rowCount = regexp.MustCompile(`^(?:in )?(\d+) `)

// checkCounted looks for the rows that an ok date read and did not take. checkRows has found the others.
func (h *history) checkCounted(date int) {
	for r := range h.rowsOf(date) {
		if r.amount == unreadable && !h.inQuarantine(date, r) {
			h.fail("uncounted row: %s is ok, and its bad row %v is not in quarantine", dateName(date), r)
		}
	}
	strays := slices.DeleteFunc(h.strays(date), func(r row) bool { return h.inQuarantine(date, r) })
	if len(strays) == 0 {
		return
	}
	h.tell("idem run --date %s, to see its warnings", dateName(date))
	var c command
	report := h.run(&c, date, wire.Request{})
	if len(c.replaced) > 0 {
		h.checkCommand(c)
	}
	warned := 0
	for _, warning := range report.Warnings {
		if m := rowCount.FindStringSubmatch(warning); m != nil {
			warned += int(number(m[1]))
		}
	}
	if warned < len(strays) {
		h.fail("uncounted row: %s is ok, and %v are in no date, quarantine or warning", dateName(date), strays)
	}
}

func (h *history) inQuarantine(date int, r row) bool {
	rejects, err := h.job.Rejects(h.Context(), h.period(date))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	h.must(err)
	defer rejects.Close()
	text, err := io.ReadAll(rejects)
	h.must(err)
	return strings.Contains(string(text), strconv.Itoa(r.id)+",")
}

// checkRepaired comes after the printed repairs have been followed.
func (h *history) checkRepaired() {
	for date, s := range h.statuses {
		if h.isStale(date) {
			h.fail("not repaired: %s is still %s", dateName(date), s.State)
		}
	}
}

// notePublished comes when a run has replaced a date.
func (h *history) notePublished(c command, date int) {
	_, built := h.sources[date]
	switch r, lost := h.irreplaceable(date); {
	case lost && !c.mayLose:
		h.fail("lost row: %s was replaced, and its row %v cannot be rebuilt", dateName(date), r)
	case !c.force && (h.held[date] || built && h.isFrozen(date)):
		h.fail("not kept: %s was held or frozen, and was replaced without --force", dateName(date))
	case c.advised && !h.held[date] && built && h.isFrozen(date):
		h.fail("not kept: %s was frozen, and the printed repair replaced it", dateName(date))
	case c.backfill && h.isExpired(date):
		h.fail("not kept: %s has expired, and a backfill built it", dateName(date))
	case !c.force && h.snapshot && date < h.today-1:
		h.fail("made up: %s was taken from a snapshot of %s", dateName(date), dateName(h.today))
	}
	h.sources[date], h.held[date] = h.rowsOf(date), false
}

// checkFailure accepts only the failures that the inputs call for.
func (h *history) checkFailure(c *command, date int, err error) {
	switch kind := fault.KindOf(err); {
	case kind == fault.NotArrived && !h.arrived(date) && !c.advised:
	case kind == fault.Data && h.lacksDates(date):
	case kind == fault.Data && h.keyed && (c.rollback || h.keyHolders(date) != nil):
	case strings.Contains(err.Error(), "declare") && !h.declaresTypes && h.lacksTypes():
		c.declare = append(c.declare, &h.declaresTypes)
	case strings.Contains(err.Error(), "note: {optional: true}") && !h.declaresNote && h.lacksNote(date):
		c.declare = append(c.declare, &h.declaresNote)
	default:
		h.fail("needless failure: %s: %v", dateName(date), err)
	}
}

// checkCommand reads the sink again. Only the dates that the command said it changed may differ.
func (h *history) checkCommand(c command) {
	before := h.published
	h.published = h.readSink()
	for date, now := range h.published {
		switch {
		case slices.Contains(c.removed, date):
			if len(now.records) > 0 {
				h.fail("not removed: %s has expired, and still holds %s", dateName(date), now)
			}
		case slices.Contains(c.replaced, date):
			h.versions[date] = append(h.versions[date], version{now.String(), h.sources[date]})
		case now.String() != before[date].String():
			h.fail("false word: %s was not published, and went from %s to %s", dateName(date), before[date], now)
		}
	}
	for _, declared := range c.declare {
		*declared = true
	}
	if len(c.declare) > 0 {
		h.total.add("declarations")
		h.tell("the columns are declared, as the error asks")
		h.load()
	}
}
