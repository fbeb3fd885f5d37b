//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/sys/unix"
)

const workerCount = 3

// cluster is a lasting Temporal server, which everyone reaches through a relay.
type cluster struct {
	*relay
	// restarting guards server.
	restarting sync.Mutex
	server     *process
	// workflows holds the IDs of the backfills and rollbacks that may be running.
	workflows sync.Map
}

func (a *arena) startServer() {
	// Its own worker serves another queue, so that all work goes to workers behind gates.
	a.cluster.server = a.start("serve", pipelineFile, "--db", filepath.Join(a.dir, "temporal.db"), "--port", "0", "--no-ui", "--task-queue", "idle")
	address, ok := a.cluster.server.ready()
	if !ok {
		a.fail(crash, "the server does not start: %s", &a.cluster.server.stderr)
	}
	a.cluster.lead(address)
}

// ready waits for a server or a worker to say that it is. A server tells its address too.
func (p *process) ready() (address string, ok bool) {
	select {
	case <-p.spoke:
	case <-p.ended:
	}
	var said struct{ Address, Error string }
	err := json.Unmarshal([]byte(p.stdout.String()), &said)
	return said.Address, err == nil && said.Error == ""
}

// killServer starts another on the same file after a while.
func (a *arena) killServer(down time.Duration) {
	a.cluster.restarting.Lock()
	a.cluster.lead("")
	if !a.cluster.server.kill() {
		a.fail(crash, "the server had ended by itself: %s", &a.cluster.server.stderr)
	}
	a.busy.Go(func() {
		defer a.cluster.restarting.Unlock()
		a.sleep(down)
		a.startServer()
	})
}

// startWorkers keeps workers running, until stop has drained them.
func (a *arena) startWorkers() (stop func()) {
	stopping := make(chan struct{})
	var all sync.WaitGroup
	for range workerCount {
		all.Go(func() {
			for !closed(stopping) && a.ctx.Err() == nil {
				a.superviseWorker(stopping)
			}
		})
	}
	return func() {
		close(stopping)
		all.Wait()
	}
}

func (a *arena) superviseWorker(stopping <-chan struct{}) {
	p := a.start("worker", pipelineFile, "--address", a.cluster.address)
	if _, ok := p.ready(); !ok { // the server may be out of reach, or the disk full
		<-p.ended
		a.sleep(time.Second)
		return
	}
	select {
	case <-p.ended:
		if !p.killed.Load() {
			a.fail(crash, "%s ended by itself: %s", p.name, &p.stderr)
		}
	case <-stopping:
		p.signal(unix.SIGTERM)
		if <-p.ended; p.status() != 0 {
			a.fail(crash, "%s did not stop cleanly: %s", p.name, &p.stderr)
		}
	}
}

// awaitWorkflows waits for all that is running, also for what killed starters began.
func (a *arena) awaitWorkflows() {
	temporal, err := client.NewLazyClient(client.Options{HostPort: a.cluster.address, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		a.fail(brokenTest, "%v", err)
		return
	}
	defer temporal.Close()
	await := func(id string) {
		for a.ctx.Err() == nil && !hasEnded(a.ctx, temporal, id) {
			a.sleep(200 * time.Millisecond)
		}
	}
	for id := range a.cluster.workflows.Range {
		await(id.(string))
	}
	a.cluster.workflows.Clear()
	for date := range dateCount {
		await(pipelineName + "/" + dateName(date))
	}
}

func hasEnded(ctx context.Context, temporal client.Client, id string) bool {
	described, err := temporal.DescribeWorkflowExecution(ctx, id, "")
	_, never := errors.AsType[*serviceerror.NotFound](err)
	return never || err == nil && described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING
}
