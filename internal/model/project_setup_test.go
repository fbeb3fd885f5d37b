package model

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/testenv/sqltest"
)

// draw makes three to five pipelines around a day on which the clocks change, and next to which a month ends.
func (p *projectHistory) draw() {
	zone, change := "America/New_York", time.Date(2026, time.November, 1, 0, 0, 0, 0, time.UTC)
	if p.oneIn(2) {
		zone, change = "Europe/Berlin", time.Date(2024, time.March, 31, 0, 0, 0, 0, time.UTC)
	}
	p.clock = change.Add(30 * time.Hour)
	const halfHours = "Asia/Kolkata"
	for i := range 3 + p.IntN(3) {
		s := &stage{name: fmt.Sprint("p", i), fold: pick(p.dice, "", "", "sum", "sum", "max")}
		var err error
		s.zone, err = time.LoadLocation(pick(p.dice, "UTC", "UTC", zone, zone, zone, halfHours))
		p.must(err)
		// Hours are dear where there is SQL, and so are servers.
		s.unit = pick(p.dice, slices.Concat(slices.Repeat([]string{"day"}, 12), []string{"month", "month", "month", "hour"})...)
		s.sink = pick(p.dice, slices.Concat(slices.Repeat([]sinkKind{toFolder, toFolder, toSQLite}, 7), []sinkKind{toPostgres, toS3})...)
		root := i == 0 || i == 1 && p.oneIn(3)
		if root {
			if s.unit = pick(p.dice, "hour", "day", "day"); s.unit == "hour" {
				s.zone = time.UTC
			}
		}
		s.start = s.slotAt(change.AddDate(0, 0, -1-p.IntN(3))).time()
		if s.unit == "hour" {
			s.sink, s.start = toFolder, s.slotAt(change.Add(-time.Duration(p.IntN(5))*time.Hour)).time()
		}
		for n := pick(p.dice, 1, 1, 2); !root && n > 0; n-- {
			window := pick(p.dice, [2]int{}, [2]int{}, [2]int{}, [2]int{-1, 0}, [2]int{-2, 0}, [2]int{-1, -1})
			e := edge{from: pick(p.dice, p.stages...), first: window[0], last: window[1]}
			aligned := s.zone.String() == e.from.zone.String() || e.from.unit == "hour" && s.zone.String() != halfHours && e.from.zone.String() != halfHours
			units := []string{"hour", "day", "month"}
			coarser := slices.Index(units, e.from.unit) > slices.Index(units, s.unit)
			e.cut = !aligned || coarser && e.first != e.last || p.oneIn(4)
			s.edges = append(s.edges, e)
		}
		if !root && s.fold != "" && p.oneIn(3) {
			s.edges = append(s.edges, edge{from: s, first: -1, last: -1})
		}
		p.stages, p.dates = append(p.stages, s), append(p.dates, s.ended(p.clock)...)
	}
}

// countShapes tallies what the project covers.
func (p *projectHistory) countShapes() {
	for _, s := range p.stages {
		for _, e := range s.edges {
			for shape, is := range map[string]bool{
				"running totals":       e.from == s,
				"windows":              e.first < e.last,
				"edges across zones":   e.from.zone.String() != s.zone.String(),
				"edges across periods": e.from.unit != s.unit,
				"diamonds":             e.from != s && e.from != s.edges[0].from && e.from.root() == s.edges[0].from.root(),
			} {
				if is {
					p.total.add(shape)
				}
			}
		}
	}
}

// root returns the stage at which the chain of sources begins.
func (s *stage) root() *stage {
	if s.edges == nil {
		return s
	}
	return s.edges[0].from.root()
}

func (p *projectHistory) openSinks() {
	for _, s := range p.stages {
		switch p.total.add("pipelines on " + string(s.sink)); {
		case s.sink == toFolder:
			s.place = "out/" + s.name
		case s.sink == toS3:
			s.place = p.server.Bucket(p) + "/out"
		case p.dbs[s.sink] != nil:
		case s.sink == toSQLite:
			p.dbs[s.sink] = sqltest.SQLite(p)
		default:
			p.dbs[s.sink] = sqltest.Postgres(p)
		}
	}
}

