package starter_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestLinksNeitherCgoNorTheServer(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{if .CgoFiles}}:cgo{{end}}{{end}}", ".", "../workflows")
	list.Env = append(list.Environ(), "CGO_ENABLED=1")
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), "go.temporal.io/sdk/client") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, pkg := range strings.Fields(string(out)) {
		if strings.HasSuffix(pkg, ":cgo") || strings.HasPrefix(pkg, "go.temporal.io/server") {
			t.Errorf("links %s", pkg)
		}
	}
}
