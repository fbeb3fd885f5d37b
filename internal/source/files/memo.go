package files

import (
	"context"
	"sync"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/raw"
)

// memo computes each key's value once, however many goroutines ask for it.
// Bad data is remembered too, since a key names content. Other errors are not.
type memo[V any] struct {
	// limit is how many keys are kept before all are forgotten.
	limit int

	mu    sync.Mutex
	calls map[string]*call[V]
}

type call[V any] struct {
	done  chan struct{}
	value V
	err   error
}

func (c *call[V]) cacheable() bool { return c.err == nil || fault.KindOf(c.err) == fault.Data }

// run turns a panic into the call's error, which those who wait for it then get too.
func (c *call[V]) run(compute func() (V, error)) {
	defer raw.Recover(&c.err)
	c.value, c.err = compute()
}

func (m *memo[V]) get(ctx context.Context, key string, compute func() (V, error)) (V, error) {
	for {
		c, first := m.join(key)
		if first {
			c.run(compute)
			if !c.cacheable() {
				m.forget(key)
			}
			close(c.done)
			return c.value, c.err
		}
		select {
		case <-c.done:
			if c.cacheable() {
				return c.value, c.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

func (m *memo[V]) join(key string) (c *call[V], first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c, ok := m.calls[key]; ok {
		return c, false
	}
	if m.calls == nil || len(m.calls) >= m.limit {
		m.calls = map[string]*call[V]{}
	}
	c = &call[V]{done: make(chan struct{})}
	m.calls[key] = c
	return c, true
}

func (m *memo[V]) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.calls, key)
}
