package database

import (
	"context"
	"sync"
)

// A lane is a part of a server's sessions that is kept for one kind of
// transaction, so that slow ones of another kind cannot hold it up. A
// transaction may wait for one in a later lane, and never for one in its own
// or an earlier. That rules out a deadlock over sessions, also between servers.
type lane int

const (
	// staging waits for rows, which may come from an input or another sink.
	staging lane = iota
	// writing changes a ledger, and may look at inputs and sinks meanwhile.
	writing
	// querying runs the user's SQL.
	querying
	// reading looks at a sink.
	reading
	// nested and innermost are for transactions that begin in the Context of another.
	nested
	innermost
	laneCount
)

var laneSizes = [laneCount]int{staging: 8, writing: 6, querying: 8, reading: 4, nested: 2, innermost: 2}

// MaxSessions is how many sessions this process has at most on one server. It is the sum of the lanes.
const MaxSessions = 30

// lanes holds a token for each open transaction.
type lanes [laneCount]chan struct{}

// servers holds the lanes of each Pooler's server, by its name.
var servers sync.Map

func newLanes(size func(whole int) int) *lanes {
	var all lanes
	for i, whole := range laneSizes {
		all[i] = make(chan struct{}, size(whole))
	}
	return &all
}

// limitsFor returns the lanes that a new DB must pass: its own share, which
// leaves room for others however stuck its pipeline is, and then the server's.
func limitsFor(d Dialect) []*lanes {
	pooler, ok := d.(Pooler)
	if !ok {
		return nil
	}
	shared, _ := servers.LoadOrStore(pooler.Host(), newLanes(func(whole int) int { return whole }))
	return []*lanes{newLanes(func(whole int) int { return whole - whole/4 }), shared.(*lanes)}
}

type (
	laneKey    struct{}
	sparingKey struct{}
)

// Sparing returns a context in which each DB runs one of the user's queries at a time. It is for a
// monitor, whose queries must leave room on the server even beside those of the same pipeline's runs.
func Sparing(ctx context.Context) context.Context { return context.WithValue(ctx, sparingKey{}, true) }

// enter waits for room in a lane. It returns the transaction's context, and the function that makes room again.
func (db *DB) enter(ctx context.Context, l lane) (_ context.Context, leave func(), err error) {
	if outer, ok := ctx.Value(laneKey{}).(lane); ok {
		l = max(outer+1, nested)
	}
	var held []chan struct{}
	leave = func() {
		for _, tokens := range held {
			<-tokens
		}
	}
	var needed []chan struct{}
	if l == querying && len(db.limits) > 0 && ctx.Value(sparingKey{}) != nil {
		needed = append(needed, db.sparing)
	}
	for _, limit := range db.limits {
		if l <= innermost { // the lanes around it keep deeper transactions few
			needed = append(needed, limit[l])
		}
	}
	for _, tokens := range needed {
		select {
		case tokens <- struct{}{}:
			held = append(held, tokens)
		case <-ctx.Done():
			leave()
			return nil, nil, ctx.Err()
		}
	}
	return context.WithValue(ctx, laneKey{}, l), leave, nil
}
