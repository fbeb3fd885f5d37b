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
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/overview"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/text"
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

// statuses returns the states of the dates of each named pipeline, or else why it cannot be looked at.
func (f *rangeFlags) statuses(ctx context.Context, w *workspace) (all [][]engine.Status, errs []error) {
	assessment := w.Assess(ctx)
	for _, name := range w.named {
		statuses, err := f.statusesOf(ctx, w, assessment, name, sink.Glance)
		all, errs = append(all, statuses), append(errs, err)
	}
	return all, errs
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
			page := overview.Page{Program: a.program, Paths: w.args}
			if page.UI, err = overview.NamespaceURL(uiURL, embedded.Namespace); err != nil {
				return err
			}
			began := time.Now()
			statuses, errs := dates.statuses(cmd.Context(), w)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if html != "" {
				for i, name := range w.named {
					page.Pipelines = append(page.Pipelines, a.subject(w, name).Describe(w.jobs[name], statuses[i], errs[i], began, overview.Pipeline{}))
				}
				if err := a.savePage(page, html); err != nil {
					return err
				}
			}
			failure := cmp.Or(errs...)
			if !slices.Contains(errs, nil) && failure != nil {
				return failure
			}
			reports := a.statusReports(w, statuses)
			for i, err := range errs {
				if err != nil {
					reports[i].Error = fault.Message(err)
				}
			}
			if w.several {
				a.printProjectStatus(w, reports, statuses, view)
			} else {
				a.printStatus(reports[0], view == "calendar" || view == "" && isTerminal(a.stdout))
			}
			a.warnOfSchedules(cmd.Context(), w, &cluster)
			if wrong := overview.Count(statuses...); failure == nil && check && wrong.Any() {
				return fmt.Errorf("the check failed: %s", wrong)
			}
			return failure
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
			rows = append(rows, []string{d.Name, d.State, written, oneLine(d.Reason)})
		}
		a.printTable(rows)
		a.printf("")
	}
	a.printSummary(report)
}

// printProjectStatus ends with the repairs of all the pipelines, joined where that is safe. Without a view it lists only what is wrong.
func (a *app) printProjectStatus(w *workspace, reports []calendar.Report, statuses [][]engine.Status, view string) {
	if a.json {
		printProject(a, reports)
		return
	}
	var repairs []calendar.Repair
	var scopes []overview.Scope
	for i, report := range reports {
		repairs = append(repairs, report.Repairs...)
		scopes = append(scopes, overview.Scope{Node: w.Node(report.Pipeline), Dates: overview.SpanOf(statuses[i]), Repairs: report.Repairs})
		report.Repairs = nil
		if report.Error != "" {
			a.printf("%s cannot be looked at: %s\n", report.Pipeline, strings.TrimPrefix(oneLine(report.Error), report.Pipeline+": "))
			continue
		}
		if view != "" || len(report.Dates) == 0 {
			a.printStatus(report, view == "calendar")
			a.printf("")
			continue
		}
		a.printSummary(report)
		a.printProblems(report.Problems(), "  ")
	}
	if joined := overview.JoinRepairs(a.program, w.args, scopes, time.Now()); joined != nil {
		repairs = joined
	}
	for i, r := range repairs {
		if i == 0 || r.Purpose != repairs[i-1].Purpose {
			a.printf("%s:", r.Purpose)
		}
		a.printf("  %s", r.Command)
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
		rows = append(rows, []string{margin + p.Dates, p.State, oneLine(p.Reason)})
	}
	if len(rows) > 0 {
		a.printTable(rows)
		if more := len(problems) - shown; more > 0 {
			a.printf("and %s more, which --view table lists", grouped(more))
		}
		a.printf("")
	}
}

// oneLine fits a reason into a table. Its later lines may be what matters, as the checks that failed are.
func oneLine(reason string) string {
	var lines []string
	for line := range strings.Lines(reason) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return text.ShortenRunes(strings.Join(lines, "; "), 600)
}

func firstLine(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
}
