package s3folder

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/idemdata/idem/internal/commit"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// List implements commit.Tx. All that a lost entry left stays, because here its
// retired versions are named like staging.
func (v *visit) List(ctx context.Context) ([]commit.Item, error) {
	// An upload may be all that a killed attempt left. Not every policy or store allows listing them.
	_ = v.store.AbortUploads(ctx, v.dir, func(name string) bool {
		h, ok := fileset.HandleOf(name)
		return ok && v.entry.Garbage(h)
	})
	kept, err := v.kept(ctx, "")
	var items []commit.Item
	for _, h := range slices.Sorted(maps.Keys(kept)) {
		items = append(items, commit.Item{Handle: h, Delete: func() error { return v.delete(ctx, kept[h]) }})
	}
	return items, err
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
	return v.delete(ctx, kept[h])
}

func (v *visit) delete(ctx context.Context, objects []store.Object) error {
	var paths []string
	for _, o := range objects {
		paths = append(paths, o.Path)
	}
	return v.store.Delete(ctx, paths...)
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
