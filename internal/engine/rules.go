package engine

import (
	"time"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
)

// State says whether a date's data is right.
type State string

// The states of a date.
const (
	OK                State = "ok"
	Missing           State = "missing"
	Failed            State = "failed"
	InputChanged      State = "input-changed"
	DefinitionChanged State = "definition-changed"
	Damaged           State = "damaged"
	InputGone         State = "input-gone"
	Unmanaged         State = "unmanaged"
	Held              State = "held"
	Frozen            State = "frozen"
	Expired           State = "expired"
	Waiting           State = "waiting"
	UpstreamStale     State = "upstream-stale"

	// missed is a date whose input is past: a snapshot that was not taken, or an upstream date that has expired.
	// It is shown as Missing.
	missed State = "missed"
)

// permission is what a command needs in order to replace a date.
type permission int

const (
	always permission = iota
	withForce
	withAllowShrink
	withTakeOver
	never
)

// rules is the one table of states. Several can hold at once: the first is the one
// that is shown, and a command replaces the date only if all of them permit it.
// A date in none of them is OK. Schedules follow the column of backfills.
var rules = []struct {
	state         State
	run, backfill permission
	// quiet says that keeping the date is what its pipeline asks for, and needs no warning.
	quiet bool
	// next is what to do about a date that was kept.
	next string
}{
	{Unmanaged, always, withTakeOver, false, "move that away, or backfill with --take-over, which keeps it only as a retired version"},
	{Damaged, always, always, false, ""},
	{Expired, withForce, never, true, ""},
	{Held, withForce, withForce, false, "--force replaces it"},
	{Frozen, withForce, withForce, true, ""},
	{missed, withForce, never, false, ""},
	{InputGone, always, withAllowShrink, false, "restore the input, or set freeze_after if old input is meant to go"},
	{Waiting, always, always, false, ""},
	{Failed, always, always, false, ""},
	{DefinitionChanged, always, always, false, ""},
	{InputChanged, always, always, false, ""},
	{UpstreamStale, always, always, false, ""},
	{Missing, always, always, false, ""},
}

// Status is a date's state, and why it is in it.
type Status struct {
	Date   period.Period
	State  State
	Reason string
	// Entry has no Current if the date's data has expired.
	Entry ledger.Entry
	// InputErr is why the input could not be pinned, with which a run would fail.
	InputErr error
	// LateSince is when the date should have been published, if it is late.
	LateSince time.Time
	// Committing says that the date is Failed only for an open commit, whose run seems to be alive.
	Committing bool

	// found holds every state that the date is in, with its reason.
	found map[State]string
	// emptied says that the source is there, but has no rows left for the date, and not because old dates are purged.
	emptied bool
	// overwrites says that a run would put the present rows of a source without dates in the place of earlier ones.
	overwrites bool
	// behind is the stale date of its own sink for whose sake the date is not ok.
	behind *period.Period
	// ended says that the date's period is over.
	ended bool
	// restamp says that an upstream date has been replaced, so that every look reads it until a run records that.
	restamp bool
	// root describes the date furthest upstream that makes this one Waiting or UpstreamStale.
	root string
	// upstreamRepairs says that running what is upstream would help, and leave it waiting for nothing.
	upstreamRepairs bool
	// exposed says that mending other dates may make this one stale.
	exposed bool
}

// add records a state that the date is in, unless there is no reason for it.
func (s *Status) add(state State, reason string) {
	if s.found == nil {
		s.State, s.found = OK, map[State]string{}
	}
	if reason == "" || state == OK {
		return
	}
	s.found[state] = reason
	for _, rule := range rules {
		if s.is(rule.state) {
			s.State, s.Reason = shown(rule.state), s.found[rule.state]
			return
		}
	}
}

func (s Status) is(state State) bool { return s.found[state] != "" }

func shown(state State) State {
	if state == missed {
		return Missing
	}
	return state
}

// Late reports whether the date is not published, and should be by now.
func (s Status) Late() bool { return !s.LateSince.IsZero() }

// HasFailed reports whether the date's last run failed, or was interrupted in its commit.
func (s Status) HasFailed() bool { return s.State == Failed && !s.Committing }

// Stale reports whether the date is published, and a run would give it other rows.
func (s Status) Stale() bool {
	return s.State == InputChanged || s.State == DefinitionChanged || s.State == UpstreamStale || s.State == Waiting && s.Entry.Current != nil
}

// Shrinks reports whether a run would leave the date smaller for want of input.
func (s Status) Shrinks() bool { return s.is(InputGone) }

// Verdict is what a run does with a date in a given state.
type Verdict struct {
	// Outcome is empty if the date runs.
	Outcome wire.Outcome
	Reason  string
	// Guarded says that the date was skipped although it may be wrong, which deserves a warning.
	Guarded bool
}

// Decide applies the rules, --force and --rerun. g is nil for a run of one date that a person asked for.
func Decide(s Status, force bool, g *wire.Guards) Verdict {
	if g != nil {
		switch {
		case g.Rerun == wire.RerunMissing && s.Entry.Current != nil:
			return Verdict{Outcome: wire.Skipped, Reason: "it is not missing"}
		case g.Rerun == wire.RerunFailed && s.State != Failed && (s.Entry.Failure == nil || s.State == OK):
			return Verdict{Outcome: wire.Skipped, Reason: "it has not failed"}
		case g.Rerun == wire.RerunRepairable && s.State != OK && !s.rebuildable():
			return Verdict{Outcome: wire.Skipped, Reason: string(s.State) + ": " + s.Reason}
		}
	}
	if kept, ok := protected(s, force, g); ok {
		return kept
	}
	switch {
	case s.State == Failed:
		return Verdict{Reason: "failed: its last run did not finish"}
	case s.State != OK:
		return Verdict{Reason: string(s.State) + ": " + s.Reason}
	case force || g != nil && g.Rerun == wire.RerunAll:
		return Verdict{Reason: "forced"}
	}
	return Verdict{Outcome: wire.Unchanged}
}

// protected returns the verdict of the first rule that keeps the command from the date.
func protected(s Status, force bool, g *wire.Guards) (Verdict, bool) {
	given := map[permission]bool{
		always: true, withForce: force, withAllowShrink: g != nil && g.AllowShrink, withTakeOver: g != nil && g.TakeOver,
	}
	for _, rule := range rules {
		needed := rule.run
		if g != nil {
			needed = rule.backfill
		}
		if !s.is(rule.state) || given[needed] {
			continue
		}
		v := Verdict{Outcome: wire.Skipped, Reason: string(shown(rule.state)) + ": " + s.found[rule.state], Guarded: !rule.quiet}
		if rule.next != "" {
			v.Reason += "; " + rule.next
		}
		if s.is(Damaged) {
			v.Reason, v.Guarded = v.Reason+"; it is also damaged: "+s.found[Damaged], true
		}
		return v, true
	}
	return Verdict{}, false
}
