package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/pipeline"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the pipeline file's JSON Schema, for editors",
		Example: `  idem schema > pipeline.schema.json

  # Then, as the first line of a pipeline file:
  # yaml-language-server: $schema=pipeline.schema.json`,
		Args:              exactArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			a.printf("%s", strings.TrimSpace(pipeline.JSONSchema()))
			return nil
		},
	}
}
