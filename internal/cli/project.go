package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/workflows"
)

// withWorkspace is the body of a command whose arguments are pipeline files, or folders of them.
func (a *app) withWorkspace(run func(*cobra.Command, *workspace) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		w, err := a.open(cmd.Context(), args)
		if err != nil {
			return err
		}
		defer w.Close()
		return run(cmd, w)
	}
}

// printProject prints the JSON of several pipelines, each as it would be alone.
func printProject[T any](a *app, pipelines []T) {
	a.printJSON(map[string][]T{"pipelines": append([]T{}, pipelines...)})
}

// printEach prints the JSON of a workspace's one pipeline, or of its several.
func printEach[T any](a *app, w *workspace, pipelines []T) {
	if w.several {
		printProject(a, pipelines)
	} else {
		a.printJSON(pipelines[0])
	}
}

func reachFlags(cmd *cobra.Command, upstream, downstream *bool) {
	cmd.Flags().BoolVar(upstream, "upstream", false, "first run what these dates need in other pipelines")
	cmd.Flags().BoolVar(downstream, "downstream", false, "then run the dates that need these, in every pipeline")
}

// involved returns the pipelines that a command may run or read, having checked those that it adds to the named ones.
func (a *app) involved(ctx context.Context, w *workspace, upstream, downstream bool) ([]*project.Node, error) {
	runs := project.Names(w.Reach(w.named, false, downstream))
	all := w.Reach(runs, true, false)
	if upstream {
		runs = project.Names(all)
	}
	for _, name := range slices.Sorted(maps.Keys(w.leftOut)) {
		if downstream {
			a.warnf("a file is left out, and may be a reader: %s", firstLine(w.leftOut[name].Error()))
		}
	}
	return all, w.check(ctx, slices.DeleteFunc(runs, func(name string) bool { return slices.Contains(w.named, name) }))
}

// byPipeline splits the results of a project.
func byPipeline(r starter.Results) (parts []starter.Results) {
	if r.Pipelines == nil {
		return []starter.Results{r}
	}
	dates := map[string][]workflows.Result{}
	for _, d := range r.Dates {
		dates[d.Pipeline] = append(dates[d.Pipeline], d)
	}
	for _, report := range r.Pipelines {
		parts = append(parts, starter.Results{Report: report, Dates: append([]workflows.Result{}, dates[report.Pipeline]...)})
	}
	return parts
}

// adviseReaders says so if the dates that a command has replaced leave others stale.
func (a *app) adviseReaders(cmd *cobra.Command, w *workspace, dates []workflows.Result) {
	changed := map[string]period.Span{}
	for _, d := range dates {
		if n := w.Node(d.Pipeline); n != nil && len(n.Readers) > 0 && d.Outcome == workflows.Published && !d.SameRows {
			date, _ := n.Calendar.Parse(d.Date, time.Time{})
			changed[n.Name] = changed[n.Name].Join(period.Span{First: date, Last: date})
		}
	}
	for _, n := range w.Nodes {
		span := changed[n.Name]
		var stale []string
		for _, in := range n.Readers {
			if !slices.Contains(stale, in.Reader.Name) && w.hasStale(cmd.Context(), in.Reader, in.Affects(span)) {
				stale = append(stale, in.Reader.Name)
			}
		}
		if len(stale) > 0 {
			args := []string{"backfill", w.file(n.Name), "--from", span.First.String(), "--to", span.Last.String(), "--downstream", "--rerun", "repairable"}
			a.notef("\nDates of %s read %s, and are now stale. To bring them up to date:\n  %s",
				joinNames(stale), n.Name, a.commandLine(append(args, givenFlags(cmd, clusterFlagNames...)...)...))
		}
	}
}

// hasStale reports whether one of some published dates has other input now. It is true where this machine cannot tell.
func (w *workspace) hasStale(ctx context.Context, n *project.Node, dates period.Span) bool {
	if dates.Empty() || ctx.Err() != nil {
		return false
	}
	job, err := w.Job(n.Name)
	if err != nil {
		return true
	}
	statuses, err := job.Status(ctx, dates.First, dates.Last, sink.Glance)
	return err != nil || slices.ContainsFunc(statuses, func(s engine.Status) bool { return s.State == engine.InputChanged })
}

func joinNames(names []string) string {
	text := names[0]
	for i, name := range names[1:] {
		if i == len(names)-2 {
			return text + " and " + name
		}
		text += ", " + name
	}
	return text
}
