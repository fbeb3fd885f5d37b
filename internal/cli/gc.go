package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/engine"
)

func (a *app) gcCommand() *cobra.Command {
	var idle time.Duration
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "gc PIPELINE.yaml",
		Short: "Remove versions beyond keep, and what dead runs left",
		Long: `Removes retired versions beyond sink.keep, and the staging of dead runs. Each
run does this for its own date; gc does it for all.

It is safe beside live runs. A run counts as dead if a later one has shut it out,
if it was killed on this machine, or if it has been silent for --idle. One that
is alive after all starts again by itself.`,
		Example:           "  idem gc parking.yaml --dry-run\n  idem gc parking.yaml --idle 0s",
		Args:              exactArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: a.withJob(func(ctx context.Context, job *engine.Job, _ string) error {
			if idle < 0 {
				return usagef("--idle is negative: give a time such as 10m, or 0s")
			}
			collected, err := job.GC(ctx, idle, dryRun)
			if err == nil {
				a.printCollected(job.Pipeline().Name, collected, dryRun)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "tell what would be removed, and change nothing")
	cmd.Flags().DurationVar(&idle, "idle", 10*time.Minute, "take a run for dead after this `TIME` without a sign of life")
	return cmd
}

func (a *app) printCollected(pipeline string, c engine.Collected, dryRun bool) {
	if a.json {
		a.printJSON(struct {
			Pipeline string `json:"pipeline"`
			DryRun   bool   `json:"dry_run"`
			engine.Collected
		}{pipeline, dryRun, c})
		return
	}
	verb := "freed"
	if dryRun {
		verb = "would free"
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
