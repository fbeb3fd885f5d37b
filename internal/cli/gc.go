package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/engine"
)

func (a *app) gcCommand() *cobra.Command {
	var idle time.Duration
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "gc PATH...",
		Short: "Remove expired dates, old versions, and what dead runs left",
		Long: `Removes retired versions beyond sink.keep, and the staging of dead runs. Each
run does this for its own date; gc does it for all. It also removes the dates
beyond sink.retain, as each firing of a schedule does.

It is safe beside live runs. A run counts as dead if a later one has shut it out,
if it was killed on this machine, or if it has been silent for --idle. One that
is alive after all starts again by itself.

It ends the commit of a dead run, and publishes nothing that readers cannot
already see. It goes on past what it cannot remove, and then exits with 1.`,
		Example:           "  idem gc parking.yaml --dry-run\n  idem gc parking.yaml --idle 0s",
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: a.withWorkspace(func(cmd *cobra.Command, w *workspace) error {
			if idle < 0 {
				return usagef("--idle is negative: give a time such as 10m, or 0s")
			}
			return a.gc(cmd.Context(), w, idle, dryRun)
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "tell what would be removed, and change nothing")
	cmd.Flags().DurationVar(&idle, "idle", 10*time.Minute, "take a run for dead after this `TIME` without a sign of life")
	return cmd
}

type gcResult struct {
	Pipeline string `json:"pipeline"`
	DryRun   bool   `json:"dry_run"`
	engine.Collected
	Error string `json:"error,omitempty"`
}

func (a *app) gc(ctx context.Context, w *workspace, idle time.Duration, dryRun bool) error {
	var results []gcResult
	var errs []error
	for _, name := range w.named {
		collected, err := w.jobs[name].GC(ctx, idle, dryRun)
		if ctx.Err() != nil || err != nil && collected.Dates == 0 && !w.several {
			return cmp.Or(ctx.Err(), err)
		}
		result := gcResult{Pipeline: name, DryRun: dryRun, Collected: collected}
		if err != nil {
			result.Error, errs = err.Error(), append(errs, fmt.Errorf("%s: %w", name, err))
		}
		if results = append(results, result); !a.json {
			a.printCollected(name, collected, dryRun)
		}
	}
	if a.json {
		printEach(a, w, results)
	}
	return errors.Join(errs...)
}

func (a *app) printCollected(pipeline string, c engine.Collected, dryRun bool) {
	verb, was := "freed", "was"
	if dryRun {
		verb, was = "would free", "would be"
	}
	for _, date := range c.Expired {
		a.printf("%s %s: expired, and %s removed", pipeline, date, was)
	}
	for _, date := range c.Spared {
		a.printf("%s %s: expired, but stays: it holds data that the ledger does not know", pipeline, date)
	}
	for _, date := range c.Abandoned {
		a.printf("%s %s: an unfinished commit %s abandoned, and the old rows stay", pipeline, date, was)
	}
	for _, date := range c.Recorded {
		a.printf("%s %s: a commit that readers already see %s recorded in the ledger", pipeline, date, was)
	}
	for _, date := range c.Pending {
		a.printf("%s %s: a commit is pending; if its run is dead, --idle 0s ends it", pipeline, date)
	}
	a.printf("%s: %s %s in %s", pipeline, verb, size(c.Freed.Bytes), count(c.Freed.Count, "stored version"))
	if c.Strays.Count > 0 {
		a.printf("%s: %s %s in %s of unfinished commits", pipeline, verb, size(c.Strays.Bytes), count(c.Strays.Count, "file"))
	}
	if c.Live.Count > 0 {
		a.printf("Kept %s that runs may still be staging; --idle 0s removes that too.", size(c.Live.Bytes))
	}
	if c.Orphaned.Count > 0 {
		a.printf("Kept %s in %s from a lost ledger. These may be the only copies: remove them by hand if they are not needed.",
			size(c.Orphaned.Bytes), count(c.Orphaned.Count, "version"))
	}
}

func size(bytes int64) string {
	value, unit := float64(bytes), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	if unit == "B" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}
