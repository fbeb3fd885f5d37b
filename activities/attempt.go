package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/idemdata/idem/internal/progress"
	"github.com/idemdata/idem/internal/wire"
)

// attempt is one execution of an activity.
type attempt struct {
	ctx      context.Context
	cleanUps []func()
	tracker  *progress.Tracker
}

// nothing is the result of an activity that has none.
type nothing = *struct{}

func (a *attempt) atEnd(cleanUp func()) { a.cleanUps = append(a.cleanUps, cleanUp) }

func (a *attempt) end() {
	for _, cleanUp := range slices.Backward(a.cleanUps) {
		cleanUp()
	}
}

// report sets what the next heartbeat carries.
func (a *attempt) report(p wire.Progress) { a.tracker.Set(p) }

func (a *attempt) latest() wire.Progress {
	p, stalled := a.tracker.Get()
	if stalled >= time.Minute {
		p.Stage += fmt.Sprintf(", with no progress for %d min", stalled/time.Minute)
	}
	return p
}

var errStopping = errors.New("the worker stopped before it could begin")

// take holds a slot for a pipeline until the attempt ends.
func (a *attempt) take(s *slots, pipeline string) error {
	c := s.claim(pipeline)
	a.atEnd(func() { s.release(c) })
	select {
	case <-c.granted:
		return nil
	default:
	}
	a.report(wire.Progress{Stage: "waiting for its turn on the worker", Waiting: true})
	select {
	case <-c.granted:
		a.report(wire.Progress{})
		return nil
	case <-activity.GetWorkerStopChannel(a.ctx):
		return errStopping
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
}

// heartbeater sends the heartbeats of a worker's attempts.
type heartbeater struct{ attempts atomic.Int64 }

// interval is short enough for a progress bar and a prompt Ctrl-C, and grows
// with the number of attempts so that together they stay a light load.
func (p *heartbeater) interval() time.Duration {
	return min(max(time.Duration(p.attempts.Load())*20*time.Millisecond, 250*time.Millisecond), 3*time.Second)
}

// start sends heartbeats until stop is called. It calls the server itself: the SDK
// throttles heartbeats, and with a short throttle it abandons an attempt
// whenever one reply takes a second.
func (p *heartbeater) start(a *attempt) (stop func()) {
	p.attempts.Add(1)
	ctx, cancel := context.WithCancel(a.ctx)
	info, server := activity.GetInfo(ctx), activity.GetClient(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(p.interval()):
			}
			if err := server.RecordActivityHeartbeat(ctx, info.TaskToken, a.latest()); shouldStop(err) {
				activity.RecordHeartbeat(a.ctx, a.latest()) // lets the SDK hear it too, and cancel the attempt
			}
		}
	})
	return func() {
		cancel()
		done.Wait()
		p.attempts.Add(-1)
	}
}

// shouldStop reports whether a heartbeat's reply says that the attempt should stop.
func shouldStop(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone || temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset)
}
