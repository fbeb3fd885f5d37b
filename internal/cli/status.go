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
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/wire"
)

// rangeFlags choose the dates that a command looks at.
type rangeFlags struct{ from, to, date string }

func (f *rangeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.from, "from", "", "the first `DATE` (default: the pipeline's start, or its first date)")
	cmd.Flags().StringVar(&f.to, "to", "", "the last `DATE` (default: the last period that has ended)")
	dateFlag(cmd, &f.date)
	cmd.MarkFlagsMutuallyExclusive("date", "from")
	cmd.MarkFlagsMutuallyExclusive("date", "to")
}

// statuses returns the states of the dates of each named pipeline.
func (f *rangeFlags) statuses(ctx context.Context, w *workspace, depth sink.Depth) ([][]engine.Status, error) {
	if f.date != "" {
		f.from, f.to = f.date, f.date
	}
	survey, all := w.Survey(ctx), make([][]engine.Status, len(w.named))
	for i, name := range w.named {
		first, last, found, err := w.jobs[name].KnownRange(ctx, f.from, f.to, time.Now())
		if dates := (period.Span{First: first, Last: last}); found && w.several {
			all[i], err = survey.Status(name, dates.From(w.Node(name).First), depth)
		} else if found {
			all[i], err = survey.Status(name, dates, depth)
		}
		if errors.Is(err, period.ErrBackwards) && w.several && (f.from == "" || f.to == "") {
			continue // the pipeline begins after the range
		} else if err != nil && w.several {
			return nil, fmt.Errorf("%s: %w", name, err)
		} else if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (a *app) statusCommand() *cobra.Command {
	var dates rangeFlags
	var view, html string
	cmd := &cobra.Command{
		Use:   "status PATH...",
		Short: "Tell which dates are wrong, and why",
		Long: `Gives each date a state and a reason, and ends with the command that repairs
what it found. It compares the ledger with the input, the definition, and the
names and sizes of what is published; verify reads the data too. It changes
nothing and needs no Temporal server.

For a folder or several files it lists what is wrong in each, upstream first.`,
		Example: `  idem status parking.yaml
  idem status parking.yaml --from 2021-05-01 --to 2021-05-31 --view table
  idem status parking.yaml --html status.html`,
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE: a.withWorkspace(func(cmd *cobra.Command, w *workspace) error {
			if !slices.Contains([]string{"", "calendar", "table"}, view) {
				return usagef("unknown --view %q: use calendar or table", view)
			}
			statuses, err := dates.statuses(cmd.Context(), w, sink.Glance)
			if err != nil {
				return err
			}
			reports := a.statusReports(w, statuses)
			if html != "" {
				if err := writePage(html, reports); err != nil {
					return err
				}
				a.notef("Wrote %s", html)
			}
			if w.several {
				a.printProjectStatus(w, reports, view)
			} else {
				a.printStatus(reports[0], view == "calendar" || view == "" && isTerminal(a.stdout))
			}
			return nil
		}),
	}
	dates.register(cmd)
	cmd.Flags().StringVar(&view, "view", "", "show a calendar or a table (default: a calendar on a terminal)")
	cmd.Flags().StringVar(&html, "html", "", "also write one self-contained page to `FILE`")
	suggest(cmd, "view", "calendar", "table")
	return cmd
}

func writePage(path string, reports []calendar.Report) error {
	if len(reports) > 1 {
		return usagef("--html draws one pipeline: name one file")
	}
	page, err := reports[0].HTML()
	if err == nil {
		err = os.WriteFile(path, page, 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the page: %w", err)
	}
	return nil
}

func (a *app) statusReports(w *workspace, statuses [][]engine.Status) (reports []calendar.Report) {
	for i, name := range w.named {
		reports = append(reports, a.statusReport(w, name, statuses[i]))
	}
	return reports
}

func (a *app) statusReport(w *workspace, name string, statuses []engine.Status) calendar.Report {
	report := calendar.Report{Pipeline: name, Dates: []calendar.Date{}}
	report.Repairs, report.Notes = a.advise(w, name, statuses)
	var lost []string
	for _, s := range statuses {
		date := calendar.Date{Period: s.Date, Name: s.Date.String(), State: string(s.State), Reason: s.Reason}
		if v := s.Entry.Current; v != nil {
			date.PublishedAt, date.Workflow = v.At, v.Run.Workflow
			if v.Output.Rows >= 0 {
				date.Rows = &v.Output.Rows
			}
		}
		report.Dates = append(report.Dates, date)
		if s.Entry.Lost != "" {
			lost = append(lost, s.Entry.Lost)
		}
	}
	if len(lost) > 0 {
		a.warnf("the ledger is unreadable for %s, but no data is lost, and a run rebuilds it: %s", count(len(lost), "date"), lost[0])
	}
	return report
}

// advise spells the engine's advice as commands.
func (a *app) advise(w *workspace, name string, statuses []engine.Status) ([]calendar.Repair, []calendar.Note) {
	advice, file := w.jobs[name].Advise(statuses), w.file(name)
	repairs := []calendar.Repair{}
	for _, r := range advice.Repairs {
		args := []string{"backfill", file, "--from", r.First.String(), "--to", r.Last.String()}
		if r.Force {
			args = append(args, "--force")
		}
		if r.Upstream {
			args = append(args, "--upstream")
		}
		if len(w.Node(name).Readers) > 0 {
			args = append(args, "--downstream")
		}
		if r.Rerun != "" {
			args = append(args, "--rerun", string(r.Rerun))
		}
		repairs = append(repairs, calendar.Repair{Purpose: r.Purpose, Command: a.commandLine(args...), Force: r.Force, First: r.First, Last: r.Last})
	}
	var notes []calendar.Note
	for _, n := range advice.Notes {
		note := calendar.Note{Text: n.Text}
		if n.Run != nil {
			note.Command = a.commandLine("run", file, "--date", n.Run.String())
		}
		notes = append(notes, note)
	}
	return repairs, notes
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
	type joined struct{ purpose, from, to string }
	repairs := map[bool]joined{}
	for _, report := range reports {
		for _, r := range report.Repairs {
			// Every pipeline can read a day as a range of its own.
			first, last := r.First.Start.Format(time.DateOnly), r.Last.End.Add(-time.Second).Format(time.DateOnly)
			repairs[r.Force] = joined{r.Purpose, min(cmp.Or(repairs[r.Force].from, first), first), max(repairs[r.Force].to, last)}
		}
		report.Repairs = nil
		if view != "" || len(report.Dates) == 0 {
			a.printStatus(report, view == "calendar")
			a.printf("")
			continue
		}
		a.printSummary(report)
		a.printProblems(report.Problems(), "  ")
	}
	for _, force := range []bool{true, false} {
		if r, ok := repairs[force]; ok {
			args := slices.Concat([]string{"backfill"}, w.args, []string{"--from", r.from, "--to", r.to, "--rerun", string(wire.RerunRepairable)})
			if force {
				args = append(args, "--force")
			}
			a.printf("%s:\n  %s", r.purpose, a.commandLine(args...))
		}
	}
}

func (a *app) printSummary(report calendar.Report) {
	a.printf("%s, %s: %s", report.Pipeline, count(len(report.Dates), "date"), report.Summary())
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
