package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/workflows"
)

func (a *app) rollbackCommand() *cobra.Command {
	var in workflows.RollbackInput
	var session sessionFlags
	cmd := &cobra.Command{
		Use:   "rollback PIPELINE.yaml (--date DATE | --backfill ID)",
		Short: "Restore a date's previous version, or undo a backfill",
		Long: `Restores the previous version of a date, or of every date that one backfill
changed. Dates that have moved on since are skipped, and repeating the command
goes no further back.

A restored date is held: runs and backfills leave it alone without --force.
A backfill prints its ID when it starts. Each firing of a schedule has one too,
and history shows both.`,
		Example:           "  idem rollback parking.yaml --date 2021-05-19\n  idem rollback parking.yaml --backfill 3f9c0a7e12",
		Args:              exactArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: func(cmd *cobra.Command, args []string) error {
			given := cmd.Flags().Changed
			if in.Date == "" && in.Backfill == "" || given("backfill") && in.Backfill == "" {
				return usagef("say what to roll back: give --date, or --backfill with a backfill's ID")
			}
			job, err := a.loadJob(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			defer job.Close()
			if given("date") {
				date, err := job.Date(in.Date, time.Now())
				if err != nil {
					return err
				}
				in.Date = date.String()
			}
			return a.rollback(cmd, job, in, &session)
		},
	}
	dateFlag(cmd, &in.Date)
	cmd.Flags().StringVar(&in.Backfill, "backfill", "", "undo what the backfill with this `ID` published")
	session.register(cmd)
	return cmd
}

func (a *app) rollback(cmd *cobra.Command, job *engine.Job, in workflows.RollbackInput, f *sessionFlags) error {
	ctx := cmd.Context()
	s, err := a.openSession(ctx, job.Pipeline(), f)
	if err != nil {
		return err
	}
	var results starter.Results
	if in.Date == "" {
		watch, stopWatching := a.watchDates("restored")
		results, err = s.pipeline.Rollback(ctx, in, watch)
		stopWatching()
	} else {
		results, err = s.pipeline.Rollback(ctx, in, nil)
	}
	if in.Date == "" || err != nil || a.json || len(results.Dates) != 1 {
		err = s.adviseRepeat(cmd, err)
		return s.finish(ctx, a.finishDates(ctx, job, results, "restored", err))
	}
	date := results.Dates[0]
	for _, warning := range date.Warnings {
		a.warnf("%s", warning)
	}
	a.printf("%s %s: %s", date.Pipeline, date.Date, outcomeText(date, "restored"))
	if date.Outcome == workflows.Published {
		a.notef("The date is held: runs and backfills leave it alone without --force.")
	}
	return s.finish(ctx, nil)
}
