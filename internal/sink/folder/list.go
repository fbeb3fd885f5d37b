package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
)

var errNotFolder = errors.New("is a file or a link, and idem needs a folder there")

// list returns the names and sizes of the files below dir, or nil if it has
// none. It follows no link and opens no device: those count by what they are.
func list(dir string) (*fileset.Manifest, error) {
	switch info, err := os.Lstat(dir); {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, fault.Errorf(fault.Storage, "%s %w: move it away", dir, errNotFolder)
	}
	files, err := appendFiles(nil, dir, "")
	return fileset.FromFiles(files), err
}

// appendFiles skips files that vanish during the listing, since viewers take no lock.
func appendFiles(files []fileset.File, top, below string) ([]fileset.File, error) {
	entries, err := os.ReadDir(filepath.Join(top, below))
	if err != nil && !absent(err) {
		return nil, err
	}
	for _, entry := range entries {
		f := fileset.File{Name: path.Join(below, entry.Name())}
		switch kind := entry.Type(); {
		case kind.IsDir():
			if files, err = appendFiles(files, top, f.Name); err != nil {
				return nil, err
			}
			continue
		case kind.IsRegular():
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				f.Bytes = info.Size()
			}
		case kind == fs.ModeSymlink:
			var target string
			target, err = os.Readlink(filepath.Join(top, f.Name))
			f.Digest = digest.Of("link", target)
		default:
			f.Digest, err = digest.Of("special"), nil
		}
		if err == nil {
			files = append(files, f)
		} else if !absent(err) {
			return nil, err
		}
	}
	return files, nil
}

// listWithDigests is list with the digest of every file.
func listWithDigests(ctx context.Context, dir string) (*fileset.Manifest, error) {
	m, err := list(dir)
	if m == nil || err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i := range m.Files {
		if f := &m.Files[i]; f.Digest == "" {
			group.Go(func() (err error) {
				f.Digest, err = digestFile(ctx, filepath.Join(dir, f.Name))
				return err
			})
		}
	}
	return m, group.Wait()
}

func digestFile(ctx context.Context, path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum, _, err := digest.Read(ctx, f)
	return sum, err
}

// ListFiles implements fileset.Storage.
func (dateFiles) ListFiles(_ context.Context, dir string) (*fileset.Manifest, error) {
	return list(dir)
}

// ListPublished implements fileset.Storage. A disk has no ETags, so sink.Trust reads all the data too.
func (d dateFiles) ListPublished(ctx context.Context, depth sink.Depth) (*fileset.Manifest, error) {
	if depth == sink.Glance {
		return list(d.Published)
	}
	return listWithDigests(ctx, d.Published)
}

// Manifest implements fileset.Storage.
func (d dateFiles) Manifest(_ context.Context, h ledger.Handle) (*fileset.Manifest, error) {
	data, err := readFile(d.ManifestPath(h))
	if err != nil {
		return nil, err
	}
	return fileset.Decode(data, d.ManifestPath(h))
}
