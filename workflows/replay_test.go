package workflows_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/workflows"
)

// A failure here means that workflows in flight would not survive an upgrade.
// Guard the change with workflow.GetVersion, and keep the old histories. To add new ones:
//
//	go test ./worker -record ../workflows/testdata/NEW
func TestRecordedHistoriesReplay(t *testing.T) {
	for _, kind := range []string{workflows.RunDate, workflows.Backfill, workflows.Scheduled, workflows.Rollback, "RestoreDate", "Alerts"} {
		files, _ := filepath.Glob(filepath.Join("testdata", "*", kind+"*.json"))
		if len(files) == 0 {
			t.Errorf("no history of %s is recorded", kind)
		}
		for _, file := range files {
			if err := replay(file); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

// replay gives the workflow its own ID, from which it may have made those of its children.
func replay(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	history, err := client.HistoryFromJSON(bytes.NewReader(data), client.HistoryJSONOptions{})
	if err != nil {
		return err
	}
	id := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowId()
	replayer := worker.NewWorkflowReplayer()
	workflows.Register(replayer)
	return replayer.ReplayWorkflowHistoryWithOptions(slog.New(slog.DiscardHandler), history, worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: id}})
}
