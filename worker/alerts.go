package worker

import (
	"context"
	"time"

	"github.com/idemdata/idem/internal/alert"
	"github.com/idemdata/idem/internal/watcher"
	"github.com/idemdata/idem/pipeline"
)

// remindAfter is how often a watcher is signalled without cause, which starts it again if somebody has ended it.
const remindAfter = 15 * time.Minute

// keepWatchers signals the watcher of each pipeline that has a webhook: at first, after an
// edit, and after a date has succeeded. It returns when the worker stops.
func (w *Worker) keepWatchers() {
	type signal struct {
		pipeline *pipeline.Pipeline
		at       time.Time
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-w.stopping
		cancel()
	}()
	last, warned := map[string]signal{}, map[string]*pipeline.Pipeline{}
	for ctx.Err() == nil {
		for _, p := range append(w.files.pipelines(), w.options.Pipelines...) {
			_, succeeded := w.monitor.successes.LoadAndDelete(p.Name)
			if was := last[p.Name]; p.Alerts.Webhook == "" || !succeeded && was.pipeline == p && time.Since(was.at) < remindAfter {
				continue
			}
			if err := alert.CheckWebhook(p.Alerts.Webhook); err != nil && warned[p.Name] != p {
				warned[p.Name] = p
				w.options.Logger.Error("alerts cannot be posted", "pipeline", p.Name, "error", err)
			}
			delete(last, p.Name)
			if watcher.Signal(ctx, w.client, w.options.TaskQueue, p.Name, nil) == nil {
				last[p.Name] = signal{p, time.Now()}
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
