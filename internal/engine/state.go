package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source"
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
)

// Status is a date's state, and why it is in it.
type Status struct {
	Date   period.Period
	State  State
	Reason string
	Entry  ledger.Entry
	// InputErr is why the input could not be pinned, with which a run would fail.
	InputErr error

	// gone says why the date would shrink, whatever its state is.
	gone string
}

// Shrinks reports whether a run would leave the date smaller for want of input.
func (s Status) Shrinks() bool { return s.gone != "" }

// evidence is what a date's state is told from.
type evidence struct {
	date   period.Period
	entry  ledger.Entry
	bound  schema.Schema
	pins   pins
	pinErr error
	depth  sink.Depth
}

// assess compares a date's published version with the data, the input and the definition.
func (j *Job) assess(ctx context.Context, e evidence) (Status, error) {
	s := Status{Date: e.date, Entry: e.entry, InputErr: e.pinErr}
	current := e.entry.Current
	found, err := j.sink.Inspect(ctx, e.date, current, e.depth)
	if err != nil {
		return s, err
	}
	if current == nil {
		s.State, s.Reason = unpublished(e, found)
		return s, nil
	}
	s.gone = j.whyGone(ctx, e)
	switch {
	case len(found.Damage) > 0:
		s.State, s.Reason = Damaged, strings.Join(found.Damage, "; ")
	case e.entry.Held:
		s.State, s.Reason = Held, "it was rolled back"
	case s.gone != "":
		s.State, s.Reason = InputGone, s.gone
	default:
		s.State, s.Reason = j.staleness(e)
		if s.State != OK && e.entry.Failure != nil && !e.entry.Failure.NotArrived {
			s.State, s.Reason = Failed, e.entry.Failure.Cause
		}
	}
	return s, nil
}

func unpublished(e evidence, found sink.Inspection) (State, string) {
	switch {
	case found.Occupied && e.entry.Lost != "":
		return Unmanaged, e.entry.Lost
	case found.Occupied:
		return Unmanaged, "it holds data that the ledger does not know"
	case e.entry.Failure != nil && !e.entry.Failure.NotArrived:
		return Failed, e.entry.Failure.Cause
	case fault.KindOf(e.pinErr) == fault.NotArrived:
		return Missing, e.pinErr.Error()
	}
	return Missing, "it has not been published"
}

func (j *Job) staleness(e evidence) (State, string) {
	current := e.entry.Current
	var parts []string
	for _, part := range sortedUnion(current.Definition, j.parts) {
		if current.Definition[part] != j.parts[part] {
			parts = append(parts, part)
		}
	}
	switch {
	case len(parts) > 0:
		return DefinitionChanged, "the definition changed in " + strings.Join(parts, ", ")
	case e.pinErr != nil:
		return InputChanged, e.pinErr.Error()
	case e.bound != nil && current.Schema != "" && current.Schema != schemaDigest(e.bound):
		return DefinitionChanged, "the pipeline's schema changed"
	}
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(e.pins)) {
		if was, is := current.Inputs[name], e.pins[name].Input; was.Digest != is.Digest {
			changes = append(changes, name+" changed"+describeChange(was, is))
		} else if name == mainInput && is.HasNewMisplaced(was) {
			changes = append(changes, "its path has gained rows that no date takes")
		}
	}
	if len(changes) > 0 {
		return InputChanged, strings.Join(changes, "; ")
	}
	return OK, ""
}

// schemaDigest leaves out the columns that came later, which make no date stale.
func schemaDigest(columns schema.Schema) string {
	h := digest.New()
	for _, c := range columns {
		if !c.Optional {
			h.Add(c.Name, string(c.Type))
		}
	}
	return h.String()[:16]
}

func describeChange(was, is ledger.Input) string {
	const shown = 3
	before, after := partDigests(was), partDigests(is)
	listed := was.Files <= ledger.MaxParts && is.Files <= ledger.MaxParts
	var details []string
	for _, name := range sortedUnion(before, after) {
		switch {
		case before[name] == after[name]:
		case before[name] != "" && after[name] != "":
			details = append(details, fmt.Sprintf("%q differs", name))
		case listed && before[name] == "":
			details = append(details, fmt.Sprintf("%q is new", name))
		case listed:
			details = append(details, fmt.Sprintf("%q is gone", name))
		}
	}
	if more := len(details) - shown; more > 0 {
		details = append(details[:shown], fmt.Sprintf("%d more", more))
	}
	if !listed && was.Files != is.Files {
		details = append(details, fmt.Sprintf("%d files, not %d", is.Files, was.Files))
	}
	if was.Rows >= 0 && is.Rows >= 0 && was.Rows != is.Rows {
		details = append(details, fmt.Sprintf("%d rows, not %d", is.Rows, was.Rows))
	}
	if len(details) == 0 {
		return ""
	}
	return " (" + strings.Join(details, ", ") + ")"
}

func partDigests(in ledger.Input) map[string]string {
	digests := map[string]string{}
	for _, part := range in.Parts {
		digests[part.Name] = part.Digest
	}
	return digests
}

func sortedUnion(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// whyGone says why a published date would shrink for want of input, if it would:
// the input is absent, has no rows left, or has lost files. Fewer rows in the
// same files, or in a table, are taken for a correction.
func (j *Job) whyGone(ctx context.Context, e evidence) string {
	if errors.Is(e.pinErr, source.ErrAbsent) {
		return e.pinErr.Error()
	}
	current := e.entry.Current
	was, is := current.Inputs[mainInput], e.pins[mainInput]
	if e.pinErr != nil || was.Digest == is.Digest || is.Whole || current.Output.Rows == 0 || current.Counts.Passed() == 0 {
		return ""
	}
	smaller := is.Bytes < was.Bytes
	if is.Rows >= 0 {
		smaller = is.Rows < was.Rows
	}
	switch {
	case is.Rows == 0, is.Rows < 0 && smaller && j.hasNoRows(ctx, e, is):
		return fmt.Sprintf("the source had %d rows for this date, and has none now", current.Counts.Passed())
	case is.Files < was.Files && smaller:
		return "the source has lost files" + describeChange(was, is.Input)
	}
	return ""
}

// hasNoRows finds a file that was cut down to its header.
func (j *Job) hasNoRows(ctx context.Context, e evidence, pin source.Pin) bool {
	const largestHeader = 1 << 20
	if pin.Bytes > largestHeader {
		return false
	}
	rows, err := j.sources[mainInput].Open(ctx, e.date, source.Request{Token: pin.Token, Bound: e.bound})
	if err != nil {
		return false
	}
	defer rows.Close()
	for b, err := range batch.All(rows) {
		if err != nil || b.NumRows() > 0 {
			return false
		}
	}
	return true
}
