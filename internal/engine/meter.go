package engine

import (
	"sync"

	"github.com/idemdata/idem/internal/wire"
)

// meter adds up a transform's progress.
type meter struct {
	mu     sync.Mutex
	now    wire.Progress
	total  int64
	report func(wire.Progress)
}

func (m *meter) begin(stage string) {
	m.update(func() { m.now = wire.Progress{Stage: stage, Total: m.total} })
}

func (m *meter) stage(name string) { m.update(func() { m.now.Stage = name }) }

func (m *meter) add(bytes, rows int64) {
	m.update(func() { m.now.Bytes, m.now.Rows = m.now.Bytes+bytes, m.now.Rows+rows })
}

func (m *meter) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	if m.report != nil {
		m.report(m.now)
	}
}
