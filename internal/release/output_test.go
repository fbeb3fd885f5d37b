package release

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// transcript lists the exit statuses and the JSON fields of the commands that it runs.
type transcript struct {
	project
	listing
}

// The subjects of the listing are the labels given here, so add steps and never rename one.
func TestOutput(t *testing.T) {
	t.Parallel()
	s := &transcript{project: project{T: t, dir: extract(t, "output.txtar")}}
	s.step("init", "init guess.csv")
	s.step("validate", "validate p.yaml")
	s.step("validate, broken", "validate broken.yaml")
	s.step("unknown flag", "status p.yaml --unknown")
	s.step("run without a file", "run --input-file guess.csv --output-loc adhoc --run-id 20240301"+
		" --partition-by id --partition-by seen --filter id>0 --filter id<9 --column id=int --column note=text")

	server := s.serve("p.yaml --ui-port 0 --http 127.0.0.1:0")
	s.addJSON("serve", server.ready)
	s.runDates()
	s.lookAfterDates()
	s.addMetrics(server.HTTP)
	s.steerBackfill()
	s.schedules()
	s.interrupt("SIGINT", syscall.SIGINT)
	s.interrupt("SIGTERM", syscall.SIGTERM)

	worker := s.start("worker p.yaml --task-queue other --http 127.0.0.1:0")
	s.addJSON("worker", worker.ready)
	s.add("worker", "exit "+strconv.Itoa(stop(worker.cmd, syscall.SIGTERM)))
	s.add("serve", "exit "+strconv.Itoa(stop(server.cmd, syscall.SIGTERM)))
	s.mustKeep(t, "output.txt")
}

func (s *transcript) runDates() {
	s.step("run", "run p.yaml --date 2024-03-01")
	s.step("run, unchanged", "run p.yaml --date 2024-03-01")
	s.step("run, bad data", "run p.yaml --date 2024-03-03")
	s.step("run, no input", "run p.yaml --date 2024-03-04")
	s.step("run, another definition", "run edited.yaml --date 2024-03-01")
	s.step("backfill --dry-run", "backfill p.yaml --to 2024-03-02 --dry-run")
	s.step("backfill", "backfill p.yaml --to 2024-03-02")
	s.step("backfill, failed", "backfill p.yaml --to 2024-03-04")
	s.step("backfill watch", "backfill watch p/backfill/2024-03-01..2024-03-02")
}

func (s *transcript) lookAfterDates() {
	s.step("rejects", "rejects p.yaml --date 2024-03-02")
	s.step("verify", "verify p.yaml --to 2024-03-02 --recompute")
	s.step("history, failed", "history p.yaml --date 2024-03-03")
	s.step("run --dry-run, no input", "run p.yaml --date 2024-03-04 --dry-run")
	s.step("status, another definition", "status edited.yaml --date 2024-03-01")

	s.write("in/2024-03-01.csv", "id,day,k\n5,2024-03-01,c\n")
	s.write("out/20240302/k=a/part-00000.parquet", "damaged")
	s.write("out/20240305/foreign.parquet", "not written by idem")
	s.write("in/2024-03-05.csv", "id,day,k\n6,2024-03-05,a\n")
	s.step("status", "status p.yaml --to 2024-03-05")
	s.step("verify, damaged", "verify p.yaml --to 2024-03-02")
	s.step("run --diff", "run p.yaml --date 2024-03-01 --diff")
	s.step("run --diff, unreadable", "run p.yaml --date 2024-03-05 --diff")
	s.expect("run p.yaml --date 2024-03-05")
	s.step("history, unmanaged", "history p.yaml --date 2024-03-05")

	s.expect("backfill p.yaml --to 2024-03-02")
	s.step("history, damaged", "history p.yaml --date 2024-03-02")
	s.step("rollback", "rollback p.yaml --date 2024-03-01")
	s.step("history, held", "history p.yaml --date 2024-03-01")
	s.step("run, held", "run p.yaml --date 2024-03-01")
	check(s.T, os.Remove(filepath.Join(s.dir, "in/2024-03-02.csv")))
	s.step("status, held and gone", "status p.yaml --to 2024-03-02")
	s.step("gc", "gc p.yaml")
}

