//go:build linux

package torture

import (
	"errors"
	"math"
	"slices"
	"sync"
)

// oracle knows what a date may hold, from the inputs, the definitions and what
// commands have reported. It never looks at the ledger.
//
// A run takes its fence and then pins its input. So once a run has published, or
// found its date unchanged, whatever wins against it took a later fence, and has
// an input no older than the one this run started with. That is the date's floor.
// A command reads the definition before it takes a fence, so there the floor is
// the oldest definition of any command that was going when this run started.
type oracle struct {
	mu         sync.Mutex
	definition int64
	dates      [dateCount]dateState
}

type dateState struct {
	input int64
	// floor is zero until something is known to be published.
	floor version
	// seen is the last version that a reader met.
	seen      version
	rollbacks int
	// rolledBack lasts from the start of a rollback until a later run has succeeded.
	rolledBack bool
	spans      []*span
}

// span is one command's part in one date.
type span struct {
	date     int
	rollback bool
	// from and to bound what it can have read. to.input is the largest number while it is going.
	from, to version
	// floor is the date's once the command has succeeded, if there was no rollback since the count in rollbacks.
	floor     version
	rollbacks int
}

func (s *span) going() bool { return s.to.input == math.MaxInt64 }

func (o *oracle) latest(date int) version { return version{o.dates[date].input, o.definition} }

// begin is called before the command starts.
func (o *oracle) begin(date int, rollback bool) *span {
	o.mu.Lock()
	defer o.mu.Unlock()
	d, now := &o.dates[date], o.latest(date)
	s := &span{date: date, rollback: rollback, from: now, to: version{math.MaxInt64, math.MaxInt64}, floor: now, rollbacks: d.rollbacks}
	for _, other := range d.spans {
		if other.going() {
			s.floor.definition = min(s.floor.definition, other.from.definition)
			if other.rollback {
				s.rollbacks = -1
			}
		}
	}
	if rollback {
		d.rollbacks++
		d.rolledBack, d.floor = true, version{min(d.floor.input, 1), 0}
	}
	d.spans = append(d.spans, s)
	return s
}

// succeed notes that the command reported the date as published or unchanged.
func (o *oracle) succeed(s *span) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if d := &o.dates[s.date]; s.rollbacks == d.rollbacks {
		d.raise(s.floor)
		d.rolledBack = false
	}
}

func (d *dateState) raise(to version) {
	d.floor = version{max(d.floor.input, to.input), max(d.floor.definition, to.definition)}
}

// end notes that nothing of the command is running.
func (o *oracle) end(s *span) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s.to = o.latest(s.date)
}

// endAll notes that nothing at all is running.
func (o *oracle) endAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for date := range o.dates {
		for _, s := range o.dates[date].spans {
			if s.going() {
				s.to = o.latest(date)
			}
		}
	}
}

// state is taken before a reading, which is then held to it.
func (o *oracle) state(date int) dateState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.dates[date]
}

func (o *oracle) answer(date int) []row {
	o.mu.Lock()
	defer o.mu.Unlock()
	return outputRows(date, o.latest(date))
}

// judge checks a reading of a whole version.
func (o *oracle) judge(date int, before dateState, r reading) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	d, floor := &o.dates[date], before.floor
	if d.rollbacks != before.rollbacks {
		floor = version{min(floor.input, 1), 0}
	}
	if len(r.rows) == 0 {
		for input := floor.input; input <= d.input; input++ {
			if input == 0 || !r.absent && inputRows(date, input) == nil {
				return nil
			}
		}
		return violationf(notWhole, "%s has no rows (absent: %t), where it must hold input %d or a later one", dateName(date), r.absent, floor.input)
	}
	v := r.rows[0].version()
	if want := outputRows(date, v); !o.exists(date, v) || !slices.Equal(sorted(r.rows), want) {
		return violationf(notWhole, "%s holds no whole version: rows by version are %v, and %v has %d", dateName(date), countVersions(r.rows), v, len(want))
	}
	if v.input < floor.input || v.definition < floor.definition {
		return violationf(wentBack, "%s holds %v, after a run with %v or later had won", dateName(date), v, floor)
	}
	if !d.rolledBack && d.rollbacks == before.rollbacks {
		d.raise(version{input: d.oldestPublisher(v)})
	}
	d.seen = v
	return nil
}

// oldestPublisher returns the input at the start of the oldest run that can have published v.
func (d *dateState) oldestPublisher(v version) int64 {
	oldest := v.input
	for _, s := range d.spans {
		if s.to.input >= v.input {
			oldest = min(oldest, s.from.input)
		}
	}
	return oldest
}

func (o *oracle) exists(date int, v version) bool {
	return 1 <= v.input && v.input <= o.dates[date].input && 1 <= v.definition && v.definition <= o.definition
}

// judgeMix checks a reading of a folder that promises only that each file is whole.
func (o *oracle) judgeMix(date int, files [][]row) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var errs []error
	for _, rows := range files {
		if len(rows) == 0 {
			continue
		}
		v, rows := rows[0].version(), sorted(rows)
		all := outputRows(date, v)
		partition := slices.DeleteFunc(slices.Clone(all), func(r row) bool { return r.Region != rows[0].Region })
		if !o.exists(date, v) || !slices.Equal(rows, all) && !slices.Equal(rows, partition) {
			errs = append(errs, violationf(notWhole, "%s holds a file that is no version's: %v", dateName(date), countVersions(rows)))
		}
	}
	return errors.Join(errs...)
}

func countVersions(rows []row) map[version]int {
	counts := map[version]int{}
	for _, r := range rows {
		counts[r.version()]++
	}
	return counts
}
