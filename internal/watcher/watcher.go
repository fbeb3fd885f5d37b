// Package watcher is the way to a pipeline's Alerts workflow, which keeps its incidents: how it is
// started and signalled, and what it passes to its activities. Fields are only ever added.
package watcher

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/internal/alert"
	"github.com/idemdata/idem/internal/wire"
)

// The names of the workflow and of its one signal, which carries an alert.Failure or null.
const (
	Workflow   = "Alerts"
	SignalName = "check"
)

// Check is the input of the workflow, and of CheckAlerts.
type Check struct {
	Pipeline string          `json:"pipeline"`
	State    alert.State     `json:"state,omitzero"`
	Failures []alert.Failure `json:"failures,omitempty"`
	// Answered is when a worker last held the pipeline.
	Answered time.Time `json:"answered,omitzero"`
}

// Checked is the result of CheckAlerts.
type Checked struct {
	State alert.State `json:"state,omitzero"`
	// NextDue is when the next date has to be published, if one has to.
	NextDue time.Time `json:"next_due,omitzero"`
	// Off says that the pipeline has no webhook any more.
	Off bool `json:"off,omitempty"`
}

// ID returns the workflow ID of a pipeline's watcher. Each task queue has its own, since its workers may hold another pipeline of that name.
func ID(queue, pipeline string) string { return wire.DateWorkflowID(pipeline, "alerts/"+queue) }

// Signal has a pipeline's watcher look at its dates, and starts it if need be. failure may be nil.
func Signal(ctx context.Context, c client.Client, queue, pipeline string, failure *alert.Failure) error {
	options := client.StartWorkflowOptions{TaskQueue: queue, StaticSummary: "Watch " + pipeline + " for failed and late dates"}
	_, err := c.SignalWithStartWorkflow(ctx, ID(queue, pipeline), SignalName, failure, options, Workflow, Check{Pipeline: pipeline})
	return err
}
