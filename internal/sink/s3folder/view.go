package s3folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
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

// Inspect implements sink.Viewer.
func (s *Sink) Inspect(ctx context.Context, date period.Period, want *ledger.Version, depth sink.Depth) (sink.Inspection, error) {
	t := s.newDateTx(date)
	if want == nil {
		found, err := t.list(ctx, t.published)
		return sink.Inspection{Occupied: found != nil}, err
	}
	known, err := t.manifest(ctx, want.Home)
	if err != nil {
		return sink.Inspection{}, err
	}
	found, err := t.look(ctx, depth)
	if fault.KindOf(err) == fault.Moved {
		found, err = t.look(ctx, depth) // a commit came between listing and reading
	}
	if err != nil {
		return sink.Inspection{}, err
	}
	return fileset.Inspect(found, want, known), nil
}

func (t *dateTx) look(ctx context.Context, depth sink.Depth) (*fileset.Manifest, error) {
	if depth == sink.Trust {
		return t.listWithDigests(ctx, t.published)
	}
	found, err := t.list(ctx, t.published)
	if found != nil && depth == sink.Reread {
		err = t.readDigests(ctx, t.published, found)
	}
	return found, err
}

// Scan implements sink.Viewer.
func (s *Sink) Scan(ctx context.Context, date period.Period, h ledger.Handle, columns []string) (batch.Reader, error) {
	t := s.newDateTx(date)
	folder, candidates := t.data(h), []ledger.Handle{h}
	if h == ledger.Published {
		if err := t.load(ctx); err != nil {
			return nil, err
		}
		folder, candidates = t.published, t.entry.Homes()
	} else if err := fileset.CheckHandle(h); err != nil {
		return nil, err
	}
	found, err := t.list(ctx, folder)
	if err != nil {
		return nil, err
	}
	manifest, err := fileset.FirstMatching(found, candidates, func(h ledger.Handle) (*fileset.Manifest, error) { return t.manifest(ctx, h) })
	if err == nil && manifest == nil && h != ledger.Published {
		// A retired version can do without its manifest. Staging that does not fit is half deleted.
		if err = t.load(ctx); err == nil && (found == nil || !slices.Contains(t.entry.Homes(), h)) {
			err = fault.Errorf(fault.Moved, "the version in %s is gone or no longer whole", folder)
		}
	}
	if err != nil {
		return nil, err
	}
	if manifest == nil {
		manifest = found
	}
	return manifest.Scan(ctx, func(ctx context.Context, name string) (store.File, error) {
		f, _ := found.Find(name)
		return s.store.Open(ctx, objectOf(folder, f))
	}, columns)
}

// Rejects implements sink.Viewer.
func (s *Sink) Rejects(ctx context.Context, date period.Period) (io.ReadCloser, error) {
	t := s.newDateTx(date)
	if err := t.load(ctx); err != nil {
		return nil, err
	}
	if t.entry.Current == nil {
		return nil, fmt.Errorf("%s has no rejected rows: %w", t.published, fs.ErrNotExist)
	}
	rejects, err := s.store.Stat(ctx, t.rejectsPath(t.entry.Current.Home))
	if err != nil {
		return nil, err
	}
	return s.store.Open(ctx, rejects)
}
