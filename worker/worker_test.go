package worker_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

// doomedWorker, as its first argument, turns the test program into a worker whose step never ends.
const doomedWorker = "doomed-worker"

func runDoomedWorker(address, queue, dir string) {
	c, err := client.Dial(client.Options{HostPort: address, Logger: log.NewStructuredLogger(quiet)})
	if err == nil {
		_, err = worker.Start(context.Background(), c, worker.Options{Paths: []string{dir}, TaskQueue: queue, Logger: quiet, Steps: []worker.Step{{
			Name: "gate", Version: "1", Run: func(context.Context, worker.Date, arrow.RecordBatch) (arrow.RecordBatch, error) {
				fmt.Println("transforming")
				select {}
			},
		}}})
	}
	if err != nil {
		panic(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test, should it fail to kill us
	os.Exit(1)
}

func TestAnotherWorkerFinishesTheDateOfOneThatIsKilled(t *testing.T) {
	s := newSite(t)
	s.input(3, d1)
	doomed := exec.CommandContext(s.ctx, os.Args[0], doomedWorker, address, s.name, s.dir)
	doomed.Stderr = os.Stderr
	_, err := doomed.StdinPipe()
	s.must(err)
	said, err := doomed.StdoutPipe()
	s.must(err)
	s.must(doomed.Start())
	p, err := s.starter.Local(s.load())
	s.must(err)
	ended := s.runAside(s.ctx, p, d1)
	_, err = bufio.NewReader(said).ReadString('\n')
	s.must(err)
	s.must(doomed.Process.Kill())
	killed := time.Now()
	_ = doomed.Wait()
	equal(t, "published after the kill", s.published(), "")

	s.startWorker()
	result := <-ended
	s.must(result.err)
	t.Logf("taken over in %v", time.Since(killed))
	equal(t, "rows", result.RowsWritten, 3)
	equal(t, "activities", s.activities(s.name+"/"+d1), fourActivities)
}

func (s *site) get(w *worker.Worker, path string) (int, string) {
	s.Helper()
	reply, err := http.Get("http://" + w.HTTPAddress() + path)
	s.must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	s.must(err)
	return reply.StatusCode, string(body)
}

func withHTTP(o *worker.Options) { o.HTTPAddress = "127.0.0.1:0" }

func TestStopLetsATransformFinish(t *testing.T) {
	s := newSite(t)
	s.input(1, d1)
	w, step := s.startWorker(withHTTP, func(o *worker.Options) { o.DrainTimeout = waitTimeout }), s.shut("step "+d1)
	p, err := s.starter.Local(s.load())
	s.must(err)
	ended := s.runAside(s.ctx, p, d1)
	s.reach(step)
	stopped := make(chan error)
	go func() { stopped <- w.Stop() }()
	s.eventually("draining", func() bool {
		status, _ := s.get(w, "/readyz")
		return status == http.StatusServiceUnavailable
	})
	step.open <- nil
	s.must(<-stopped)

	s.startWorker()
	equal(t, "outcome", (<-ended).Outcome, workflows.Published)
	for _, event := range s.history(s.name+"/"+d1, "") {
		if attempt := event.GetActivityTaskStartedEventAttributes().GetAttempt(); attempt > 1 {
			t.Errorf("an activity took %d attempts", attempt)
		}
	}
}

func TestTransformsTakeTurns(t *testing.T) {
	s := newSite(t)
	s.input(1, d1, d2)
	p, step := s.serve(func(o *worker.Options) { o.MaxTransforms = 1 }), s.shut("step "+d1)
	first := s.runAside(s.ctx, p, d1)
	s.reach(step)
	waited := false
	_, err := p.Run(s.ctx, workflows.RunDateInput{Date: d2}, func(p starter.Progress) {
		if !waited && strings.Contains(p.Stage, "waiting for its turn") {
			waited = true
			step.open <- nil
		}
	})
	s.must(err)
	equal(t, "waited", waited, true)
	s.must((<-first).err)
}

func TestFilesAreFollowedAndCounted(t *testing.T) {
	s := newSite(t)
	s.input(3, d1)
	w := s.startWorker(withHTTP)
	p, err := s.starter.Find(s.ctx, s.name)
	s.must(err)

	step := s.shut("step " + d1)
	ended := s.runAside(s.ctx, p, d1)
	s.reach(step)
	s.write(s.name+".yaml", "source: {path: 'in/{date}.csv'}\ntransform: [{filter: id > 1}]\nsink: {path: 'out/{date}'}\n")
	_, err = s.starter.Check(s.ctx, s.load())
	s.must(err)
	step.open <- nil
	equal(t, "rows of the run that began before the edit", (<-ended).RowsWritten, 3)
	equal(t, "rows after the edit", s.run(p, d1).RowsWritten, 2)

	s.write(s.name+".yaml", "sorce: {}\n")
	s.write("other.yml", "source: {path: 'in/{date}.csv'}\nsink: {path: 'other/{date}'}\n")
	s.eventually("the new file", func() bool { return len(w.Pipelines()) == 2 })
	equal(t, "after a broken edit", s.run(p, d1).Outcome, workflows.Unchanged)
	equal(t, "reports of it", strings.Count(s.logs.String(), "last sound version stays"), 1)

	_, metrics := s.get(w, "/metrics")
	mentions(t, metrics, `idem_dates_total{outcome="published",pipeline="`+s.name+`"} 2`, `idem_rows_total{kind="staged",pipeline="`+s.name+`"} 5`, "idem_pipeline_files_broken 1")
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := s.get(w, path)
		equal(t, path, status, http.StatusOK)
	}

	s.must(os.Remove(s.file()))
	_, err = p.Run(s.ctx, workflows.RunDateInput{Date: d1}, nil)
	mentions(t, err, "the worker holds other")
}

func TestStartRefusesWrongSettings(t *testing.T) {
	s := newSite(t)
	const sound = "name: twin\nsource: {path: in.csv}\nsink: {path: 'out/{date}'}\n"
	s.write("twins/a.yaml", sound)
	s.write("twins/b.yaml", sound)
	s.write("broken/a.yaml", "sorce: {}\n")
	in := func(path string) worker.Options { return worker.Options{Paths: []string{filepath.Join(s.dir, path)}} }
	for want, options := range map[string]worker.Options{
		"has no pipeline": {},
		"cannot read":     in("absent"),
		"both define":     in("twins"),
		"sorce":           in("broken"),
		`"gate"`:          in(s.name + ".yaml"),
		"a version":       {Paths: []string{s.dir}, Steps: []worker.Step{{Name: "gate"}}},
		"sink":            {Pipelines: []*pipeline.Pipeline{{Name: "bare"}}},
	} {
		options.Logger = quiet
		_, err := worker.Start(s.ctx, s.client, options)
		mentions(t, err, want)
		equal(t, want, fault.KindOf(err), fault.Settings)
	}
}
