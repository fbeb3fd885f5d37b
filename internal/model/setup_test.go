package model

import (
	"fmt"
	"strings"
	"time"
)

// days is how many dates a pipeline has. They are numbered from 0.
const days = 4

func midnight(date int) time.Time { return time.Date(2024, time.March, 1+date, 0, 0, 0, 0, time.UTC) }

func dateName(date int) string { return midnight(date).Format(time.DateOnly) }

// feed is the way in which rows reach the pipeline.
type feed int

const (
	// datedFolders has a folder of files for each date.
	datedFolders feed = iota
	// lateFolders has one too, but rows may lie in another date's.
	lateFolders
	// oneFolder holds the files of all dates.
	oneFolder
	// upstream is laid out like another pipeline's output: Parquet, with a marker in each folder.
	upstream
	// datedTable holds the rows of all dates.
	datedTable
	// wholeTable shows only the present, and every date gets all its rows.
	wholeTable
)

func (f feed) isTable() bool { return f == datedTable || f == wholeTable }

func (f feed) hasDatedPath() bool { return f == datedFolders || f == lateFolders || f == upstream }

func (f feed) hasDateColumn() bool { return f == lateFolders || f == oneFolder || f == datedTable }

type step int

const (
	noStep step = iota
	filter
	total
	byShop
	outerJoin
	// balance reads the sink's earlier dates.
	balance
)

func (s step) keepsColumns() bool { return s == noStep || s == filter }

type sinkKind string

const (
	toFolder   sinkKind = "folder"
	toS3       sinkKind = "s3"
	toSQLite   sinkKind = "sqlite"
	toPostgres sinkKind = "postgres"
	toIceberg  sinkKind = "iceberg"
)

func (k sinkKind) isTable() bool { return k == toSQLite || k == toPostgres }

// setup is the kind of pipeline that a history has.
type setup struct {
	feed feed
	// format is the extension of the input files.
	format string
	step   step
	sink   sinkKind
	// keyed says that the sink is a table of the user's, with a primary key.
	keyed bool
	// badRows says that some amounts cannot be read, and go to quarantine.
	badRows bool

	newColumns, optional, snapshot bool
	early, freezeAfter, retain     int
	declarations
}

// declarations are made only when an error asks for them.
type declarations struct{ declaresTypes, declaresNote bool }

// sinkOf gives the dear sinks few of the seeds.
func sinkOf(seed uint64) sinkKind {
	switch n := seed % 50; {
	case n < 32:
		return toFolder
	case n < 45:
		return toSQLite
	case n < 48:
		return toPostgres
	case n < 49:
		return toIceberg
	}
	return toS3
}

func drawSetup(d dice, sink sinkKind) setup {
	s := setup{
		sink:   sink,
		feed:   pick(d, datedFolders, datedFolders, datedFolders, lateFolders, lateFolders, oneFolder, upstream, datedTable, datedTable, wholeTable),
		format: pick(d, "csv", "csv", "jsonl"),
		step:   pick(d, noStep, noStep, filter, total, byShop, outerJoin),
	}
	if s.sink.isTable() && s.feed != wholeTable {
		if d.oneIn(4) {
			s.step = balance
		}
		s.keyed = s.step.keepsColumns() && d.oneIn(2)
	}
	switch s.feed {
	case upstream:
		s.format = "parquet"
	case wholeTable:
		s.snapshot = !d.oneIn(3)
	case datedFolders, lateFolders, oneFolder:
		s.badRows = d.oneIn(5)
		s.newColumns = d.oneIn(2)
	}
	s.optional = s.feed.hasDatedPath() && d.oneIn(4)
	if s.feed == lateFolders {
		s.early = d.IntN(2)
	}
	if d.oneIn(5) {
		s.freezeAfter = 1 + d.IntN(3)
	}
	if d.oneIn(5) {
		s.retain = 2 + d.IntN(3)
	}
	return s
}

// late is how many following dates' folders a date of lateFolders searches.
const late = 1

// definition returns the pipeline file.
func (h *history) definition() string {
	var text strings.Builder
	line := func(wanted bool, format string, args ...any) {
		if wanted {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	line(true, "start: %s", dateName(0))
	line(h.freezeAfter > 0, "freeze_after: %d", h.freezeAfter)
	line(true, "source:")
	line(h.feed.hasDatedPath(), "  path: raw/{date}/")
	line(h.feed == oneFolder, "  path: raw/")
	line(h.feed.isTable(), "  database: %q\n  table: raw", h.address())
	line(h.feed.hasDateColumn(), "  date_column: day")
	line(h.feed == lateFolders, "  late: %d", late)
	line(h.early > 0, "  early: %d", h.early)
	line(h.optional, "  optional: true")
	line(h.snapshot, "  snapshot: true")
	line(h.newColumns, "  allow_new_columns: true")
	line(h.badRows, "  bad_rows: {max: 100}")
	line(h.badRows || h.declaresTypes || h.declaresNote, "  columns:")
	line(h.badRows || h.declaresTypes, "    amount: float")
	line(h.declaresTypes, "    id: int\n    shop: text")
	line(h.declaresNote, "    note: {optional: true}")
	line(h.step == outerJoin, "lookups:\n  shops:\n    path: shops/{date}.%s", h.lookupFormat())
	line(h.step == outerJoin && h.declaresTypes, "    columns: {shop: text, rate: int}")
	line(h.step == balance, "lookups:\n  before:\n    database: %q\n    query: SELECT balance FROM facts WHERE day < $run_date ORDER BY day DESC LIMIT 1", h.address())
	line(h.step != noStep, "transform:\n  - %s", h.transform())
	line(true, "sink:")
	line(h.sink == toFolder, "  path: out/{date}")
	line(h.sink == toS3, "  path: %s/out/{date}", h.bucket)
	line(h.sink.isTable(), "  database: %q\n  table: facts\n  date_column: day", h.address())
	line(h.sink == toIceberg, "  catalog: sqlite:catalog.db\n  warehouse: warehouse\n  table: test.facts\n  date_column: day")
	line(h.retain > 0, "  retain: %d", h.retain)
	return text.String()
}

func (h *history) address() string {
	if h.db == nil {
		return ""
	}
	return h.db.Address
}

func (h *history) transform() string {
	return fmt.Sprintf(map[step]string{
		filter:    "filter: amount IS NULL OR amount > 5 + %d",
		total:     "sql: SELECT count(*) + %d AS n, max(amount) AS top FROM input",
		byShop:    "sql: SELECT shop, count(*) + %d AS n, max(amount) AS top FROM input GROUP BY shop",
		outerJoin: "sql: SELECT shop, rate, count(id) + %d AS n, max(amount) AS top FROM shops FULL JOIN input USING (shop) GROUP BY ALL",
		balance:   "sql: SELECT coalesce((SELECT balance FROM before), 0) + count(*) + %d AS balance FROM input",
	}[h.step], h.edits)
}
