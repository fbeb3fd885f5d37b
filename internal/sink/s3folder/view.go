package s3folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// Dates implements sink.Viewer.
func (s *Sink) Dates(ctx context.Context) ([]string, error) {
	dir := s.ledger + "/" + fileset.DatesDir
	dates, err := s.store.Folders(ctx, dir)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * parallel)
	for i, date := range dates {
		group.Go(func() error {
			_, err := s.store.Stat(ctx, dir+"/"+date+"/"+fileset.EntryFile)
			if errors.Is(err, fs.ErrNotExist) { // it holds only a dry run's staging, or a lost entry's versions
				dates[i], err = "", nil
			}
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(dates, func(date string) bool { return date == "" }), err
}

// ListPublished implements fileset.Storage. At sink.Trust it reads only objects whose ETags it does not know.
func (t *dateTx) ListPublished(ctx context.Context, depth sink.Depth) (*fileset.Manifest, error) {
	if depth == sink.Trust {
		return t.listWithDigests(ctx, t.Published)
	}
	found, err := t.ListFiles(ctx, t.Published)
	if found != nil && depth == sink.Reread {
		err = t.readDigests(ctx, t.Published, found)
	}
	return found, err
}

// InView implements fileset.Storage. Publishing copies a version, which stays in its own folder too.
func (*dateTx) InView(context.Context, ledger.Handle) (bool, error) { return false, nil }

// IsRetired implements fileset.Storage. Here only the entry tells.
func (t *dateTx) IsRetired(ctx context.Context, h ledger.Handle) (bool, error) {
	err := t.load(ctx)
	return slices.Contains(t.entry.Homes(), h), err
}

// OpenFile implements fileset.Storage.
func (t *dateTx) OpenFile(ctx context.Context, folder string, f fileset.File) (store.File, error) {
	return t.store.Open(ctx, objectOf(folder, f))
}

// OpenRejects implements fileset.Storage.
func (t *dateTx) OpenRejects(ctx context.Context, h ledger.Handle) (io.ReadCloser, error) {
	rejects, err := t.store.Stat(ctx, t.RejectsPath(h))
	if err != nil {
		return nil, err
	}
	return t.store.Open(ctx, rejects)
}
