package embedded

import (
	"context"
	"net"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/server/chasm"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/visibility/manager"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/resource"
	"go.temporal.io/server/service/frontend"
	"go.temporal.io/server/service/history"
	"go.temporal.io/server/service/history/replication"
	"go.temporal.io/server/service/matching"
	"go.temporal.io/server/service/worker"
	"go.temporal.io/server/temporal"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

type listeners = map[primitives.ServiceName]net.Listener

// newServices assembles the server from Temporal's modules. Unlike
// temporal.NewServer, it gives the services listeners that are already open,
// builds them side by side, and never exports traces.
func newServices(o Options, db *config.SQL, open listeners) (*temporal.ServerFx, error) {
	// Fixed members spare the services a round of gossip to find each other.
	hosts := map[primitives.ServiceName]static.Hosts{}
	for name, l := range open {
		hosts[name] = static.SingleLocalHost(reachableAt(l))
	}
	names := []string{string(primitives.FrontendService), string(primitives.HistoryService), string(primitives.MatchingService)}
	if !o.Minimal {
		names = append(names, string(primitives.WorkerService))
	}
	return temporal.NewServerFx(
		fx.Options(
			fx.Provide(
				temporal.NewServerFxImpl,
				temporal.ServerOptionsProvider,
				temporal.TaskCategoryRegistryProvider,
				temporal.ApplyClusterMetadataConfigProvider,
				resource.ArchivalMetadataProvider,
				func(common temporal.ServiceProviderParamsCommon) (builtServices, error) {
					return buildServices(common, open, o.Minimal)
				},
			),
			fx.Supply([]trace.SpanExporter(nil)),
			dynamicconfig.Module,
			chasm.Module,
			serialization.Module,
			quietFx,
			fx.Invoke(temporal.ServerLifetimeHooks),
		),
		temporal.WithConfig(serverConfig(db, open)),
		temporal.ForServices(names),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(newLogger(o.Logger)),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithDynamicConfigClient(tuning(o.Minimal)),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
	)
}

var quietFx = fx.WithLogger(func() fxevent.Logger { return fxevent.NopLogger })

type builtServices struct {
	fx.Out
	Services []*temporal.ServicesMetadata `group:"services,flatten"`
}

func buildServices(common temporal.ServiceProviderParamsCommon, open listeners, minimal bool) (builtServices, error) {
	modules := map[primitives.ServiceName]fx.Option{
		primitives.FrontendService: fx.Options(fx.Supply(common.CustomFrontendInterceptors), frontend.Module),
		primitives.HistoryService:  fx.Options(history.QueueModule, history.Module, replication.Module),
		primitives.MatchingService: matching.Module,
		primitives.WorkerService:   worker.Module,
	}
	built := builtServices{Services: make([]*temporal.ServicesMetadata, len(common.ServiceNames))}
	var group errgroup.Group
	next := 0
	for name := range common.ServiceNames {
		slot := &built.Services[next]
		next++
		group.Go(func() error {
			options := []fx.Option{
				common.GetCommonServiceOptions(name),
				modules[name],
				fx.Decorate(func() net.Listener { return open[name] }),
				quietFx,
			}
			if name == primitives.FrontendService {
				options = append(options, fx.Decorate(func(o frontend.GrpcServerOptions) frontend.GrpcServerOptions {
					o.Options = withStreamWorkers(o.Options)
					return o
				}))
			} else if name != primitives.WorkerService {
				options = append(options, fx.Decorate(withStreamWorkers))
			}
			if minimal && name != primitives.MatchingService {
				options = append(options, fx.Decorate(func(m manager.VisibilityManager) manager.VisibilityManager { return noVisibility{m} }))
			}
			app := fx.New(options...)
			*slot = temporal.NewService(app, name, common.Logger).Services
			return app.Err()
		})
	}
	return built, group.Wait()
}

// withStreamWorkers has gRPC reuse goroutines. The server's calls go so deep that
// growing a new stack for each took an eighth of its time.
func withStreamWorkers(options []grpc.ServerOption) []grpc.ServerOption {
	return append(options, grpc.NumStreamWorkers(16))
}

// noVisibility drops the records from which workflows are listed.
type noVisibility struct{ manager.VisibilityManager }

// ListWorkflowExecutions fails in a way that no client retries, since retrying would cost every run a second.
func (noVisibility) ListWorkflowExecutions(
	context.Context, *manager.ListWorkflowExecutionsRequestV2,
) (*manager.ListWorkflowExecutionsResponse, error) {
	return nil, serviceerror.NewFailedPrecondition("this server lists no workflows")
}

func (noVisibility) RecordWorkflowExecutionStarted(context.Context, *manager.RecordWorkflowExecutionStartedRequest) error {
	return nil
}

func (noVisibility) RecordWorkflowExecutionClosed(context.Context, *manager.RecordWorkflowExecutionClosedRequest) error {
	return nil
}

func (noVisibility) UpsertWorkflowExecution(context.Context, *manager.UpsertWorkflowExecutionRequest) error {
	return nil
}

func (noVisibility) DeleteWorkflowExecution(context.Context, *manager.VisibilityDeleteWorkflowExecutionRequest) error {
	return nil
}
