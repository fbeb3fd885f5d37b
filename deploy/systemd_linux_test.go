package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnits(t *testing.T) {
	for _, path := range glob(t, "systemd/*.service") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			unit, settings := read(t, path), map[string]string{}
			for line := range strings.Lines(unit) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
				settings[key] = value
			}
			checkGrace(t, strings.Fields(settings["ExecStart"]), duration(t, settings["TimeoutStopSec"]))

			// systemd insists that the program exists.
			copied := filepath.Join(t.TempDir(), filepath.Base(path))
			if err := os.WriteFile(copied, []byte(strings.ReplaceAll(unit, "/usr/local/bin/idem", "/bin/sh")), 0o644); err != nil {
				t.Fatal(err)
			}
			run(t, "systemd-analyze", "verify", copied)
			// An exposure of at most 2.0 out of 10.
			run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", copied)
		})
	}
}
