package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/workflows"
)

// The dev server lacks the search attributes, and nothing may hang for that.
func TestTemporalCLIAgainstItsDevServer(t *testing.T) {
	t.Parallel()
	address, stop, err := startDevServer(testenv.Program(t, "temporal"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	driveWithCLI(newSiteAt(t, address))
}

func TestTemporalCLIAgainstOurServer(t *testing.T) {
	s := newSite(t)
	driveWithCLI(s)
	for query, want := range map[string]int64{"IdemDate = '" + d1 + "'": 3, "WorkflowType = 'Backfill'": 2, "WorkflowType = 'Scheduled' AND IdemDate = '" + d4 + "'": 1} {
		s.eventually(query, func() bool {
			counted, err := s.client.CountWorkflow(s.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "IdemPipeline = '" + s.name + "' AND " + query})
			s.must(err)
			return counted.GetCount() >= want
		})
	}
}

func startDevServer(program string, flags ...string) (address string, stop func(), err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = free.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	_ = free.Close()
	server := exec.Command(program, append([]string{"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port}, flags...)...)
	server.Env = append(server.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=true")
	if err := server.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if c, err := client.Dial(client.Options{HostPort: address, Logger: quiet}); err == nil {
			_, err = c.ListWorkflow(context.Background(), &workflowservice.ListWorkflowExecutionsRequest{})
			if c.Close(); err == nil {
				return address, stop, nil
			}
		}
	}
	stop()
	return "", nil, errors.New("the dev server did not start")
}

// temporal runs the temporal CLI. In line, NAME stands for the site's name.
func (s *site) temporal(line string) (string, error) {
	args := append(strings.Fields(strings.ReplaceAll(line, "NAME", s.name)), "--address", s.address, "--env-file", s.dir+"/no-env")
	if strings.HasPrefix(line, "workflow execute") {
		// Otherwise it streams the history, and gives up when a busy server refuses its own page token.
		args = append(args, "--output", "jsonl")
	}
	out, err := exec.CommandContext(s.ctx, testenv.Program(s, "temporal"), args...).CombinedOutput()
	return string(out), err
}

func driveWithCLI(s *site) {
	cli := func(line string) string {
		s.Helper()
		out, err := s.temporal(line)
		if err != nil {
			s.Fatalf("temporal %s: %v\n%s", line, err, out)
		}
		return out
	}
	s.define("schedule: {cron: '0 2 * * *'}")
	s.input(1, d1, d2, d3, d4)
	p := s.serve()

	mentions(s, cli(`workflow execute --type RunDate --task-queue NAME --input {"pipeline":"NAME","date":"20240301"}`), `"outcome":"published"`)
	equal(s, "the same date from a starter", s.run(p, d1).Outcome, workflows.Unchanged)
	out, err := s.temporal(`workflow execute --type RunDate --task-queue NAME --input {"pipeline":"NAME","day":"20240301"}`)
	mentions(s, fmt.Sprint(out, err), `unknown field \"day\"`, "exit status 1")

	second, third := s.shut("step "+d2), s.shut("step "+d3)
	const start = `--type Backfill --task-queue NAME --workflow-id NAME-all --input {"pipeline":"NAME","from":"2024-03-01","to":"2024-03-03","parallel":1}`
	cli("workflow start " + start)
	s.reach(second)
	cli("workflow signal --workflow-id NAME-all --name pause")
	cli("workflow signal --workflow-id NAME-all --name parallel --input 2")
	var answer struct{ QueryResult []workflows.Report }
	s.must(json.Unmarshal([]byte(cli("workflow query --workflow-id NAME-all --name progress --output json")), &answer))
	report := answer.QueryResult[0]
	equal(s, "progress", fmt.Sprint(report.Done, report.Total, report.Running, report.Paused, report.Parallel), "1 3 ["+d2+"] true 2")
	mentions(s, cli("workflow query --workflow-id NAME-all --name __temporal_workflow_metadata"), "1 of 3 dates done")
	cli("workflow signal --workflow-id NAME-all --name resume")
	s.reach(third)
	cli("workflow cancel --workflow-id NAME-all")
	mentions(s, s.client.GetWorkflow(s.ctx, s.name+"-all", "").Get(s.ctx, nil), "canceled")
	equal(s, "published after cancelling", s.published(), d1)
	mentions(s, cli("workflow execute "+start), `"published":2`)

	s.setSchedule()
	cli("schedule backfill --schedule-id NAME --start-time 2024-03-05T00:00:00Z --end-time 2024-03-05T23:00:00Z --overlap-policy BufferAll")
	s.eventually("the Schedule's date", func() bool { return strings.HasSuffix(s.published(), d4) })

	// The first firings of the series fail for want of input, and it goes on.
	s.define()
	now := time.Now().UTC()
	yesterday, today := now.AddDate(0, 0, -1).Format(time.DateOnly), now.Format(time.DateOnly)
	command := exec.CommandContext(s.ctx, testenv.Program(s, "temporal"), "workflow", "start", "--address", s.address, "--env-file", s.dir+"/no-env",
		"--type", "Scheduled", "--task-queue", s.name, "--workflow-id", s.name+"-cron", "--cron", "@every 1s", "--input", `{"pipeline":"`+s.name+`"}`)
	s.must(command.Run())
	s.eventually("a failed firing", func() bool { return strings.Contains(s.logs.String(), "kind=NotArrived") })
	s.input(1, yesterday, today) // in case midnight passes
	s.eventually("the cron workflow's date", func() bool { return !strings.HasSuffix(s.published(), d4) })
	cli("workflow terminate --workflow-id NAME-cron")
}
