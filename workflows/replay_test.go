package workflows_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/worker"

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
			replayer := worker.NewWorkflowReplayer()
			workflows.Register(replayer)
			if err := replayer.ReplayWorkflowHistoryFromJSONFile(slog.New(slog.DiscardHandler), file); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}
