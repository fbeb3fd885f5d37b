package worker

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/activity"

	"github.com/idemdata/idem/internal/progress"
)

// firstWarning is how long an attempt stands still before the log says so. It does again each time that has doubled.
const firstWarning = time.Minute

var stalledSeconds = prometheus.NewDesc("idem_stalled_seconds",
	"The longest time for which a running activity has made no progress.", []string{"pipeline"}, nil)

// stalls reports the attempts that make no progress, in the log and as a Prometheus collector.
type stalls struct {
	// trackers has the tracker of each running attempt as a key.
	trackers sync.Map
}

func (s *stalls) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- stalledSeconds }

func (s *stalls) Collect(metrics chan<- prometheus.Metric) {
	longest := map[string]time.Duration{}
	for key := range s.trackers.Range {
		tracker := key.(*progress.Tracker)
		if _, stalled := tracker.Get(); tracker.Pipeline() != "" {
			longest[tracker.Pipeline()] = max(longest[tracker.Pipeline()], stalled)
		}
	}
	for pipeline, stalled := range longest {
		metrics <- prometheus.MustNewConstMetric(stalledSeconds, prometheus.GaugeValue, stalled.Seconds(), pipeline)
	}
}

// watchStall follows an attempt until stop is called.
func (m *monitor) watchStall(ctx context.Context, info activity.Info) (_ context.Context, stop func()) {
	ctx, tracker := progress.Track(ctx)
	m.stalls.trackers.Store(tracker, true)
	ended := make(chan struct{})
	go func() {
		for limit, stalled := firstWarning, time.Duration(0); ; {
			select {
			case <-ended:
				return
			case <-time.After(limit - stalled):
			}
			now, still := tracker.Get()
			if stalled = still; stalled >= limit {
				limit *= 2
				m.logger.Warn("activity makes no progress: cancel its workflow if it is stuck, and set timeout in the pipeline",
					"workflow", info.WorkflowExecution.ID, "activity", info.ActivityType.Name, "stage", now.Stage, "for", stalled.Round(time.Second))
			}
		}
	}()
	return ctx, func() {
		close(ended)
		m.stalls.trackers.Delete(tracker)
	}
}
