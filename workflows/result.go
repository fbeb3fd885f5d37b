package workflows

import (
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/text"
	"github.com/idemdata/idem/internal/wire"
)

// Outcome is how a date's run ended.
type Outcome string

// The outcomes of a run.
const (
	// Published means that the date now holds this run's output.
	Published Outcome = "published"
	// Unchanged means that it already did.
	Unchanged Outcome = "unchanged"
	// Superseded means that a later run took the date over.
	Superseded Outcome = "superseded"
	// Skipped means that the date was left alone, for the Reason given.
	Skipped Outcome = "skipped"
	// Failed means that the run ended with an error, and the date keeps its old rows.
	Failed Outcome = "failed"
	// Pending means that it ended with an error in its commit, and could not find
	// out which rows the date holds. A Report counts it among the failed.
	Pending Outcome = "pending"
)

// ErrorKind sorts failures by what would mend them. It is also the type of a
// workflow's failure in Temporal. Later versions may add kinds.
type ErrorKind string

// The kinds of failure.
const (
	// KindSettings is a wrong input or pipeline.
	KindSettings ErrorKind = "Settings"
	// KindData is input that cannot be read, or a failed check.
	KindData ErrorKind = "Data"
	// KindStorage needs a person: a full disk, denied access.
	KindStorage ErrorKind = "Storage"
	// KindNotArrived is input that is not there yet.
	KindNotArrived ErrorKind = "NotArrived"
	// KindMoved is input that kept changing during the run, or staging that kept going.
	KindMoved ErrorKind = "Moved"
	// KindTimeout is a run that passed its pipeline's timeout.
	KindTimeout ErrorKind = "Timeout"
	// KindOtherDefinition means that no worker held the run's definition.
	KindOtherDefinition ErrorKind = "OtherDefinition"
	// KindPassing is anything else. It outlasted the retries, but may succeed later.
	KindPassing ErrorKind = "Passing"
	// KindPending goes with the outcome Pending.
	KindPending ErrorKind = "Pending"
	// KindDatesFailed ends a backfill or rollback in which some dates failed.
	KindDatesFailed ErrorKind = "DatesFailed"
)

