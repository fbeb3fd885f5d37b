package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
)

func (a *app) scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Set, list, pause, resume and delete schedules",
		Long: `A pipeline file's schedule becomes a Temporal Schedule, on idem serve or on the
cluster that is named. Each firing runs the period that has just ended, and
rechecks those that lookback covers.`,
		Example: `  idem serve pipelines/ &
  idem schedule set pipelines/parking.yaml
  idem schedule list
  idem schedule pause parking`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unknown command %q: use set, list, pause, resume or delete", args[0])
			}
			return usagef("say what to do: set, list, pause, resume or delete")
		},
	}
	cmd.AddCommand(
		a.setScheduleCommand(),
		a.listSchedulesCommand(),
		a.changeScheduleCommand("pause", "Stop a pipeline's firings", "paused", (*starter.Starter).PauseSchedule),
		a.changeScheduleCommand("resume", "Let a paused schedule fire again", "resumed", (*starter.Starter).ResumeSchedule),
		a.changeScheduleCommand("delete", "Remove a pipeline's schedule; its data stays", "deleted", (*starter.Starter).DeleteSchedule),
	)
	return cmd
}

// scheduleChange is what happened to a schedule, in --json.
type scheduleChange struct {
	Pipeline string `json:"pipeline"`
	Change   string `json:"change"`
}

func (a *app) printChanges(changes []scheduleChange) {
	if a.json {
		a.printJSON(map[string][]scheduleChange{"schedules": changes})
		return
	}
	for _, c := range changes {
		a.printf("%s: schedule %s", c.Pipeline, c.Change)
	}
}

func (a *app) setScheduleCommand() *cobra.Command {
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use:   "set PATH...",
		Short: "Create or update the schedules of pipeline files",
		Long: `Creates or updates each file's schedule. Setting it twice changes nothing.
In a folder, the files without a schedule are passed over.`,
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: func(cmd *cobra.Command, args []string) error {
			pipelines, err := scheduledPipelines(args)
			if err != nil {
				return err
			}
			return a.withStarter(cmd.Context(), &cluster, func(s *starter.Starter) error { return a.setSchedules(cmd.Context(), s, pipelines) })
		},
	}
	cluster.register(cmd)
	return cmd
}

func scheduledPipelines(paths []string) (scheduled []*pipeline.Pipeline, err error) {
	for _, path := range paths {
		files, err := pipelineFiles([]string{path})
		if err != nil {
			return nil, err
		}
		before := len(scheduled)
		for _, file := range files {
			p, err := pipeline.Load(file)
			if err != nil {
				return nil, err
			}
			if p.Schedule != nil {
				scheduled = append(scheduled, p)
			}
		}
		if len(scheduled) == before {
			return nil, usagef("%q has no schedule: add one, such as schedule: {cron: 0 2 * * *}", path)
		}
	}
	return scheduled, nil
}

func (a *app) setSchedules(ctx context.Context, s *starter.Starter, pipelines []*pipeline.Pipeline) error {
	// Compare the files with the workers' only if a worker polls, since Check would wait for one.
	polled, err := s.HasWorker(ctx)
	if err != nil {
		return err
	}
	if !polled {
		a.warnf("no worker polls the task queue, so firings will wait for one: start it with '%s worker PATH'", a.program)
	}
	for i := 0; polled && i < len(pipelines); i++ {
		if _, err := s.Check(ctx, pipelines[i]); err != nil {
			return err
		}
	}
	var changes []scheduleChange
	for _, p := range pipelines {
		change, err := s.SetSchedule(ctx, p)
		if err != nil {
			return fmt.Errorf("setting the schedule of %q: %w", p.Name, err)
		}
		changes = append(changes, scheduleChange{p.Name, string(change)})
	}
	a.printChanges(changes)
	return nil
}

func (a *app) changeScheduleCommand(verb, short, done string, change func(*starter.Starter, context.Context, string) error) *cobra.Command {
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use:               verb + " PIPELINE",
		Short:             short,
		Long:              short + ". PIPELINE is its name or its file.",
		Args:              exactArgs("the pipeline's name or file"),
		ValidArgsFunction: completePipelines,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := pipelineName(args[0])
			if err != nil {
				return err
			}
			return a.withStarter(cmd.Context(), &cluster, func(s *starter.Starter) error {
				if err := change(s, cmd.Context(), name); err != nil {
					return err
				}
				a.printChanges([]scheduleChange{{name, done}})
				return nil
			})
		},
	}
	cluster.register(cmd)
	return cmd
}

func (a *app) listSchedulesCommand() *cobra.Command {
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the schedules, with their last and next firing",
		Args:  exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withStarter(cmd.Context(), &cluster, func(s *starter.Starter) error {
				schedules, err := s.Schedules(cmd.Context())
				switch {
				case err != nil:
				case a.json:
					a.printJSON(map[string][]starter.Schedule{"schedules": schedules})
				case len(schedules) == 0:
					a.notef("There are no schedules.")
				default:
					a.printTable(scheduleTable(schedules))
				}
				return err
			})
		},
	}
	cluster.register(cmd)
	return cmd
}

func scheduleTable(schedules []starter.Schedule) [][]string {
	rows := [][]string{{"PIPELINE", "CRON", "ZONE", "QUEUE", "LAST", "NEXT"}}
	for _, s := range schedules {
		when := func(t time.Time) string {
			if t.IsZero() {
				return "-"
			}
			if zone, err := time.LoadLocation(s.Timezone); err == nil {
				t = t.In(zone)
			}
			return t.Format("2006-01-02 15:04 MST")
		}
		next := when(s.Next)
		if s.Paused {
			next = "paused"
		}
		rows = append(rows, []string{s.Pipeline, s.Cron, s.Timezone, s.TaskQueue, when(s.Last), next})
	}
	return rows
}
