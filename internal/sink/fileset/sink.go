package fileset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/store"
)

// Storage reaches one date's files during one call. It takes no lock.
type Storage interface {
	// ReadEntry returns the date's entry, which is empty if none is stored.
	ReadEntry(ctx context.Context) (ledger.Entry, error)
	// Manifest returns the stored manifest of h, or nil if it is missing or corrupt.
	Manifest(ctx context.Context, h ledger.Handle) (*Manifest, error)
	// ListFiles returns the names and sizes of the files below a folder, or nil for none.
	ListFiles(ctx context.Context, folder string) (*Manifest, error)
	// ListPublished returns what readers see, or nil for nothing. At sink.Glance it reads no file.
	ListPublished(ctx context.Context, depth sink.Depth) (*Manifest, error)
	// InView reports whether the files of h are in the published folder instead of their own.
	InView(ctx context.Context, h ledger.Handle) (bool, error)
	// IsRetired tells a version that is kept, and can be read without its manifest, from staging.
	IsRetired(ctx context.Context, h ledger.Handle) (bool, error)
	// OpenFile opens a file that ListFiles has found, or fails with fault.Moved.
	OpenFile(ctx context.Context, folder string, f File) (store.File, error)
	// OpenRejects opens the quarantine of h, or fails with fs.ErrNotExist.
	OpenRejects(ctx context.Context, h ledger.Handle) (io.ReadCloser, error)
	// Remove deletes the files, manifest and quarantine of h.
	Remove(ctx context.Context, h ledger.Handle) error
}

// Base is the part of sink.Sink that is the same on a disk and in a bucket. A sink embeds it.
type Base struct {
	Open func(period.Period) (Paths, Storage)
}

// Entry implements sink.Viewer.
func (b Base) Entry(ctx context.Context, date period.Period) (ledger.Entry, error) {
	_, files := b.Open(date)
	return files.ReadEntry(ctx)
}

// Inspect implements sink.Viewer.
func (b Base) Inspect(ctx context.Context, date period.Period, want *ledger.Version, depth sink.Depth) (sink.Inspection, error) {
	_, files := b.Open(date)
	if want == nil {
		found, err := files.ListPublished(ctx, sink.Glance)
		return sink.Inspection{Occupied: found != nil}, err
	}
	known, err := files.Manifest(ctx, want.Home)
	if err != nil {
		return sink.Inspection{}, err
	}
	found, err := files.ListPublished(ctx, depth)
	if errors.Is(err, fs.ErrNotExist) || fault.KindOf(err) == fault.Moved {
		found, err = files.ListPublished(ctx, depth) // a commit came between listing and reading
	}
	if err != nil {
		return sink.Inspection{}, err
	}
	return sink.Inspection{Occupied: found != nil, Damage: damage(found, want, known)}, nil
}

// Scan implements sink.Viewer.
func (b Base) Scan(ctx context.Context, date period.Period, h ledger.Handle, columns []string) (batch.Reader, error) {
	paths, files := b.Open(date)
	folder, candidates, err := locate(ctx, paths, files, h)
	if err != nil {
		return nil, err
	}
	found, err := files.ListFiles(ctx, folder)
	if err != nil {
		return nil, err
	}
	open := func(ctx context.Context, name string) (store.File, error) {
		f, _ := found.Find(name)
		return files.OpenFile(ctx, folder, f)
	}

	// A stored manifest that lists just these files knows their columns' types.
	for _, candidate := range candidates {
		known, err := files.Manifest(ctx, candidate)
		if err != nil {
			return nil, err
		}
		if known != nil && known.Differences(found) == nil {
			return known.scan(ctx, open, columns)
		}
	}

	// A published or retired version can be read without one. Staging that has none is half deleted.
	if folder != paths.Published {
		retired, err := files.IsRetired(ctx, h)
		if err != nil {
			return nil, err
		}
		if found == nil || !retired {
			return nil, fault.Errorf(fault.Moved, "the version in %s is gone or no longer whole", folder)
		}
	}
	return found.scan(ctx, open, columns)
}

// locate returns the folder that holds h, and the versions whose manifests may describe that folder.
func locate(ctx context.Context, paths Paths, files Storage, h ledger.Handle) (string, []ledger.Handle, error) {
	if h != ledger.Published {
		inView, err := files.InView(ctx, h)
		if !inView {
			return paths.VersionDir(h), []ledger.Handle{h}, cmp.Or(err, CheckHandle(h))
		}
	}
	entry, err := files.ReadEntry(ctx)
	return paths.Published, entry.Homes(), err
}

// Rejects implements sink.Viewer.
func (b Base) Rejects(ctx context.Context, date period.Period) (io.ReadCloser, error) {
	paths, files := b.Open(date)
	entry, err := files.ReadEntry(ctx)
	if err != nil {
		return nil, err
	}
	if entry.Current == nil {
		return nil, fmt.Errorf("%s has no rejected rows: %w", paths.Published, fs.ErrNotExist)
	}
	return files.OpenRejects(ctx, entry.Current.Home)
}

// Discard implements sink.Sink. It spares a retired version, and staging that the entry has come to name.
func (b Base) Discard(ctx context.Context, date period.Period, staging ledger.Handle) error {
	if err := CheckHandle(staging); err != nil {
		return err
	}
	_, files := b.Open(date)
	entry, err := files.ReadEntry(ctx)
	fence, _ := staging.Fence()
	if err != nil || staging == fence.Retiring() || slices.Contains(entry.Homes(), staging) {
		return err
	}
	return files.Remove(ctx, staging)
}

// Close implements sink.Sink. No file stays open between calls, and idle connections end by themselves.
func (Base) Close() error { return nil }
