package deploy

import (
	"strings"
	"testing"
)

func TestTheAlertRulesFireWhenTheyShould(t *testing.T) {
	run(t, "promtool", "test", "rules", "prometheus/alerts_test.yaml")

	_, rest, _ := strings.Cut(read(t, "../docs/status.md"), "```promql\n")
	shown, _, _ := strings.Cut(rest, "```")
	if shown == "" || !strings.Contains(read(t, "prometheus/alerts.yaml"), "expr: "+shown) {
		t.Errorf("the docs show the rule %q, which is not one of those tested", shown)
	}
}
