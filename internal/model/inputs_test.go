package model

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// row is an input row. Empty text is null.
type row struct {
	id                 int
	day                int
	shop, amount, note string
}

const (
	// undated is the day of a row that has none.
	undated = -1
	// unreadable is the amount of a bad row.
	unreadable = "broken"
)

func (r row) String() string {
	return "(" + strings.TrimSuffix(strings.Join(r.cells(), ","), ",") + ")"
}

var columns = []string{"id", "day", "shop", "amount", "note"}

func (r row) cells() []string {
	day := ""
	if r.day != undated {
		day = dateName(r.day)
	}
	return []string{strconv.Itoa(r.id), day, r.shop, r.amount, r.note}
}

// file is an input file, or the source's table.
type file struct {
	name string
	// folder is the date in whose path it lies, if paths are dated.
	folder int
	rows   []row
	// wide says that it has the column note.
	wide bool
}

// inputs is the truth about what the pipeline can read.
type inputs struct {
	files []*file
	// shops is each date's lookup: a rate for some of the shops.
	shops [days]map[string]int
	// expired holds the IDs of the rows that were deleted for their age, and not because they were wrong.
	expired map[int]bool
	// wide says that the column note has appeared.
	wide bool
	// serial numbers rows and files.
	serial int
}

func (h *history) firstInputs() {
	h.expired, h.serial = map[int]bool{}, 100
	h.tell("it is %s", dateName(h.today))
	if h.feed.isTable() {
		h.files = []*file{{name: "raw"}}
	}
	for date := range h.ended() {
		if !h.oneIn(5) {
			h.deliver(date)
		}
	}
	for date := range days {
		if h.step == outerJoin {
			h.drawLookup(date)
		}
	}
}

func (h *history) arrive() bool {
	h.deliver(h.IntN(h.ended()))
	return true
}

// deliver adds a file for a date. It may have no rows, or no value in a column.
func (h *history) deliver(date int) {
	var rows []row
	noShops, noAmounts := h.oneIn(8), h.oneIn(4)
	for range pick(h.dice, 0, 1, 1, 2, 3, 5) {
		h.serial++
		r := row{id: h.serial, day: date}
		if !noShops {
			r.shop = h.drawShop()
		}
		if !noAmounts {
			r.amount = h.drawAmount()
		}
		if h.wide {
			r.note = pick(h.dice, "paid", "due", "")
		}
		// A delivery's first row has a date, so that few inputs are refused for having none.
		if h.feed.hasDateColumn() && h.oneIn(4) {
			if r.day = h.IntN(days); len(rows) > 0 && h.oneIn(4) {
				r.day = undated
			}
		}
		rows = append(rows, r)
	}
	if h.feed.isTable() {
		h.tell("the table gets %v", rows)
		h.files[0].rows = append(h.files[0].rows, rows...)
		h.save(h.files[0])
		return
	}
	f := h.addFile(date, rows, h.wide)
	h.tell("%s arrives with %v", f.name, rows)
}

func (h *history) drawShop() string { return pick(h.dice, "ash", "ash", "birch", "cedar", "") }

// drawAmount gives numbers whose order as text is not their order as numbers.
func (h *history) drawAmount() string {
	if h.badRows && h.oneIn(4) {
		return unreadable
	}
	return pick(h.dice, "9.5", "10.25", "6.5", "100.75", "2.5", "")
}

func (h *history) newName(folder int) string {
	h.serial++
	name := fmt.Sprintf("%s-%d.%s", pick(h.dice, "late", "part"), h.serial, h.format)
	if h.feed.hasDatedPath() {
		name = dateName(folder) + "/" + name
	}
	return "raw/" + name
}

func (h *history) addFile(folder int, rows []row, wide bool) *file {
	f := &file{name: h.newName(folder), folder: folder, rows: rows, wide: wide}
	h.files = append(h.files, f)
	h.save(f)
	return f
}

func (h *history) removeFile(f *file) {
	h.files = slices.DeleteFunc(h.files, func(other *file) bool { return other == f })
	h.must(os.RemoveAll(h.path(f.name)))
}

