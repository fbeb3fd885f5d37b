package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/calendar"
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/sink"
)

func (a *app) verifyCommand() *cobra.Command {
	var dates rangeFlags
	var recompute bool
	cmd := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Read the published data and find damage",
		Long: `Reads what is published and compares it with the ledger. It finds missing,
extra, cut and altered files, and changed rows in a table, and then exits 1.
A plain run or backfill repairs what it finds, unless the date is held or frozen.

With --recompute it also builds each up-to-date date again, aside, and requires
the same result.`,
		Example:           "  idem verify parking.yaml\n  idem verify parking.yaml --date 2021-05-19 --recompute",
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: a.withWorkspace(func(cmd *cobra.Command, w *workspace) error {
			assessment, statuses := w.Assess(cmd.Context()), make([][]engine.Status, len(w.named))
			for i, name := range w.named {
				var err error
				if statuses[i], err = dates.statusesOf(cmd.Context(), w, assessment, name, sink.Reread); err != nil {
					return err
				}
			}
			reports, failed := a.statusReports(w, statuses), false
			for i, name := range w.named {
				faults, err := a.verify(cmd.Context(), w.jobs[name], statuses[i], reports[i], recompute)
				if err != nil {
					return err
				}
				failed = failed || faults > 0
			}
			if a.json {
				printEach(a, w, reports)
			}
			if failed {
				return reported{errors.New("verification failed")}
			}
			return nil
		}),
	}
	dates.register(cmd)
	cmd.Flags().BoolVar(&recompute, "recompute", false, "build each date again, aside, and compare")
	return cmd
}

// verify completes one pipeline's report, and returns how many of its dates fail.
func (a *app) verify(ctx context.Context, job *engine.Job, statuses []engine.Status, report calendar.Report, recompute bool) (int, error) {
	var faults []calendar.Date
	read := 0
	for i, s := range statuses {
		if s.Entry.Current != nil {
			read++
		}
		date := &report.Dates[i]
		if recompute && s.State == engine.OK && s.InputErr == nil {
			if err := recomputeDate(ctx, job, s, date); err != nil {
				return 0, err
			}
		}
		if s.State == engine.Damaged || s.Entry.Intent != nil || date.Recomputed == different {
			faults = append(faults, *date)
		}
	}
	if !a.json {
		a.printVerified(report, faults, read)
	}
	return len(faults), nil
}

// The results of building a date again.
const (
	identical = "identical"
	different = "different"
)

func recomputeDate(ctx context.Context, job *engine.Job, s engine.Status, date *calendar.Date) error {
	preview, err := job.Preview(ctx, s)
	switch {
	case err != nil:
		return fmt.Errorf("recomputing %s: %w", s.Date, err)
	case preview.Identical:
		date.Recomputed = identical
	case preview.RowsAdded+preview.RowsRemoved == 0 && len(preview.SchemaChanges) == 0:
		date.Recomputed, date.Reason = "same-rows", "built again, it has the same rows in other bytes, as another build of idem may write them"
	default:
		date.Recomputed = different
		date.Reason = "built again from the same input and definition, it differs: " + diffText(preview.Report) +
			"; look for a step that is not repeatable"
	}
	return nil
}

func (a *app) printVerified(report calendar.Report, faults []calendar.Date, read int) {
	if len(report.Dates) == 0 {
		a.printStatus(report, false)
		return
	}
	var recomputed int
	for _, d := range report.Dates {
		if d.Recomputed != "" {
			recomputed++
		}
	}
	for _, d := range faults {
		state := d.State
		if d.Recomputed == different {
			state = "not repeatable"
		}
		a.printf("%s: %s: %s", d.Name, state, d.Reason)
	}
	switch {
	case len(faults) > 0:
		a.printf("%s failed verification.", count(len(faults), "date"))
	case recomputed > 0:
		a.printf("No damage in %s; %s built again with the same rows.", count(read, "published date"), grouped(recomputed))
	default:
		a.printf("No damage in %s.", count(read, "published date"))
	}
	a.printSummary(report)
}