// Result is how one date ended. A RunDate that fails carries its Result as the error's details.
type Result struct {
	Pipeline string  `json:"pipeline"`
	Date     string  `json:"date"`
	Outcome  Outcome `json:"outcome"`
	// RowsRead includes RowsRejected, which went to quarantine, and RowsOutside, which belong to other dates.
	RowsRead     int64 `json:"rows_read"`
	RowsRejected int64 `json:"rows_rejected"`
	RowsOutside  int64 `json:"rows_outside"`
	RowsWritten  int64 `json:"rows_written"`
	Files        int   `json:"files,omitempty"`
	Partitions   int   `json:"partitions,omitempty"`
	// SameRows says that the date was published with just what it held before, so that its readers need no run.
	SameRows bool `json:"same_rows,omitempty"`
	// Place is where the date is published.
	Place string `json:"place,omitempty"`
	// Reason says why the date was skipped, or why it had to run.
	Reason string `json:"reason,omitempty"`
	// Guesses holds the settings that were detected rather than declared.
	Guesses  map[string]string `json:"guesses,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
	// Error says why the date failed, and ErrorKind sorts the cause.
	Error     string    `json:"error,omitempty"`
	ErrorKind ErrorKind `json:"error_kind,omitempty"`
	// Pipelines is as in Report, for a run with upstream or downstream.
	Pipelines []Report `json:"pipelines,omitempty"`
}

// Report sums up a backfill or rollback, in a size that does not grow with its
// range. If the workflow fails or is cancelled, the Report is the error's details.
type Report struct {
	Pipeline string `json:"pipeline"`
	// Backfill is the ID that the ledger records and that a rollback takes.
	Backfill string `json:"backfill,omitempty"`
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	// Total counts the dates. In a rollback, or a lookback on stale dates, it grows as they are found.
	Total int `json:"total"`
	// Done counts the dates that have ended, which the next five fields split by outcome.
	Done        int   `json:"done"`
	Published   int   `json:"published"`
	Unchanged   int   `json:"unchanged"`
	Superseded  int   `json:"superseded"`
	Skipped     int   `json:"skipped"`
	Failed      int   `json:"failed"`
	RowsWritten int64 `json:"rows_written"`
	// Running lists the dates under way, and those that wait for another run of the same date.
	Running  []string `json:"running,omitempty"`
	Parallel int      `json:"parallel"`
	Paused   bool     `json:"paused"`
	// Failures groups the failed dates by cause, and Warnings the warnings of all dates.
	Failures []Group `json:"failures,omitempty"`
	Warnings []Group `json:"warnings,omitempty"`
	// Pipelines splits the report of a project, upstream first. The fields above then name a date as PIPELINE/DATE.
	Pipelines []Report `json:"pipelines,omitempty"`
	// Result is that of BackfillInput.Date.
	Result *Result `json:"result,omitempty"`
}

// Group is a set of dates whose messages differ in their numbers at most.
// After twenty groups, one more with no Kind takes all the rest.
type Group struct {
	// Kind is the failures' Result.ErrorKind.
	Kind ErrorKind `json:"kind,omitempty"`
	// Message is that of the first date.
	Message string `json:"message"`
	Count   int    `json:"count"`
	// Dates lists the first twenty dates.
	Dates []string `json:"dates"`
}

// ScheduledResult is the result of Scheduled, or the details of its error.
type ScheduledResult struct {
	// Nominal is the time for which the run was scheduled.
	Nominal time.Time `json:"nominal"`
	// Backfill is the firing's ID, which the ledger records for all its dates and a rollback takes.
	Backfill string `json:"backfill,omitempty"`
	// Result is that of the period that had just ended.
	Result
	// CatchUp covers the earlier periods that have had no firing of their own.
	CatchUp  *Report `json:"catch_up,omitempty"`
	Lookback *Report `json:"lookback,omitempty"`
	// Owed covers the earlier dates whose own firing failed or was missed. One that fails again is only a warning.
	Owed *Report `json:"owed,omitempty"`
	// Followers covers the pipelines that follow this one.
	Followers *Report `json:"followers,omitempty"`
	// Expired counts the dates that were removed for sink.retain.
	Expired int `json:"expired,omitempty"`
}

const (
	maxGroups       = 20
	maxGroupDates   = 20
	maxGroupMessage = 2000
	otherCauses     = "other causes"
)

func resultOf(pipeline, date string, r wire.Report) Result {
	return Result{
		Pipeline: pipeline, Date: date, Outcome: Outcome(r.Outcome),
		RowsRead: r.Counts.Read, RowsRejected: r.Counts.Rejected, RowsOutside: r.Counts.Outside, RowsWritten: r.RowsWritten,
		Files: r.Files, Partitions: r.Partitions, SameRows: r.SameRows, Place: r.Place,
		Reason: r.Reason, Guesses: r.Guesses, Warnings: r.Warnings,
	}
}

func failedResult(pipeline, date string, err error) Result {
	kind, message := explain(err)
	result := Result{Pipeline: pipeline, Date: date, Outcome: Failed, Error: message, ErrorKind: ErrorKind(kind)}
	if result.ErrorKind == KindPending {
		result.Outcome = Pending
	}
	return result
}

// Add counts a date that has ended.
func (r *Report) Add(date Result) {
	r.Done++
	switch date.Outcome {
	case Published:
		r.Published++
		r.RowsWritten += date.RowsWritten
	case Unchanged:
		r.Unchanged++
	case Superseded:
		r.Superseded++
	case Skipped:
		r.Skipped++
	case Failed, Pending:
		r.Failed++
		r.Failures = group(r.Failures, date.ErrorKind, date.Error, date.Date)
	}
	for _, warning := range date.Warnings {
		r.Warnings = group(r.Warnings, "", warning, date.Date)
	}
}

func group(groups []Group, kind ErrorKind, message, date string) []Group {
	message = text.Shorten(message, maxGroupMessage)
	i := slices.IndexFunc(groups, func(g Group) bool { return g.Kind == kind && alike(g.Message, message) })
	if i < 0 {
		if i = min(len(groups), maxGroups); i == maxGroups {
			kind, message = "", otherCauses
		}
		if i == len(groups) {
			groups = append(groups, Group{Kind: kind, Message: message})
		}
	}
	g := &groups[i]
	g.Count++
	if len(g.Dates) < maxGroupDates {
		g.Dates = append(g.Dates, date)
	}
	return groups
}

// alike compares two messages without their dates, line numbers and counts.
func alike(a, b string) bool {
	const digits = "0123456789"
	for {
		a, b = strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		if a == "" || b == "" || a[0] != b[0] {
			return a == b
		}
		a, b = a[1:], b[1:]
	}
}