// drawFile returns a file of at least so many rows, or nil.
func (h *history) drawFile(rows int) *file {
	files := slices.DeleteFunc(slices.Clone(h.files), func(f *file) bool { return len(f.rows) < rows })
	if len(files) == 0 {
		return nil
	}
	return pick(h.dice, files...)
}

// drawRow returns the place of a row that has a date, or nil.
func (h *history) drawRow() (*file, int) {
	if f := h.drawFile(1); f != nil {
		if i := h.IntN(len(f.rows)); f.rows[i].day != undated {
			return f, i
		}
	}
	return nil, 0
}

func (h *history) correct() bool {
	f, i := h.drawRow()
	if f == nil {
		return false
	}
	if was := f.rows[i]; h.oneIn(3) && (i > 0 || !h.feed.hasDateColumn()) {
		f.rows = slices.Delete(f.rows, i, i+1)
		h.tell("%s is corrected: %v is deleted", f.name, was)
	} else {
		f.rows[i].shop, f.rows[i].amount = h.drawShop(), h.drawAmount()
		h.tell("%s is corrected: %v becomes %v", f.name, was, f.rows[i])
	}
	h.save(f)
	return true
}

func (h *history) empty() bool {
	f := h.drawFile(1)
	if f == nil {
		return false
	}
	f.rows = nil
	h.save(f)
	h.tell("%s is corrected: it has no rows", f.name)
	return true
}

func (h *history) rename() bool {
	f := h.drawFile(1)
	if f == nil || h.feed.isTable() {
		return false
	}
	was := f.name
	f.name = h.newName(f.folder)
	h.must(os.Rename(h.path(was), h.path(f.name)))
	h.tell("%s is renamed %s", was, f.name)
	return true
}

func (h *history) split() bool {
	f := h.drawFile(2)
	if f == nil || h.feed.isTable() {
		return false
	}
	was, at := f.name, 1+h.IntN(len(f.rows)-1)
	if f.rows[at].day == undated {
		return false
	}
	second := h.addFile(f.folder, slices.Clone(f.rows[at:]), f.wide)
	if f.rows = f.rows[:at]; h.oneIn(2) {
		h.must(os.Remove(h.path(was)))
		f.name = h.newName(f.folder)
	}
	h.save(f)
	h.tell("%s is split into %s with %v and %s with %v", was, f.name, f.rows, second.name, second.rows)
	return true
}

// expire deletes a file, a date's folder, or a date's rows in a table.
func (h *history) expire() bool {
	f, i := h.drawRow()
	if f == nil || h.feed == wholeTable {
		return false
	}
	if h.feed == datedTable {
		day := f.rows[i].day
		f.rows = slices.DeleteFunc(f.rows, func(r row) bool {
			h.expired[r.id] = r.day == day
			return r.day == day
		})
		h.save(f)
		h.tell("the table's rows of %s expire", dateName(day))
		return true
	}
	wholeFolder := h.feed == upstream || h.feed.hasDatedPath() && h.oneIn(3)
	for _, old := range slices.Clone(h.files) {
		if old == f || wholeFolder && old.folder == f.folder {
			for _, r := range old.rows {
				h.expired[r.id] = true
			}
			h.removeFile(old)
			h.tell("%s expires", old.name)
		}
	}
	if wholeFolder {
		h.must(os.RemoveAll(h.path("raw/" + dateName(f.folder))))
	}
	return true
}

func (h *history) widen() bool {
	if !h.newColumns || h.wide {
		return false
	}
	h.wide = true
	h.tell("new files have the column note")
	return h.arrive()
}

func (h *history) move() bool {
	f, i := h.drawRow()
	to := h.IntN(h.ended())
	if f == nil || f.rows[i].day == to || h.feed == wholeTable {
		return false
	}
	h.redate(f, f.rows[i].id, to)
	return true
}

func (h *history) swap() bool {
	f, i := h.drawRow()
	g, k := h.drawRow()
	if f == nil || g == nil || f.rows[i].day == g.rows[k].day || h.feed == wholeTable {
		return false
	}
	one, other := f.rows[i], g.rows[k]
	h.redate(f, one.id, other.day)
	h.redate(g, other.id, one.day)
	return true
}

