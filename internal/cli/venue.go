package cli

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"

	"github.com/idemdata/idem/internal/embedded"
	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
)

// venueFlags say where a command's workflows run.
type venueFlags struct {
	clusterFlags
	ui     bool
	uiPort int

	// ownWorker brings a worker to a cluster too, and lasting rules out a private server.
	ownWorker, lasting bool
	// meanwhile, if set, gets work done while this process's own worker starts.
	meanwhile func(context.Context)
}

func (f *venueFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.ui, "ui", false, "show the private server in the Temporal Web UI, and keep it open until Ctrl-C")
	cmd.Flags().IntVar(&f.uiPort, "ui-port", 0, "with --ui: the `PORT` to serve it on (default: a free one)")
	f.clusterFlags.register(cmd)
}

// venue is where a command's workflows run: on a cluster or a private server,
// with that cluster's workers or one of its own.
type venue struct {
	app      *app
	client   client.Client
	starter  *starter.Starter
	pipeline *starter.Pipeline
	worker   *worker.Worker
	uiURL    string
}

func (a *app) openVenue(ctx context.Context, p *pipeline.Pipeline, f *venueFlags) (*venue, error) {
	cluster, err := f.cluster()
	if err != nil {
		return nil, err
	}
	private := cluster.HostPort == "" && !f.lasting
	switch {
	case f.ui && !private:
		return nil, usagef("--ui shows a private server, and this command uses one that keeps running: open that server's own Web UI")
	case f.uiPort != 0 && !f.ui:
		return nil, usagef("--ui-port needs --ui")
	case private && f.namespace != "" && f.namespace != embedded.Namespace:
		return nil, usagef("--namespace needs a cluster: name one with --address")
	}
	if f.meanwhile != nil && (private || f.ownWorker) {
		go f.meanwhile(ctx)
	}

	v, queue := &venue{app: a}, f.taskQueue
	switch {
	case private:
		err = v.startPrivate(ctx, f)
	case f.ownWorker:
		tag := strings.ToLower(rand.Text()[:10])
		queue = "idem-" + p.Name + "-" + tag
		cluster.Interceptors = append(cluster.Interceptors, &privateIDs{suffix: "/" + tag})
		v.client, err = a.dial(ctx, cluster, a.logger(silent))
	default:
		v.client, err = a.dialLasting(ctx, &f.clusterFlags, a.logger(silent))
	}
	if err != nil {
		return nil, err
	}
	v.starter = a.newStarter(v.client, queue)
	if private || f.ownWorker {
		err = v.bringWorker(ctx, p, queue)
	} else {
		v.pipeline, err = v.starter.Check(ctx, p)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// startPrivate starts a server that is never stopped: it ends with the process.
func (v *venue) startPrivate(ctx context.Context, f *venueFlags) error {
	server, c, err := v.app.startServer(ctx, embedded.Options{Minimal: !f.ui, UI: f.ui, UIPort: f.uiPort}, v.app.logger(silent))
	if err != nil {
		return err
	}
	if v.client, v.uiURL = c, server.UIURL(); v.uiURL != "" {
		v.app.notef("Web UI: %s", v.uiURL)
	}
	return nil
}

func (v *venue) bringWorker(ctx context.Context, p *pipeline.Pipeline, queue string) (err error) {
	v.worker, err = worker.Start(ctx, v.client, worker.Options{
		Pipelines: []*pipeline.Pipeline{p}, Steps: v.app.Steps, TaskQueue: queue, Logger: v.app.logger(silent),
		// It stops once the workflow has ended, when nobody wants what is still under way.
		DrainTimeout: time.Millisecond,
	})
	if err == nil {
		v.pipeline, err = v.starter.Local(p)
	}
	return err
}

// leave ends the command with err. With --ui it first waits for Ctrl-C, which does not change the exit status.
func (v *venue) leave(ctx context.Context, err error) error {
	if v.uiURL != "" && ctx.Err() == nil {
		if err != nil {
			v.app.report(err)
			err = reported{err}
		}
		v.app.idle.Store(true)
		v.app.notef("The Web UI stays open at %s until you press Ctrl-C.", v.uiURL)
		<-ctx.Done()
	}
	v.close()
	return err
}

func (v *venue) close() {
	if v.worker != nil {
		if err := v.worker.Stop(); err != nil {
			v.app.warnf("tidying up: %v", err)
		}
	}
	v.client.Close()
}

// abandonedAfter ends a workflow whose command was killed, since no other worker will ever poll its queue.
const abandonedAfter = 7 * 24 * time.Hour

// privateIDs keeps a command's workflow IDs to itself. Pipelines given by flags
// share one name, so on a cluster they would otherwise wait for each other.
type privateIDs struct {
	interceptor.ClientInterceptorBase
	suffix string
}

func (p *privateIDs) InterceptClient(next interceptor.ClientOutboundInterceptor) interceptor.ClientOutboundInterceptor {
	return &suffixedIDs{ClientOutboundInterceptorBase: interceptor.ClientOutboundInterceptorBase{Next: next}, suffix: p.suffix}
}

type suffixedIDs struct {
	interceptor.ClientOutboundInterceptorBase
	suffix string
}

func (s *suffixedIDs) ExecuteWorkflow(ctx context.Context, in *interceptor.ClientExecuteWorkflowInput) (client.WorkflowRun, error) {
	in.Options.ID += s.suffix
	in.Options.WorkflowExecutionTimeout = abandonedAfter
	return s.Next.ExecuteWorkflow(ctx, in)
}