// steerBackfill uses a range that is far too long to end meanwhile.
func (s *transcript) steerBackfill() {
	s.step("backfill --detach", "backfill p.yaml --from 1990-01-01 --to 2019-12-31 --parallel 1 --detach")
	s.await("backfill list", "1990-01-01")
	s.step("backfill pause", "backfill pause p")
	s.step("backfill list", "backfill list")
	s.step("backfill parallel", "backfill parallel p 2")
	s.step("backfill resume", "backfill resume p")
	s.step("backfill cancel", "backfill cancel p")
}

func (s *transcript) schedules() {
	s.step("schedule set", "schedule set p.yaml")
	s.step("schedule set, unchanged", "schedule set p.yaml")
	s.await("schedule list", "0 2 29 2 *")
	s.step("schedule list", "schedule list")
	s.step("schedule pause", "schedule pause p")
	s.step("schedule resume", "schedule resume p")
	s.step("schedule delete", "schedule delete p")
}

// interrupt signals a run that waits for a worker, once it has said something.
func (s *transcript) interrupt(name string, signal os.Signal) {
	cmd := s.command("run p.yaml --date 2024-03-01 --task-queue nobody")
	stderr, err := cmd.StderrPipe()
	check(s.T, err)
	check(s.T, cmd.Start())
	_, err = bufio.NewReader(stderr).ReadString('\n')
	check(s.T, err)
	s.add("run, "+name, "exit "+strconv.Itoa(stop(cmd, signal)))
}

func (s *transcript) step(label, line string) {
	s.Helper()
	r := s.run(line + " --json")
	s.add(label, "exit "+strconv.Itoa(r.status))
	s.addJSON(label, r.stdout)
}

func (s *transcript) addJSON(label, text string) {
	s.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.Fatalf("%s did not print one JSON value: %v\n%s", label, err, text)
	}
	s.addValue(label+" ", value)
}

// enumerations are the fields whose values scripts compare with fixed words.
var enumerations = []string{".outcome", ".state", ".error_kind", ".kind", ".change", ".recomputed", ".type"}

func (s *transcript) addValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			s.addValue(path+"."+key, field)
		}
	case []any:
		s.add(path, "list")
		for _, element := range value {
			s.addValue(path+"[]", element)
		}
	case float64:
		s.add(path, "number")
	case nil:
		s.add(path, "null")
	default:
		if slices.Contains(enumerations, filepath.Ext(path)) {
			s.add(path, fmt.Sprintf("%q", value))
		} else {
			s.add(path, fmt.Sprintf("%T", value))
		}
	}
}

var (
	metricType  = regexp.MustCompile(`(?m)^# TYPE (idem_\w+) (\w+)$`)
	metricLine  = regexp.MustCompile(`(?m)^(idem_\w+)\{(.*)\} `)
	metricLabel = regexp.MustCompile(`\w+="[^"]*"`)
)

func (s *transcript) addMetrics(address string) {
	get := func(path string) string {
		reply, err := http.Get("http://" + address + path)
		check(s.T, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		check(s.T, err)
		s.add("GET "+path, reply.Status)
		return string(body)
	}
	get("/healthz")
	get("/readyz")
	metrics := get("/metrics")
	for _, match := range metricType.FindAllStringSubmatch(metrics, -1) {
		s.add("metric "+match[1], match[2])
	}
	for _, match := range metricLine.FindAllStringSubmatch(metrics, -1) {
		for _, label := range metricLabel.FindAllString(match[2], -1) {
			s.add("metric "+match[1], "label "+strings.ReplaceAll(label, `"`, ""))
		}
	}
}