// file returns a stage's pipeline file. Every row has its date in began, and its time both as ts and as a number.
func (p *projectHistory) file(s *stage) string {
	start := s.start.Format(map[string]string{"hour": "2006-01-02T15", "day": time.DateOnly, "month": "2006-01"}[s.unit])
	text := fmt.Sprintf("period: %s\ntimezone: %s\nstart: %s\n", s.unit, s.zone, start)
	const columns = "columns: {ts: timestamptz, secs: int, v: int, began: int}"
	added := strconv.Itoa(s.edits)
	for i, e := range s.edges {
		key := "source"
		if i > 0 {
			key, added = fmt.Sprint("  l", i), fmt.Sprintf("%s + (SELECT coalesce(sum(v), 0) FROM l%d)", added, i)
		}
		text += fmt.Sprintf("%s: {pipeline: %s, window: %d..%d, %s%s}\n", key, e.from.name, e.first, e.last, columns, option(e.cut, ", date_column: ts"))
		if i == 0 && len(s.edges) > 1 {
			text += "lookups:\n"
		}
	}
	const transform, began = "transform:\n  - sql: SELECT %s AS ts, %s AS secs, (%s + %s)::BIGINT AS v, %s AS began FROM input%s\n", "epoch($period_start)::BIGINT"
	switch {
	case s.edges == nil:
		text += fmt.Sprintf("source: {path: 'in/%s/{date}%s.csv', %s}\n", s.name, map[string]string{"hour": "T{hh}"}[s.unit], columns)
	case s.fold == "":
		text += fmt.Sprintf(transform, "ts", "secs", "v", added, began, " WHERE v % 3 <> 0")
	default:
		text += fmt.Sprintf(transform, "$period_start", began, "coalesce("+s.fold+"(v), 0)", added, began, "")
	}
	if s.sink.isTable() {
		return text + fmt.Sprintf("sink: {database: %q, table: %s, date_column: day}\n", p.dbs[s.sink].Address, s.name)
	}
	return text + fmt.Sprintf("sink: {path: '%s/{run_id}'}\n", s.place)
}

// deliver writes a root's file, with some more rows. Their times may lie in the hours on either side.
func (p *projectHistory) deliver(d slot, rows []point, more int) {
	for range more {
		rows = append(slices.Clip(rows), point{d.began + 1800*(p.Int64N((d.plus(1).began-d.began)/1800+2)-1), p.Int64N(1000)})
	}
	p.delivered[d] = rows
	text := "ts,secs,v,began\n"
	for _, r := range rows {
		text += fmt.Sprintf("%s,%d,%d,%d\n", time.Unix(r.at, 0).UTC().Format(time.RFC3339), r.at, r.value, d.began)
	}
	name := d.time().Format(map[string]string{"hour": "2006-01-02T15", "day": time.DateOnly}[d.unit])
	p.writeFile("in/"+d.name+"/"+name+".csv", []byte(text))
}

// read returns a stage's published rows, without idem.
func (p *projectHistory) read(s *stage) map[slot][]point {
	dates := map[slot][]point{}
	add := func(line string) {
		var r point
		d := slot{stage: s}
		_, err := fmt.Sscan(line, &d.began, &r.at, &r.value)
		p.must(err)
		dates[d] = append(dates[d], r)
	}
	files := map[string][]byte{}
	switch db := p.dbs[s.sink]; {
	case s.sink == toS3:
		files = p.server.Files(p, s.place)
	case s.sink == toFolder:
		out := os.DirFS(p.path(s.place))
		names, err := fs.Glob(out, "*/*")
		p.must(err)
		for _, name := range names {
			files[name], err = fs.ReadFile(out, name)
			p.must(err)
		}
	case len(db.Tables(s.name)) > 0:
		for _, line := range db.Rows("SELECT began || ' ' || secs || ' ' || v FROM " + s.name) {
			add(line)
		}
	}
	for name, data := range files {
		if strings.HasSuffix(name, ".parquet") {
			for _, r := range p.decodeParquet(data).records {
				add(r["began"] + " " + r["secs"] + " " + r["v"])
			}
		}
	}
	return dates
}
