package cli

import (
	"encoding/json"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestDataCannotDriveTheTerminal(t *testing.T) {
	const data = "a\x1b[2J\r\u009b\u202e\x7f é\t東\n"
	var stdout, stderr strings.Builder
	c := newConsole(&stdout, &stderr)
	c.notef("%s\x9b", data)
	if want := `a\u001b[2J\u000d\u009b\u202e\u007f é` + "\t東\n\ufffd\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", stderr.String(), want)
	}
	c.printJSON(data)
	var back string
	if err := json.Unmarshal([]byte(stdout.String()), &back); err != nil || back != data || strings.ContainsAny(stdout.String(), "\x1b\u009b\u202e\x7f") {
		t.Errorf("%q came back as %q: %v", stdout.String(), back, err)
	}
}

func TestPrintedCommandsSurviveAShell(t *testing.T) {
	words := []string{"plain.yaml", "it's", "a b", "$HOME", "*", "", "~", "=x", `"\`, "é;ls"}
	line := (&app{program: "printf"}).commandLine(append([]string{"%s\n"}, words...)...)
	out, err := exec.Command("sh", "-c", line).Output()
	if err != nil || string(out) != strings.Join(words, "\n")+"\n" {
		t.Errorf("%s gave %q: %v", line, out, err)
	}
}

func TestCounts(t *testing.T) {
	for n, want := range map[int]string{0: "0 rows", 1: "1 row", 999: "999 rows", 1000: "1,000 rows", -100_000: "-100,000 rows", 3_000_000: "3,000,000 rows"} {
		if got := count(n, "row"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTimeLeftIgnoresReplayedDates(t *testing.T) {
	var p eta
	began := time.Now()
	p.left(began, 0, 1000)
	p.left(began.Add(100*time.Millisecond), 900, 1000)
	if got := p.left(began.Add(10100*time.Millisecond), 910, 1000); got != 90*time.Second {
		t.Errorf("got %v", got)
	}
}

func TestNotesOutliveTheBar(t *testing.T) {
	var stderr strings.Builder
	c := newConsole(io.Discard, &stderr)
	c.live = true
	b := c.startBar("p")
	c.notef("during")
	b.stop()
	c.notef("after")
	if got := stderr.String(); !strings.Contains(got, "during\n") || !strings.HasSuffix(got, "after\n") {
		t.Errorf("got %q", got)
	}
}
