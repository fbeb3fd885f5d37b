package model

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The oracle says what a date should hold, from the inputs alone. It calls nothing of idem's.

// record is an output row: its values by column, without the nulls.
type record map[string]string

// content is what a date holds.
type content struct {
	records []record
	// types is by column, where the sink shows any.
	types map[string]string
}

// String is the same for the same rows in any order.
func (c content) String() string {
	var lines []string
	for _, r := range c.records {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(r)) {
			if r[name] != "" {
				pairs = append(pairs, name+"="+r[name])
			}
		}
		lines = append(lines, "{"+strings.Join(pairs, " ")+"}")
	}
	slices.Sort(lines)
	return "[" + strings.Join(lines, " ") + "]"
}

func (c content) has(r row) bool {
	return slices.ContainsFunc(c.records, func(p record) bool { return p["id"] == strconv.Itoa(r.id) })
}

// rightTypes holds the type of each output column that has values.
var rightTypes = map[string]string{
	"id": "int", "day": "date", "shop": "text", "amount": "float", "note": "text",
	"n": "int", "top": "float", "rate": "int", "balance": "int",
}

// reaches reports whether the date reads the file.
func (h *history) reaches(date int, f *file) bool {
	if h.feed == lateFolders {
		return date-h.early <= f.folder && f.folder <= date+late
	}
	return !h.feed.hasDatedPath() || f.folder == date
}

// arrived reports whether the date has input, with or without rows.
func (h *history) arrived(date int) bool {
	return slices.ContainsFunc(h.files, func(f *file) bool { return !h.feed.hasDatedPath() || f.folder == date })
}

// rowsOf returns the date's input rows, each with the name of its file.
func (h *history) rowsOf(date int) map[row]string {
	rows := map[row]string{}
	for _, f := range h.files {
		for _, r := range f.rows {
			if h.reaches(date, f) && (r.day == date || h.feed == wholeTable) {
				rows[r] = f.name
			}
		}
	}
	return rows
}

func readable(rows map[row]string) []row {
	return slices.DeleteFunc(slices.Collect(maps.Keys(rows)), func(r row) bool { return r.amount == unreadable })
}

// fresh builds a date from the present inputs. settled tells the dates that stay as they are published.
func (h *history) fresh(date int, settled func(int) bool) content {
	rows := readable(h.rowsOf(date))
	var out []record
	switch h.step {
	case noStep, filter:
		for _, r := range rows {
			if h.step == noStep || r.amount == "" || number(r.amount) > float64(5+h.edits) {
				out = append(out, record{"id": strconv.Itoa(r.id), "shop": r.shop, "amount": r.amount, "note": r.note})
			}
		}
	case total:
		out = append(out, h.summary(rows))
	case byShop, outerJoin:
		groups := map[string][]row{}
		for shop := range h.shops[date] {
			groups[shop] = nil
		}
		for _, r := range rows {
			groups[r.shop] = append(groups[r.shop], r)
		}
		for shop, group := range groups {
			r := h.summary(group)
			r["shop"] = shop
			if rate, ok := h.shops[date][shop]; ok {
				r["rate"] = strconv.Itoa(rate)
			}
			out = append(out, r)
		}
	case balance:
		out = append(out, record{"balance": strconv.Itoa(h.balanceBefore(date, settled) + len(rows) + h.edits)})
	}
	if h.sink != toFolder && h.sink != toS3 || h.step.keepsColumns() && h.feed != wholeTable {
		for _, r := range out {
			r["day"] = dateName(date)
		}
	}
	return content{records: out}
}

func (h *history) summary(rows []row) record {
	top := ""
	for _, r := range rows {
		if number(r.amount) > number(top) {
			top = r.amount
		}
	}
	return record{"n": strconv.Itoa(len(rows) + h.edits), "top": top}
}

func (h *history) balanceBefore(date int, settled func(int) bool) int {
	for earlier := date - 1; earlier >= 0; earlier-- {
		var c content
		switch _, built := h.sources[earlier]; {
		case settled(earlier):
			c = h.published[earlier]
		case built || h.arrived(earlier) || h.optional:
			c = h.fresh(earlier, settled)
		}
		if len(c.records) > 0 {
			return int(number(c.records[0]["balance"]))
		}
	}
	return 0
}

