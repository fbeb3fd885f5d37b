package cli

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/typing"
	"github.com/idemdata/idem/pipeline"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init FILE",
		Short: "Print a pipeline file for an input, with the types it has",
		Long: `Reads a file, folder or glob to its end, and prints a working pipeline file with
the column types and formats that it found as comments. Paths in a pipeline
file start from its own folder, so save it in the one that you are in.`,
		Example: "  idem init tickets.csv > tickets.yaml",
		Args:    exactArgs("the input file"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.initPipeline(cmd.Context(), args[0]) },
	}
}

func (a *app) initPipeline(ctx context.Context, input string) error {
	name := nameFor(input)
	folder := "out/"
	if strings.HasPrefix(path.Clean(input)+"/", folder) { // the input is another pipeline's output
		folder = "derived/"
	}
	p := &pipeline.Pipeline{
		Name: name, Source: pipeline.Source{Path: input},
		Sink: pipeline.Sink{Path: folder + name + "/dt={date}"},
	}
	if err := p.Validate(); err != nil {
		return err
	}
	job, err := engine.New(p, nil)
	if err != nil {
		return err
	}
	defer job.Close()
	columns, report, err := job.InferSchema(ctx, job.Calendar().At(time.Now()).Prev(), nil)
	switch kind := fault.KindOf(err); {
	case kind == fault.NotArrived:
		return usagef("%w", err)
	case err != nil && kind != fault.Data:
		return err
	}
	// Print the file even if the data could not be read, since the remedy is a setting in that file.
	text := pipelineText(p, columns, report, err)
	for _, warning := range report.Warnings {
		a.warnf("%s", warning)
	}
	if a.json {
		a.printJSON(struct {
			File    string            `json:"file"`
			Columns schema.Schema     `json:"columns"`
			Guesses map[string]string `json:"guesses"`
		}{text, columns, report.Guesses})
	} else {
		a.printf("%s", text)
	}
	return err
}

var (
	dateInName = regexp.MustCompile(`(19|20)\d\d-?[01]\d-?[0-3]\d`)
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
)

func nameFor(input string) string {
	for rest := strings.ToLower(input); path.Dir(rest) != rest; rest = path.Dir(rest) {
		stem, _, _ := strings.Cut(dateInName.ReplaceAllString(path.Base(rest), ""), ".")
		if name := strings.Trim(notInName.ReplaceAllString(stem, "_"), "_"); name != "" {
			return name[:min(len(name), 60)]
		}
	}
	return "pipeline"
}

func pipelineText(p *pipeline.Pipeline, columns schema.Schema, report source.Report, problem error) string {
	var out strings.Builder
	line := func(format string, args ...any) {
		// A dollar and a brace in the data must not read as a variable.
		out.WriteString(strings.ReplaceAll(fmt.Sprintf(format, args...), "${", "$${") + "\n")
	}
	line("# Run it with: idem run %s.yaml --date yesterday", p.Name)
	line("name: %q", p.Name)
	line("period: day    # hour, day or month")
	line("timezone: UTC  # for dates, cron, and timestamps without a zone\n")
	line("source:")
	if dated := dateInName.FindString(p.Source.Path); dated != "" {
		placeholder := "{run_id}"
		if strings.Contains(dated, "-") {
			placeholder = "{date}"
		}
		line("  # For a file a date: %q", strings.Replace(p.Source.Path, dated, placeholder, 1))
	} else {
		line("  # For a file a date, put {date} (2021-05-19) or {run_id} (20210519) in the path.")
	}
	line("  path: %q", p.Source.Path)
	if i := slices.IndexFunc(columns, func(c schema.Column) bool {
		return c.Type == schema.Date || c.Type == schema.Timestamp || c.Type == schema.TimestampTZ
	}); i >= 0 {
		line("  # date_column: %q  # keep only the rows of the run's date", columns[i].Name)
	}
	for _, setting := range slices.Sorted(maps.Keys(report.Guesses)) {
		switch value := report.Guesses[setting]; {
		case strings.HasPrefix(setting, "columns."):
		case setting == "skip_rows" || setting == "header":
			line("  # %s: %s  # detected", setting, value)
		default:
			line("  # %s: %s  # detected", setting, strconv.Quote(value))
		}
	}
	if problem != nil {
		line("%s", indent("The input cannot be read without a further setting:\n"+problem.Error(), "  # "))
	}
	declarable := func(c schema.Column) bool { return batch.ArrowType(c.Type) != nil && !c.Untyped }
	// The types are comments, since a declared column is converted without the warnings and refusals that guard an inferred one.
	if slices.ContainsFunc(columns, declarable) {
		line("  # Declare only the types that you are sure of: a declared int reads 007 as 7.")
		line("  # columns:  # as found in %s", count(report.Read, "row"))
	}
	for _, c := range columns {
		if declarable(c) {
			out.WriteString("  #   " + declaration(c, report.Guesses["format"]) + "\n") // not through line: ${ needs no escape in a key
		} else if c.Untyped {
			line("  #   # %q has no values yet, and gets the type of its first", c.Name)
		} else {
			line("  #   # %q keeps its type, %q", c.Name, c.Type)
		}
	}
	line(`
# transform:  # in order; SQL is DuckDB's dialect
#   - filter: amount > 0
#   - sql: SELECT *, $run_date AS run_date FROM input

# checks:  # a failed check leaves the published version as it was
#   - min_rows: 1
#   - unique: [id]
`)
	line("sink:")
	line("  path: %q  # query engines read dt as a column", p.Sink.Path)
	line("  # partition_by: [region]")
	line(`
# schedule:
#   cron: 0 2 * * *  # runs the period that has just ended
#   lookback: 3      # and rechecks the three before it, for late data`)
	return strings.TrimSuffix(out.String(), "\n")
}

// declaration fixes a column's type and nothing else, since other dates may spell it
// another way, and JSON may leave its key out.
func declaration(c schema.Column, format string) string {
	text := typing.ColumnLine(schema.Column{Name: c.Name, Type: c.Type})
	if strings.HasPrefix(format, "json") {
		text = fmt.Sprintf("%s{type: %q, optional: true}", strings.TrimSuffix(text, string(c.Type)), c.Type)
	}
	if len(c.Formats) > 0 {
		text += fmt.Sprintf("  # detected as %q", c.Formats)
	}
	return text
}
