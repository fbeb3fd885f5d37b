package s3folder

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// Sweep implements sink.Sink.
func (s *Sink) Sweep(ctx context.Context, date period.Period) error {
	if entry, err := s.Entry(ctx, date); err != nil || entry.ID == "" {
		return err
	}
	v, err := s.change(ctx, date, func(ctx context.Context, v *visit) error { return v.resolve(ctx) })
	if err != nil {
		return err
	}
	return v.sweep(ctx)
}

// tidy sweeps for a step that does not depend on it. What it cannot delete
// stays garbage, and Sweep says why.
func (v *visit) tidy(ctx context.Context) { _ = v.sweep(ctx) }

// sweep needs no lock, because what an entry calls garbage no later entry can need.
// All that a lost entry left stays: here its retired versions are named like staging.
func (v *visit) sweep(ctx context.Context) error {
	// Only the stored entry may condemn anything, not a change that failed to be saved.
	entry, err := ledger.DecodeEntry(v.stored, v.entryPath())
	if err != nil || entry.ID == "" {
		return err
	}
	// An upload may be all that a killed attempt left. Not every policy or store allows listing them.
	_ = v.store.AbortUploads(ctx, v.dir, func(name string) bool {
		h, ok := fileset.HandleOf(name)
		return ok && entry.Garbage(h)
	})
	kept, err := v.kept(ctx, "")
	for _, h := range slices.Sorted(maps.Keys(kept)) {
		if err == nil && entry.Garbage(h) {
			err = v.delete(ctx, h, kept[h])
		}
	}
	return err
}

// kept returns the objects of each version whose handle starts with prefix.
func (v *visit) kept(ctx context.Context, prefix ledger.Handle) (map[ledger.Handle][]store.Object, error) {
	kept := map[ledger.Handle][]store.Object{}
	for o, err := range v.store.Walk(ctx, v.data(prefix)) {
		if err != nil {
			return nil, err
		}
		name, _, _ := strings.Cut(o.Path[len(v.dir)+1:], "/")
		if h, ok := fileset.HandleOf(name); ok {
			kept[h] = append(kept[h], o)
		}
	}
	return kept, nil
}

func (v *visit) remove(ctx context.Context, h ledger.Handle) error {
	kept, err := v.kept(ctx, h)
	if err != nil {
		return err
	}
	return v.delete(ctx, h, kept[h])
}

func (v *visit) delete(ctx context.Context, h ledger.Handle, objects []store.Object) error {
	var paths []string
	for _, o := range objects {
		paths = append(paths, o.Path)
	}
	if err := v.store.Delete(ctx, paths...); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "deleted garbage")
	return nil
}

// Stored implements sink.Viewer. The published version has a copy among them.
func (s *Sink) Stored(ctx context.Context, date period.Period) ([]sink.Stored, error) {
	kept, err := s.visit(date).kept(ctx, "")
	var stored []sink.Stored
	for _, h := range slices.Sorted(maps.Keys(kept)) {
		one := sink.Stored{Handle: h}
		for _, o := range kept[h] {
			one.Bytes += o.Size
		}
		stored = append(stored, one)
	}
	return stored, err
}
