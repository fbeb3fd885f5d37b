//go:build linux

package torture

import (
	"encoding/json"
	"slices"
)

// settle checks the state at rest. It first checks what the faults have left,
// and only then runs anything, and forces nothing.
func (a *arena) settle() {
	a.notef("the bout is over")
	for date := range dateCount {
		a.look(date)
	}
	states, held := a.audit()
	if a.ctx.Err() != nil {
		return
	}

	// Dates whose last run failed or was killed are stale. A plain backfill must mend just those.
	c := a.backfill(private, 0, dateCount-1, "stale")
	if <-c.judged; c.status() != 0 || len(c.results) != dateCount {
		a.fail(wrongResult, "a backfill without faults fails: %s", &c.stderr)
		return
	}
	replaced := noDate
	for _, r := range c.results {
		date := dateIn(r.Date)
		now, want := a.look(date), a.oracle.answer(date)
		switch state := states[date]; {
		case r.Outcome == "skipped" && a.oracle.state(date).rolledBack && (state == "held" || state == "damaged"):
		case (state == "ok") != (r.Outcome == "unchanged"), r.Outcome != "unchanged" && r.Outcome != "published":
			a.fail(wrongResult, "%s was %s, and a backfill reports it %s", r.Date, state, r.Outcome)
		case now.mix != "" || now.void != "" || !slices.Equal(sorted(now.rows), want) || r.RowsWritten != len(want):
			a.fail(wrongLedger, "%s is %s with %d rows, and holds %v %s", r.Date, r.Outcome, r.RowsWritten, countVersions(now.rows), now.mix)
		case date >= firstRolledBack && len(held[date]) > 0 && !slices.Equal(held[date], want):
			replaced = date
		}
	}
	if replaced != noDate {
		c = a.rollback(private, replaced)
		if <-c.judged; c.status() != 0 || !slices.Equal(sorted(a.look(replaced).rows), held[replaced]) {
			a.fail(wrongResult, "a rollback of %s does not restore %v: %s", dateName(replaced), countVersions(held[replaced]), &c.stderr)
		}
	}
	a.audit()
}

// audit runs gc and verify, and returns each date's state and rows.
func (a *arena) audit() (states [dateCount]string, held [dateCount][]row) {
	gc := a.start("gc", pipelineFile, "--idle", "0s")
	if <-gc.ended; gc.status() != 0 {
		a.fail(wrongResult, "gc fails: %s", &gc.stderr)
	}
	a.check(a.checkStorage())

	verify := a.start("verify", pipelineFile, "--from", dateName(0), "--to", dateName(dateCount-1))
	<-verify.ended
	var report result
	if err := json.Unmarshal([]byte(verify.stdout.String()), &report); err != nil || len(report.Dates) != dateCount {
		a.fail(wrongResult, "verify fails: %s%s", &verify.stdout, &verify.stderr)
		return states, held
	}
	excused := false
	for date, r := range report.Dates {
		if b, ok := a.target.(*bucket); ok && r.State != "damaged" {
			b.acquit(date)
		}
		now := a.look(date)
		if states[date] = r.State; now.mix == "" {
			held[date] = sorted(now.rows)
		}
		switch {
		case r.State == "damaged" && now.mix == lateWrite:
			a.tally.add("dates at rest", "damaged by a late request", 1)
			excused, held[date] = true, nil
			continue
		case r.State == "damaged", r.State == "unmanaged", r.State == "held" && !a.oracle.state(date).rolledBack, now.mix != "", now.void != "":
			a.fail(wrongLedger, "%s is %s at rest %s: %s", r.Date, r.State, now.mix, &verify.stdout)
		case r.State == "ok" && !slices.Equal(held[date], a.oracle.answer(date)):
			a.fail(wrongLedger, "%s is said to be ok, and holds %v", r.Date, countVersions(now.rows))
		}
		a.tally.add("dates at rest", r.State, 1)
	}
	if verify.status() != 0 && !excused {
		a.fail(wrongLedger, "verify fails: %s", &verify.stdout)
	}
	return states, held
}

// wroteLate reports whether the date has ever had the one write that its sink cannot fence.
func (a *arena) wroteLate(date int) bool {
	b, ok := a.target.(*bucket)
	return ok && b.everLate(date)
}

// storedEntry is a ledger entry, as far as the test needs its documented format.
type storedEntry struct {
	Current *storedVersion
	Retired []storedVersion
	Intent  *struct{ Next, Retire storedVersion }
}

type storedVersion struct {
	Home               string
	Unmanaged, Damaged bool
}

func (v storedVersion) unknown() bool { return v.Unmanaged || v.Damaged }

// soundEntry returns the date's entry, and requires that the ledger has never lost track of a commit.
func (a *arena) soundEntry(date int) (e storedEntry, err error) {
	data, err := a.target.entry(date)
	if data != nil {
		err = json.Unmarshal(data, &e)
	}
	if err != nil {
		return e, violationf(wrongLedger, "the entry of %s: %v", dateName(date), err)
	}
	// Nobody else writes here.
	if slices.ContainsFunc(e.Retired, storedVersion.unknown) && !a.wroteLate(date) {
		return e, violationf(wrongLedger, "%s has retired a version that the ledger did not know: %s", dateName(date), data)
	}
	return e, nil
}

// checkStorage requires that nothing is stored but the versions that the ledger names.
func (a *arena) checkStorage() error {
	handles := map[string]bool{}
	for date := range dateCount {
		e, err := a.soundEntry(date)
		if err != nil {
			return err
		}
		if e.Current != nil {
			handles[e.Current.Home] = true
		}
		sound := 0
		for _, v := range e.Retired {
			if handles[v.Home] = true; !v.unknown() {
				sound++
			}
		}
		if e.Intent != nil || sound > keep {
			return violationf(leftBehind, "%s has an open intent, or too many versions: %+v, %+v", dateName(date), e.Intent, e.Retired)
		}
	}
	left, err := a.target.leftovers(handles)
	if len(left) > 0 {
		return violationf(leftBehind, "%q", left)
	}
	return err
}
