package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source"
)

func (a *app) rejectsCommand() *cobra.Command {
	var date string
	cmd := &cobra.Command{
		Use:   "rejects PIPELINE.yaml --date DATE",
		Short: "Show the rows that a date put in quarantine",
		Long: `Shows the rows that the published version of a date rejected: file, line, reason
and raw text. source.bad_rows lets a run reject rows instead of failing.`,
		Example:           "  idem rejects parking.yaml --date 2021-05-19",
		Args:              exactArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE:              a.withDate(&date, a.rejects),
	}
	dateFlag(cmd, &date)
	return cmd
}

func (a *app) rejects(ctx context.Context, job *engine.Job, date period.Period) error {
	rows := []source.Reject{}
	file, err := job.Rejects(ctx, date)
	if errors.Is(err, fs.ErrNotExist) {
		a.notef("%s %s has no rows in quarantine", job.Pipeline().Name, date)
	} else if err != nil {
		return err
	} else {
		defer file.Close()
		for lines := json.NewDecoder(bufio.NewReader(file)); lines.More(); {
			var row source.Reject
			if err := lines.Decode(&row); err != nil {
				return fmt.Errorf("the quarantine of %s is unreadable: %w: run the date with --force to write it again", date, err)
			}
			if a.json {
				rows = append(rows, row)
			} else {
				a.printf("%s, line %d: %s\n%s", row.File, row.Line, row.Reason, indent(row.Text, "    "))
			}
		}
	}
	if a.json {
		a.printJSON(struct {
			Pipeline string          `json:"pipeline"`
			Date     string          `json:"date"`
			Rows     []source.Reject `json:"rows"`
		}{job.Pipeline().Name, date.String(), rows})
	}
	return nil
}
