package folder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Sweep implements sink.Sink.
func (s *Sink) Sweep(ctx context.Context, date period.Period) error {
	if !exists(s.shelf(date).dir) {
		return nil
	}
	return s.withTurn(ctx, date, func(t *turn) error {
		if err := t.resolve(ctx); err != nil {
			return err
		}
		return t.sweep(ctx)
	})
}

// tidy sweeps for a step that does not depend on it. What it cannot delete
// stays garbage, and Sweep says why.
func (t *turn) tidy(ctx context.Context) { _ = t.sweep(ctx) }

func (t *turn) sweep(ctx context.Context) error {
	// Only the stored entry may condemn anything, not a change that failed to be saved.
	entry, err := t.readEntry()
	if err != nil {
		return err
	}
	names, err := os.ReadDir(t.dir)
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		path := filepath.Join(t.dir, name.Name())
		switch h, _ := fileset.HandleOf(name.Name()); {
		case strings.HasSuffix(path, tempExt):
			err = os.RemoveAll(path)
		case entry.Garbage(h), lostStaging(&entry, h):
			err = discard(path)
		case entry.Current != nil && path == t.data(entry.Current.Home):
			err = discard(path) // staging that turned out to be what was published already
		default:
			continue
		}
		failures = append(failures, err)
		sink.Checkpoint(ctx, "deleted garbage")
	}
	return errors.Join(failures...)
}

// lostStaging reports whether h is staging whose entry was lost, and which no
// run can therefore commit. On disk a retired version never has such a name.
func lostStaging(e *ledger.Entry, h ledger.Handle) bool {
	f, ok := h.Fence()
	return ok && f.Ledger != e.ID && h != f.Retiring()
}

// discard takes the name away first, so that nothing half deleted bears it and
// an attempt that is still writing there fails.
func discard(path string) error {
	if err := os.Rename(path, path+tempExt); err != nil && !absent(err) {
		return err
	}
	return os.RemoveAll(path + tempExt)
}
