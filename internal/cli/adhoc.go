package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/pipeline"
)

// adhocName is the name of every pipeline that is given by flags.
const adhocName = "adhoc"

// adhocFlags describe a pipeline without a file.
type adhocFlags struct {
	input, output                 string
	partitionBy, filters, columns []string
}

var adhocFlagNames = []string{"input-file", "output-loc", "partition-by", "filter", "column"}

func (f *adhocFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.input, "input-file", "", "without a pipeline file: the `FILE`, folder or glob to read, on disk or under s3://")
	flags.StringVar(&f.output, "output-loc", "", "without a pipeline file: the `DIR` that holds a folder for each date")
	flags.StringArrayVar(&f.partitionBy, "partition-by", nil, "without a pipeline file: a `COLUMN` to divide the date by; may be repeated")
	flags.StringArrayVar(&f.filters, "filter", nil, "without a pipeline file: keep the rows for which this `SQL` is true")
	flags.StringArrayVar(&f.columns, "column", nil, "without a pipeline file: declare a column, as `NAME=TYPE`; may be repeated")
}

// firstGiven returns the first of the flags that is on the command line, or "".
func firstGiven(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

// flagsForKeys rewords a pipeline's problems for someone who wrote no file.
var flagsForKeys = strings.NewReplacer("source.path", "--input-file", "sink.path", "--output-loc",
	"sink.partition_by", "--partition-by", "source.columns.", "--column ")

func (f *adhocFlags) pipeline() (*pipeline.Pipeline, error) {
	switch {
	case strings.TrimSpace(f.input) == "":
		return nil, usagef("--input-file is missing or empty: name the file to read, or give a pipeline file")
	case strings.TrimSpace(f.output) == "":
		return nil, usagef("--output-loc is missing or empty: name the folder that holds the dates")
	case period.Dated(f.output):
		return nil, usagef("--output-loc has a placeholder, but each date goes to DIR/{run_id}: for another layout, write a pipeline file")
	}
	p := &pipeline.Pipeline{
		Name:   adhocName,
		Source: pipeline.Source{Path: f.input},
		Sink:   pipeline.Sink{Path: strings.TrimSuffix(f.output, "/") + "/{run_id}", PartitionBy: f.partitionBy},
	}
	for _, filter := range f.filters {
		if strings.TrimSpace(filter) == "" {
			return nil, usagef("--filter is empty: give a SQL condition, or leave the flag out")
		}
		p.Transform = append(p.Transform, pipeline.Step{Filter: filter})
	}
	for _, declared := range f.columns {
		at := strings.LastIndexByte(declared, '=') // a name may have one too
		if at < 1 {
			return nil, usagef("--column %q is not NAME=TYPE: write it like --column precinct=text", declared)
		}
		if p.Source.Columns == nil {
			p.Source.Columns = map[string]pipeline.Column{}
		}
		if _, twice := p.Source.Columns[declared[:at]]; twice {
			return nil, usagef("--column declares %q twice: keep one", declared[:at])
		}
		p.Source.Columns[declared[:at]] = pipeline.Column{Type: declared[at+1:]}
	}
	if err := p.Validate(); err != nil {
		return nil, usagef("%s", flagsForKeys.Replace(err.Error()))
	}
	return p, nil
}
