package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/calendar"
	"github.com/idemdata/idem/internal/embedded"
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/overview"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// rangeFlags choose the dates that a command looks at.
type rangeFlags struct {
	from, to, date string
	// watched takes in the dates for which a schedule should have fired.
	watched bool
}

func (f *rangeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.from, "from", "", "the first `DATE` (default: the pipeline's start, or its first date)")
	cmd.Flags().StringVar(&f.to, "to", "", "the last `DATE` (default: the last period that has ended)")
	dateFlag(cmd, &f.date)
	cmd.MarkFlagsMutuallyExclusive("date", "from")
	cmd.MarkFlagsMutuallyExclusive("date", "to")
}

// statuses returns the states of the dates of each named pipeline.
func (f *rangeFlags) statuses(ctx context.Context, w *workspace, depth sink.Depth) (all [][]engine.Status, err error) {
	assessment, all := w.Assess(ctx), make([][]engine.Status, len(w.named))
	for i, name := range w.named {
		if all[i], err = f.statusesOf(ctx, w, assessment, name, depth); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (f *rangeFlags) statusesOf(ctx context.Context, w *workspace, assessment *engine.Assessment, name string, depth sink.Depth) (statuses []engine.Status, err error) {
	from, to, findRange := cmp.Or(f.date, f.from), cmp.Or(f.date, f.to), w.jobs[name].KnownRange
	if f.watched {
		findRange = w.jobs[name].WatchedRange
	}
	first, last, found, err := findRange(ctx, from, to, time.Now())
	if dates := (period.Span{First: first, Last: last}); found && w.several {
		statuses, err = assessment.Status(name, dates.From(w.Node(name).First), depth)
	} else if found {
		statuses, err = assessment.Status(name, dates, depth)
	}
	switch {
	case errors.Is(err, period.ErrBackwards) && (w.several && (from == "" || to == "") || f.watched && from+to == ""):
		return nil, nil // the pipeline begins after the range
	case err != nil && w.several:
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return statuses, err
}

func (a *app) statusCommand() *cobra.Command {
	var dates rangeFlags
	var view, html, uiURL string
	var check bool
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use:   "status PATH...",
		Short: "Tell which dates are wrong, and why",
		Long: `Gives each date a state and a reason, and ends with the command that repairs
what it found. It compares the ledger with the input, the definition, and the
names and sizes of what is published; verify reads the data too. It changes
nothing and needs no Temporal server. If one answers, it also warns of a
Schedule that differs from its pipeline file.

For a folder or several files it lists what is wrong in each, upstream first.
With --check it exits 1 if a date is late, failed, stale or damaged.`,
		Example: `  idem status parking.yaml
  idem status parking.yaml --from 2021-05-01 --to 2021-05-31 --view table
  idem status pipelines/ --check
  idem status pipelines/ --html status.html`,
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains([]string{"", "calendar", "table"}, view) {
				return usagef("unknown --view %q: use calendar or table", view)
			}
			w, err := a.open(cmd.Context(), args)
			if err != nil && html != "" && cmd.Context().Err() == nil { // an earlier page that stayed would say that all is well
				return errors.Join(err, a.savePage(overview.Page{Program: a.program, Broken: args}, html))
			} else if err != nil {
				return err
			}
			defer w.Close()
			dates.watched = check || html != ""
			var statuses [][]engine.Status
			if html == "" {
				statuses, err = dates.statuses(cmd.Context(), w, sink.Glance)
			} else {
				statuses, err = a.writePage(cmd.Context(), w, &dates, html, uiURL)
			}
			if err != nil {
				return err
			}
			reports := a.statusReports(w, statuses)
			if w.several {
				a.printProjectStatus(w, reports, view)
			} else {
				a.printStatus(reports[0], view == "calendar" || view == "" && isTerminal(a.stdout))
			}
			a.warnOfSchedules(cmd.Context(), w, &cluster)
			if wrong := overview.Count(statuses...); check && wrong.Any() {
				return fmt.Errorf("the check failed: %s", wrong)
			}
			return nil
		},
	}
	dates.register(cmd)
	cmd.Flags().StringVar(&view, "view", "", "show a calendar or a table (default: a calendar on a terminal)")
	cmd.Flags().StringVar(&html, "html", "", "also write one self-contained page to `FILE`")
	uiURLFlag(cmd, &uiURL)
	cluster.register(cmd)
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if a date is late, failed, stale or damaged")
	suggest(cmd, "view", "calendar", "table")
	return cmd
}

// writePage is rangeFlags.statuses that also writes the page. It does so even if some pipelines cannot be looked at.
func (a *app) writePage(ctx context.Context, w *workspace, dates *rangeFlags, path, uiURL string) (all [][]engine.Status, err error) {
	page := overview.Page{Program: a.program, Paths: w.args}
	if page.UI, err = overview.NamespaceURL(uiURL, embedded.Namespace); err != nil {
		return nil, err
	}
	var failure error
	assessment := w.Assess(ctx)
	for _, name := range w.named {
		subject, began := a.subject(w, name), time.Now()
		statuses, err := dates.statusesOf(ctx, w, assessment, name, sink.Glance)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		page.Pipelines = append(page.Pipelines, subject.Describe(w.jobs[name], statuses, err, began, overview.Pipeline{}))
		all, failure = append(all, statuses), cmp.Or(failure, err)
	}
	return all, cmp.Or(a.savePage(page, path), failure)
}

func (a *app) savePage(page overview.Page, path string) error {
	html, err := page.Standalone()
	if err == nil {
		err = os.WriteFile(path, html, 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the page: %w", err)
	}
	a.notef("Wrote %s", path)
	return nil
}

func (a *app) subject(w *workspace, name string) overview.Subject {
	return overview.Subject{Node: w.Node(name), Program: a.program, File: w.file(name)}
}

func (a *app) statusReports(w *workspace, statuses [][]engine.Status) (reports []calendar.Report) {
	for i, name := range w.named {
		reports = append(reports, a.subject(w, name).Report(w.jobs[name], statuses[i]))
		var lost []string
		for _, s := range statuses[i] {
			if s.Entry.Lost != "" {
				lost = append(lost, s.Entry.Lost)
			}
		}
		if len(lost) > 0 {
			a.warnf("the ledger is unreadable for %s, but no data is lost, and a run rebuilds it: %s", count(len(lost), "date"), lost[0])
		}
	}
	return reports
}

func (a *app) printStatus(report calendar.Report, asCalendar bool) {
	switch {
	case a.json:
		a.printJSON(report)
		return
	case len(report.Dates) == 0:
		a.printf("%s has no dates yet: run one, give --from, or set start in the pipeline file", report.Pipeline)
		return
	case asCalendar:
		// The calendar holds no user's text, so its colours may pass unfiltered.
		_, a.outputErr = fmt.Fprintln(a.stdout, report.Draw(isTerminal(a.stdout) && os.Getenv("NO_COLOR") == ""))
		a.printProblems(report.Problems(), "")
	default:
		rows := [][]string{{"DATE", "STATE", "ROWS", "REASON"}}
		for _, d := range report.Dates {
			written := "-"
			if d.Rows != nil {
				written = grouped(*d.Rows)
			}
			rows = append(rows, []string{d.Name, d.State, written, firstLine(d.Reason)})
		}
		a.printTable(rows)
		a.printf("")
	}
	a.printSummary(report)
}

// printProjectStatus ends with commands for all the pipelines at once. Without a view it lists only what is wrong.
func (a *app) printProjectStatus(w *workspace, reports []calendar.Report, view string) {
	if a.json {
		printProject(a, reports)
		return
	}
	var repairs []calendar.Repair
	for _, report := range reports {
		repairs = append(repairs, report.Repairs...)
		report.Repairs = nil
		if view != "" || len(report.Dates) == 0 {
			a.printStatus(report, view == "calendar")
			a.printf("")
			continue
		}
		a.printSummary(report)
		a.printProblems(report.Problems(), "  ")
	}
	for _, r := range overview.JoinRepairs(a.program, w.args, repairs) {
		a.printf("%s:\n  %s", r.Purpose, r.Command)
	}
}

func (a *app) printSummary(report calendar.Report) {
	a.printf("%s, %s: %s", report.Pipeline, count(len(report.Dates), "date"), report.Summary())
	if late := report.Late(); len(late) > 0 {
		const shown = 5
		if len(late) > shown {
			late = append([]string{"…"}, late[len(late)-shown:]...)
		}
		a.printf("Late: %s", strings.Join(late, ", "))
	}
	for _, n := range report.Notes {
		a.printf("%s", n)
	}
	for _, r := range report.Repairs {
		a.printf("%s:\n  %s", r.Purpose, r.Command)
	}
}

func (a *app) printProblems(problems []calendar.Problem, margin string) {
	const shown = 15
	var rows [][]string
	for _, p := range problems[:min(len(problems), shown)] {
		rows = append(rows, []string{margin + p.Dates, p.State, firstLine(p.Reason)})
	}
	if len(rows) > 0 {
		a.printTable(rows)
		if more := len(problems) - shown; more > 0 {
			a.printf("and %s more, which --view table lists", grouped(more))
		}
		a.printf("")
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