// number is 0 for null. All amounts are above that.
func number(cell string) float64 {
	n, _ := strconv.ParseFloat(cell, 64)
	return n
}

// irreplaceable returns a published row that a run of the date would lose for
// good. It leaves out the losses that nobody could tell from a correction: fewer
// rows in a file of the same name, in a table, or in a folder that a marker calls complete.
func (h *history) irreplaceable(date int) (row, bool) {
	was, now := h.sources[date], h.rowsOf(date)
	for _, r := range slices.SortedFunc(maps.Keys(was), func(a, b row) int { return a.id - b.id }) {
		var lost bool
		switch h.feed {
		case wholeTable:
			lost = now[r] == "" && date < h.today-1
		case datedTable:
			lost = h.expired[r.id] && len(now) == 0
		case upstream:
			lost = h.expired[r.id] && !h.arrived(date)
		default:
			lost = h.expired[r.id] && !h.exists(was[r]) && !h.looksResent(date)
		}
		if lost && r.amount != unreadable && (h.step != filter || h.published[date].has(r)) {
			return r, true
		}
	}
	return row{}, false
}

// looksResent reports whether the date's files all have new names, with no fewer rows and most of the old ones.
func (h *history) looksResent(date int) bool {
	was, now := readable(h.sources[date]), readable(h.rowsOf(date))
	kept := slices.DeleteFunc(slices.Clone(was), func(r row) bool { return !slices.Contains(now, r) })
	return len(now) >= len(was) && 2*len(kept) >= len(was) && !slices.ContainsFunc(was, func(r row) bool { return h.exists(h.sources[date][r]) })
}

// mayBeGone reports whether a careful reader could think that the date has lost input.
func (h *history) mayBeGone(date int) bool {
	now := h.rowsOf(date)
	var rowGone, fileGone bool
	for r, name := range h.sources[date] {
		rowGone, fileGone = rowGone || now[r] == "", fileGone || !h.exists(name)
	}
	return !h.arrived(date) || rowGone && (fileGone || len(readable(now)) == 0)
}

// isPast reports whether a table without dates no longer shows what it did for the date.
func (h *history) isPast(date int) bool {
	if h.snapshot {
		return date < h.today-1
	}
	was, built := h.sources[date]
	return built && !maps.Equal(was, h.rowsOf(date))
}

func (h *history) exists(name string) bool {
	return slices.ContainsFunc(h.files, func(f *file) bool { return f.name == name })
}

// strays returns the rows in the date's own path that no date can take.
func (h *history) strays(date int) (rows []row) {
	for _, f := range h.files {
		for _, r := range f.rows {
			if (f.folder == date || !h.feed.hasDatedPath()) && (r.day == undated || !h.reaches(r.day, f)) {
				rows = append(rows, r)
			}
		}
	}
	return rows
}

// lacksDates reports whether the date's input has rows, of which none has a date. idem refuses that.
func (h *history) lacksDates(date int) bool {
	var rows []row
	for _, f := range h.files {
		if h.reaches(date, f) {
			rows = append(rows, f.rows...)
		}
	}
	return len(rows) > 0 && !slices.ContainsFunc(rows, func(r row) bool { return r.day != undated })
}

// lacksTypes reports whether the steps use a column of which no date has a value.
func (h *history) lacksTypes() bool {
	var amounts, shops bool
	for date := range days {
		for _, r := range readable(h.rowsOf(date)) {
			amounts = amounts || h.arrived(date) && r.amount != ""
		}
		shops = shops || len(h.shops[date]) > 0
	}
	return !amounts || h.step == outerJoin && !shops
}

// lacksNote reports whether the date reads a file from before the column note appeared.
func (h *history) lacksNote(date int) bool {
	return h.wide && slices.ContainsFunc(h.files, func(f *file) bool { return h.reaches(date, f) && !f.wide })
}

// isFrozen reports whether the date, if it is published, is past being compared with its input.
func (h *history) isFrozen(date int) bool {
	return h.snapshot || h.freezeAfter > 0 && date+h.freezeAfter < h.today
}

// isExpired reports whether the date is older than the sink retains.
func (h *history) isExpired(date int) bool { return h.retain > 0 && date < h.today-h.retain }
