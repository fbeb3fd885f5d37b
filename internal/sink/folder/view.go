package folder

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// Inspect implements sink.Viewer. A disk has no word to take, so Trust reads all the data.
func (s *Sink) Inspect(ctx context.Context, date period.Period, want *ledger.Version, depth sink.Depth) (sink.Inspection, error) {
	d := s.datePaths(date)
	if info, err := os.Lstat(d.published); err == nil && !info.IsDir() {
		result := sink.Inspection{Occupied: true}
		if want != nil {
			result.Damage = []string{"a file or a link has taken the folder's place"}
		}
		return result, nil
	}
	if want == nil {
		found, err := list(d.published)
		return sink.Inspection{Occupied: found != nil}, err
	}
	known, err := d.manifest(want.Home)
	if err != nil {
		return sink.Inspection{}, err
	}
	var found *fileset.Manifest
	if depth == sink.Glance {
		found, err = list(d.published)
	} else if found, err = listWithDigests(ctx, d.published); absent(err) {
		found, err = listWithDigests(ctx, d.published) // a commit came between listing and reading
	}
	if err != nil {
		return sink.Inspection{}, err
	}
	return fileset.Inspect(found, want, known), nil
}

// Scan implements sink.Viewer.
func (s *Sink) Scan(ctx context.Context, date period.Period, h ledger.Handle, columns []string) (batch.Reader, error) {
	d := s.datePaths(date)
	dir, manifest, err := d.content(h)
	if err != nil {
		return nil, err
	}
	return manifest.Scan(ctx, func(_ context.Context, name string) (store.File, error) {
		f, err := os.Open(filepath.Join(dir, name))
		if absent(err) {
			return nil, fault.Errorf(fault.Moved, "a version was replaced while it was being read: %w", err)
		} else if err != nil {
			return nil, err
		}
		return f, nil
	}, columns)
}

// content returns the folder that holds h, and what it holds: with the stored
// manifest's types if that still fits, and as plain files otherwise.
func (d datePaths) content(h ledger.Handle) (string, *fileset.Manifest, error) {
	entry, err := d.readEntry()
	if err != nil {
		return "", nil, err
	}
	dir, candidates := d.data(h), []ledger.Handle{h}
	if h == ledger.Published || entry.Current != nil && h == entry.Current.Home {
		dir, candidates = d.published, entry.Homes()
	} else if err := fileset.CheckHandle(h); err != nil {
		return "", nil, err
	}
	found, err := list(dir)
	if err != nil {
		return "", nil, err
	}
	if known, err := fileset.FirstMatching(found, candidates, d.manifest); known != nil || err != nil {
		return dir, known, err
	}
	if fence, _ := h.Fence(); dir != d.published && (found == nil || h != fence.Retiring()) {
		return "", nil, fault.Errorf(fault.Moved, "the version in %s is gone or no longer whole", dir)
	}
	return dir, found, nil
}

// Rejects implements sink.Viewer.
func (s *Sink) Rejects(_ context.Context, date period.Period) (io.ReadCloser, error) {
	d := s.datePaths(date)
	entry, err := d.readEntry()
	if err != nil {
		return nil, err
	}
	if entry.Current == nil {
		return nil, fmt.Errorf("%s has no rejected rows: %w", d.published, fs.ErrNotExist)
	}
	f, err := os.Open(d.rejectsPath(entry.Current.Home))
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Stored implements sink.Viewer.
func (s *Sink) Stored(_ context.Context, date period.Period) ([]sink.Stored, error) {
	d := s.datePaths(date)
	names, err := os.ReadDir(d.dir)
	if err != nil && !absent(err) {
		return nil, err
	}
	var stored []sink.Stored
	for _, name := range names {
		h := ledger.Handle(name.Name())
		if _, ok := h.Fence(); !ok {
			continue
		}
		found, err := list(d.data(h))
		if err != nil {
			return nil, err
		}
		one := sink.Stored{Handle: h}
		if found != nil {
			one.Bytes = found.Output().Bytes
		}
		stored = append(stored, one)
	}
	return stored, nil
}

// Dates implements sink.Viewer.
func (s *Sink) Dates(context.Context) ([]string, error) {
	dir := filepath.Join(s.locate().ledger, fileset.DatesDir)
	entries, err := os.ReadDir(dir)
	if err != nil && !absent(err) {
		return nil, err
	}
	var dates []string
	for _, entry := range entries {
		if exists(filepath.Join(dir, entry.Name(), fileset.EntryFile)) {
			dates = append(dates, entry.Name())
		}
	}
	return dates, nil
}
