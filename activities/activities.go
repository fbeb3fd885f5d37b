// Package activities is the edge between Temporal and the work of a run: each
// activity looks its pipeline up, heartbeats, and sorts errors for Temporal.
//
// Most programs want package worker, which adds pipeline files, metrics and draining.
package activities

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/semaphore"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/gostep"
	"github.com/idemdata/idem/internal/progress"
	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/internal/wire"
)

// Step is a transformation written in Go, which a pipeline names with "go: NAME".
type Step struct {
	Name string
	// Version must change whenever Run would give other rows. That makes the dates it produced stale.
	Version string
	// Run turns each batch of a date's rows into another, and is called at least
	// once a date. It borrows rows and gives up its reference to the result, which
	// may be rows itself. The result must depend on the arguments alone. Several
	// dates may call it at once.
	Run func(ctx context.Context, date Date, rows arrow.RecordBatch) (arrow.RecordBatch, error)
}

// Date is the period that a run is for.
type Date struct {
	// Name is spelt as in results, such as 2021-05-19, and RunID as in folders, such as 20210519.
	Name, RunID string
	// The period holds the instants from Start up to, but not including, End. Both are in the pipeline's zone.
	Start, End time.Time
}

// Options configures a Set.
type Options struct {
	Steps []Step
	// MaxTransforms bounds the dates that are transformed at once. The default is 1. While
	// long work fills them, one more date may run, of a pipeline that has no share in it.
	MaxTransforms int
	// Refresh, if set, is called before new work looks its pipeline up. It may call Hold and Drop.
	Refresh func()
}

// Set is the activities of one worker, with the pipelines that they serve. It is safe for concurrent use.
type Set struct {
	registry    registry
	funcs       map[string]transform.Func
	refresh     func()
	heartbeater heartbeater
	index       attributeProbe
	reads       *slots
	transforms  *slots
	waits       *semaphore.Weighted
}

// New returns a Set that holds no pipeline yet.
func New(options Options) (*Set, error) {
	taken := map[string]bool{}
	for _, step := range options.Steps {
		if step.Name == "" || step.Version == "" || step.Run == nil {
			return nil, fault.Errorf(fault.Settings, "the Go step %q needs a name, a version and a function", step.Name)
		}
		if taken[step.Name] {
			return nil, fault.Errorf(fault.Settings, "two Go steps are named %q: rename one", step.Name)
		}
		taken[step.Name] = true
	}
	n := max(options.MaxTransforms, 1)
	return &Set{
		funcs: gostep.Funcs(options.Steps), refresh: options.Refresh,
		// Reads mostly wait for storage. Waits are bounded so that they cannot take all of a worker's room.
		transforms: &slots{limit: n}, reads: &slots{limit: max(4*n, 16)}, waits: semaphore.NewWeighted(300),
	}, nil
}

// Register adds the activities to a Temporal worker.
func (s *Set) Register(r worker.ActivityRegistry) {
	register(r, s, wire.ActivityRead, s.read)
	register(r, s, wire.ActivityTransform, s.transform)
	register(r, s, wire.ActivityClear, s.clearPartition)
	register(r, s, wire.ActivityWrite, s.write)
	register(r, s, wire.ActivityAbort, s.abortCommit)
	register(r, s, wire.ActivityDescribe, s.describe)
	register(r, s, wire.ActivityPlanBackfill, s.planBackfill)
	register(r, s, wire.ActivityListDates, s.listDates)
	register(r, s, wire.ActivityListFlow, s.listFlow)
	register(r, s, wire.ActivityAwaitRun, s.awaitRun)
	register(r, s, wire.ActivityPlanTick, s.planTick)
	register(r, s, wire.ActivityFindOwed, s.findOwed)
	register(r, s, wire.ActivityExpire, s.expireDates)
	register(r, s, wire.ActivityListTargets, s.listTargets)
	register(r, s, wire.ActivityRestage, s.restage)
	register(r, s, wire.ActivityRunTogether, s.runTogether)
	register(r, s, wire.ActivityReportFailure, s.reportFailure)
	register(r, s, wire.ActivityCheckAlerts, s.checkAlerts)
	register(r, s, wire.ActivityPostAlert, s.postAlert)
}

// register wraps what every activity has in common around one.
func register[In, Out any](r worker.ActivityRegistry, s *Set, name string, work func(*attempt, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		a := &attempt{}
		a.ctx, a.tracker = progress.Track(ctx)
		defer a.end()
		a.atEnd(s.heartbeater.start(a))
		out, err := work(a, in)
		return out, forTemporal(ctx, err)
	}, activity.RegisterOptions{Name: name})
}
