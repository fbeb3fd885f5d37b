package typing

import (
	"errors"
	"fmt"
	"strings"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/text"
)

// quarantine hands over a chunk's bad rows for as long as the limit can still allow them.
func (r *reader) quarantine(bad []badRow) error {
	const anyInput = 1 << 50 // rows; the total is not known yet, so a percentage must not stop the read early
	if len(bad) == 0 {
		return nil
	}
	limit := r.Source.BadRows.Max.Rows(anyInput)
	for i := range bad {
		row := &bad[i]
		if r.firstBad == nil {
			r.firstBad = row
		}
		r.inferredMismatch = r.inferredMismatch || row.column != nil && !row.column.declared
		r.report.Rejected++
		if r.report.Rejected > limit {
			return r.tooManyBadRows(r.firstBad, false)
		}
		if r.req.Reject != nil {
			if err := r.req.Reject(row.Reject); err != nil {
				return err
			}
		}
	}
	return nil
}

// tooManyBadRows returns the run's failure, or a restart if the whole input shows that the rows were misjudged.
func (r *reader) tooManyBadRows(first *badRow, atEnd bool) error {
	var advice string
	refused := misfits{"": {first.word}}
	if r.inferredMismatch || !r.plan.final.Load() && r.formatMayChange() {
		whole, mismatched, err := r.surveyAgain(r.plan)
		if err == nil && !r.plan.final.Load() {
			err = r.confirm(whole)
		}
		if err != nil {
			return err
		}
		advice, refused = whole.wideningAdvice(mismatched), mismatched
	}
	var message strings.Builder
	if limit := r.Source.BadRows.Max; limit != "" {
		count := fmt.Sprintf("at least %d", r.report.Rejected)
		if atEnd {
			count = fmt.Sprintf("%d of %d", r.report.Rejected, r.report.Read)
		}
		fmt.Fprintf(&message, "%s rows are bad, and bad_rows allows %s. The first is ", count, limit)
	}
	fmt.Fprintf(&message, "%s, line %d: %s%s", first.File, first.Line, first.Reason, r.nullAdvice(refused))
	switch {
	case advice != "":
		// A sample below the lines to copy would pass for one of them.
		return &fault.Error{Kind: fault.Data, Err: errors.New(message.String() + "." + advice)}
	case r.Source.BadRows.Max != "":
		message.WriteString(". Mend the input, or raise the limit")
	case first.column != nil:
		message.WriteString(". Mend the value, change the type under columns, or set bad_rows: {max: N} to quarantine such rows")
	case !strings.Contains(first.Reason, "bad_rows"):
		message.WriteString(". Mend the row, or set bad_rows: {max: N} to quarantine such rows")
	}
	return &fault.Error{Kind: fault.Data, Err: errors.New(message.String()), Sample: text.Shorten(first.Text, 1000)}
}

// formatMayChange reports whether some column has values that disagree about its
// format, so that the rest of the input could change which format most values have.
func (r *reader) formatMayChange() bool {
	for _, e := range r.stats.entries {
		given, _ := r.given(e.key)
		if isNumber(given.Type) && e.numbers[pointMark].marked != nil && e.numbers[commaMark].marked != nil ||
			isDateOrTimestamp(given.Type) && e.dates.misses[dayFirst] > 0 && e.dates.misses[monthFirst] > 0 {
			return true
		}
	}
	return false
}
