package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/schema"
)

// Edition 0 of ledger.Rules misread some files in silence. Each such fault left a mark on the
// schema, so only a schema with one has its first date read again.

// findMisreading says how edition 0 misread the date that a schema came from, if it did,
// and returns the columns that the date has now.
func (j *Job) findMisreading(ctx context.Context, old ledger.Schema) (how string, columns schema.Schema, err error) {
	settings := j.pipeline.Source
	date, dateErr := j.Date(old.Users[0], time.Time{})
	if dateErr != nil || settings.Path == "" {
		return "", nil, nil //nolint:nilerr // a date of another calendar tells nothing
	}
	entry, err := j.sink.Entry(ctx, date)
	v := entry.Live()
	if err != nil || v == nil || v.Rules > 0 || v.Schema != schemaDigest(old.Columns) {
		return "", nil, err
	}
	parts := v.Inputs[mainInput].Parts
	dated, _ := old.Columns.Column(settings.DateColumn)
	var (
		comments = settings.Header != nil && !*settings.Header && v.Counts.Rejected > 0
		dashes   = !slices.ContainsFunc(old.Columns, func(c schema.Column) bool { return c.Type != schema.Text })
		folders  = slices.ContainsFunc(parts, func(p ledger.Part) bool { return strings.Contains(p.Name, "=") })
		int96    = dated.Type == schema.Timestamp && j.calendar.Zone.String() != "UTC"
	)
	if !comments && !dashes && !folders && !int96 {
		return "", nil, nil
	}
	pin, err := j.sources[mainInput].Pin(ctx, date, nil)
	if err != nil || slices.ContainsFunc(parts, func(p ledger.Part) bool { return !slices.Contains(pin.Listed, p) }) ||
		!int96 && pin.Digest != v.Inputs[mainInput].Digest {
		return "", nil, unlessOwnFault(err) // another input tells nothing of the one that was read
	}
	if int96 {
		columns, err = j.sampleOf(ctx, date, nil)
		if now, _ := columns.Column(dated.Name); err != nil || now.Type == schema.TimestampTZ && pin.Files <= len(parts) {
			return "took the instants of the date_column for local times", columns, err
		}
		if !folders {
			return "", nil, nil
		}
	}
	columns, report, err := j.InferSchema(ctx, date, nil)
	switch {
	case dashes && fault.KindOf(err) == fault.Data && !comments:
		return "published a line that is no row", old.Columns, nil
	case columns == nil:
		return "", nil, unlessOwnFault(err)
	case (comments || dashes) && report.Rejected != v.Counts.Rejected && len(columns) > len(old.Columns), dashes && report.Rejected > v.Counts.Rejected:
		return "published a line that is no row", columns, nil
	}
	for _, c := range ledger.Retyped(old.Columns, columns) {
		if c.Type == schema.Text && !c.Untyped && slices.ContainsFunc(parts, func(p ledger.Part) bool { return strings.Contains("/"+p.Name, "/"+c.Name+"=") }) {
			return "took the text of partition folders for another type", columns, nil
		}
	}
	return "", nil, nil
}