// redate corrects a row's date. Where the path alone gives the date, the row goes to a new file.
func (h *history) redate(f *file, id, to int) {
	i := slices.IndexFunc(f.rows, func(r row) bool { return r.id == id })
	was := f.rows[i]
	f.rows[i].day = to
	target := f
	if !h.feed.hasDateColumn() {
		target = h.addFile(to, []row{f.rows[i]}, f.wide)
		f.rows = slices.Delete(f.rows, i, i+1)
	}
	h.save(f)
	h.tell("%v of %s moves to %s, in %s", was, f.name, dateName(to), target.name)
}

func (h *history) changeLookup() bool {
	if h.step != outerJoin {
		return false
	}
	h.drawLookup(h.IntN(h.ended()))
	return true
}

func (h *history) lookupFormat() string {
	if h.format == "jsonl" {
		return "jsonl"
	}
	return "csv"
}

func (h *history) drawLookup(date int) {
	h.shops[date] = map[string]int{}
	var lines [][]string
	for _, shop := range []string{"ash", "birch", "dogwood"}[:h.IntN(4)] {
		h.shops[date][shop] = 1 + h.IntN(9)
		lines = append(lines, []string{shop, strconv.Itoa(h.shops[date][shop])})
	}
	name := "shops/" + dateName(date) + "." + h.lookupFormat()
	h.writeFile(name, encodeText(h.lookupFormat(), []string{"shop", "rate"}, lines))
	h.tell("%s holds %v", name, lines)
}

// save makes the real file or table equal to f.
func (h *history) save(f *file) {
	names := columns[:4]
	if f.wide {
		names = columns
	}
	var lines [][]string
	for _, r := range f.rows {
		lines = append(lines, r.cells()[:len(names)])
	}
	switch {
	case h.feed.isTable():
		h.saveTable(f.rows)
	case h.feed == upstream:
		h.saveParquet(f)
	default:
		h.writeFile(f.name, encodeText(h.format, names, lines))
	}
}

func encodeText(format string, names []string, lines [][]string) []byte {
	var text bytes.Buffer
	if format == "csv" {
		for _, cells := range append([][]string{names}, lines...) {
			fmt.Fprintln(&text, strings.Join(cells, ","))
		}
		return text.Bytes()
	}
	for _, cells := range lines {
		var pairs []string
		for i, cell := range cells {
			pairs = append(pairs, fmt.Sprintf("%q:%s", names[i], literal(cell, `"`)))
		}
		fmt.Fprintf(&text, "{%s}\n", strings.Join(pairs, ","))
	}
	return text.Bytes()
}

// literal spells a cell for JSON or SQL.
func literal(cell, quote string) string {
	if _, err := strconv.ParseFloat(cell, 64); err == nil || cell == "" {
		return cmp.Or(cell, "null")
	}
	return quote + cell + quote
}

func (h *history) saveTable(rows []row) {
	statements := "DELETE FROM raw;"
	for _, r := range rows {
		cells := r.cells()[:4]
		if h.feed == wholeTable {
			cells = slices.Delete(cells, 1, 2)
		}
		for i := range cells {
			cells[i] = literal(cells[i], "'")
		}
		statements += "INSERT INTO raw VALUES (" + strings.Join(cells, ",") + ");"
	}
	h.db.Do("BEGIN;" + statements + "COMMIT")
}

// saveParquet writes no file for no rows, so that an empty date is its marker alone.
func (h *history) saveParquet(f *file) {
	type record struct {
		ID     int64   `parquet:"id"`
		Day    int32   `parquet:"day,date"`
		Shop   string  `parquet:"shop,optional"`
		Amount float64 `parquet:"amount,optional"`
	}
	var records []record
	for _, r := range f.rows {
		records = append(records, record{int64(r.id), int32(midnight(r.day).Unix() / secondsInDay), r.shop, number(r.amount)})
	}
	h.writeFile("raw/"+dateName(f.folder)+"/_SUCCESS", nil)
	h.must(os.RemoveAll(h.path(f.name)))
	if len(records) > 0 {
		h.must(parquet.WriteFile(h.path(f.name), records))
	}
}
