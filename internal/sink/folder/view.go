package folder

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// Inspect implements sink.Viewer. A file or link in the folder's place is damage, and no error.
func (s *Sink) Inspect(ctx context.Context, date period.Period, want *ledger.Version, depth sink.Depth) (sink.Inspection, error) {
	result, err := s.Base.Inspect(ctx, date, want, depth)
	if !errors.Is(err, errNotFolder) {
		return result, err
	}
	if want == nil {
		return sink.Inspection{Occupied: true}, nil
	}
	return sink.Inspection{Occupied: true, Damage: []string{"a file or a link has taken the folder's place"}}, nil
}

// InView implements fileset.Storage. Publishing moves a version's folder.
func (d dateFiles) InView(ctx context.Context, h ledger.Handle) (bool, error) {
	entry, err := d.ReadEntry(ctx)
	return err == nil && entry.Current != nil && h == entry.Current.Home, err
}

// IsRetired implements fileset.Storage. On disk the name tells, even if the entry is lost.
func (dateFiles) IsRetired(_ context.Context, h ledger.Handle) (bool, error) {
	fence, _ := h.Fence()
	return h == fence.Retiring(), nil
}

// OpenFile implements fileset.Storage.
func (dateFiles) OpenFile(_ context.Context, folder string, f fileset.File) (store.File, error) {
	file, err := os.Open(filepath.Join(folder, f.Name))
	if absent(err) {
		return nil, fault.Errorf(fault.Moved, "a version was replaced while it was being read: %w", err)
	} else if err != nil {
		return nil, err
	}
	return file, nil
}

// OpenRejects implements fileset.Storage.
func (d dateFiles) OpenRejects(_ context.Context, h ledger.Handle) (io.ReadCloser, error) {
	f, err := os.Open(d.RejectsPath(h))
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Stored implements sink.Viewer.
func (s *Sink) Stored(_ context.Context, date period.Period) ([]sink.Stored, error) {
	d := s.dateFiles(date)
	names, err := os.ReadDir(d.Dir)
	if err != nil && !absent(err) {
		return nil, err
	}
	var stored []sink.Stored
	for _, name := range names {
		h := ledger.Handle(name.Name())
		if _, ok := h.Fence(); !ok {
			continue
		}
		found, err := list(d.VersionDir(h))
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
