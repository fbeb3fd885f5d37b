package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/wire"
)

func TestAReportStaysSmall(t *testing.T) {
	var r Report
	const dates = 5000
	for i := range dates {
		message := string(rune('A'+i%50)) + strings.Repeat("x", 100+i%2*8000)
		r.Add(Result{Date: fmt.Sprint(i), Outcome: Failed, Error: message, Warnings: []string{message}})
	}
	counted := 0
	for _, g := range r.Failures {
		counted += g.Count
	}
	encoded, _ := json.Marshal(r)
	if counted != dates || len(encoded) > 128<<10 || len(r.markdown()) > 20_000 {
		t.Errorf("%d failures are counted, in %d bytes of JSON and %d of Markdown", counted, len(encoded), len(r.markdown()))
	}
}

func TestValuesStayTextInMarkdown(t *testing.T) {
	got := Result{Date: "`x\n", Outcome: Failed, Error: "bad value\n# big\r![x](y)"}.markdown()
	if want := "**Failed** on `x`\n\n    bad value\n    # big\n    ![x](y)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPublicNamesMatchTheirInternalOnes(t *testing.T) {
	public := fmt.Sprintln(KindSettings, KindData, KindStorage, KindNotArrived, KindMoved, KindOtherDefinition, KindPassing, KindPending, KindDatesFailed,
		RerunStale, RerunMissing, RerunFailed, RerunAll)
	internal := fmt.Sprintln(fault.Settings, fault.Data, fault.Storage, fault.NotArrived, fault.Moved, wire.ErrorOtherDefinition, wire.ErrorTransient, wire.ErrorPending, wire.ErrorDatesFailed,
		wire.RerunStale, wire.RerunMissing, wire.RerunFailed, wire.RerunAll)
	if public != internal {
		t.Errorf("got %swant %s", public, internal)
	}
}
