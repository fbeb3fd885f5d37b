package folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/sink"
)

// staging is a folder that one attempt fills. It never makes its own top folder
// again, so an attempt whose staging was swept cannot leave half of one behind.
type staging struct {
	disk disk
	dir  string

	mu sync.Mutex
	// made holds the folders made so far, relative to dir.
	made map[string]bool
}

func newStaging(d disk, dir string) *staging {
	return &staging{disk: d, dir: dir, made: map[string]bool{".": true}}
}

// Create implements parquet.Target.
func (s *staging) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	if err := s.makeFolderOf(name); err != nil {
		return nil, err
	}
	f, err := s.disk.create(filepath.Join(s.dir, name))
	if err != nil {
		return nil, err
	}
	return &stagedFile{ctx: ctx, file: f}, nil
}

func (s *staging) makeFolderOf(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.makeFolder(path.Dir(name))
}

func (s *staging) makeFolder(name string) error {
	if s.made[name] {
		return nil
	}
	if !filepath.IsLocal(name) {
		return fault.Errorf(fault.Data, "%q is no folder inside the date's", name)
	}
	if err := s.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	err := s.disk.mkdir(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrExist) {
		return s.caseCollision(name)
	}
	s.made[name] = err == nil
	return err
}

// caseCollision is the error for a partition whose folder differs from another only in letter case.
func (s *staging) caseCollision(name string) error {
	twin := "another partition"
	if own, err := os.Stat(filepath.Join(s.dir, name)); err == nil {
		for made := range s.made {
			if other, err := os.Stat(filepath.Join(s.dir, made)); err == nil && os.SameFile(own, other) {
				twin = made
			}
		}
	}
	return fault.Errorf(fault.Data, "the partitions %q and %q would share one folder, as this disk ignores letter case: "+
		"give the values one spelling in a transform, or write to a disk that tells them apart", twin, name)
}

func (s *staging) put(ctx context.Context, name string, content io.Reader) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, cancellable{ctx, content})
	return errors.Join(err, w.Close())
}

// copyFrom copies the files and links below dir.
func (s *staging) copyFrom(ctx context.Context, dir string) error {
	found, err := list(dir)
	if found == nil {
		return err
	}
	for _, f := range found.Files {
		if err := s.copyFile(ctx, filepath.Join(dir, f.Name), f.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) copyFile(ctx context.Context, from, name string) error {
	switch info, err := os.Lstat(from); {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err = errors.Join(err, s.makeFolderOf(name)); err != nil {
			return err
		}
		return os.Symlink(target, filepath.Join(s.dir, name))
	case !info.Mode().IsRegular():
		return fault.Errorf(fault.Storage, "%s is no ordinary file, and cannot be copied: restore that version by hand", from)
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.put(ctx, name, f)
}

// sync makes every name in the staging durable. Together, the calls share the journal's commits.
func (s *staging) sync() error {
	var group errgroup.Group
	group.SetLimit(8)
	for name := range s.made {
		group.Go(func() error { return syncDir(filepath.Join(s.dir, name)) })
	}
	return group.Wait()
}

type stagedFile struct {
	ctx   context.Context
	file  file
	dirty bool
}

func (f *stagedFile) Write(p []byte) (int, error) {
	f.dirty = true
	return f.file.Write(p)
}

func (f *stagedFile) Close() error {
	var err error
	if f.dirty { // an empty file has no data to sync, and its folder's sync covers its name
		err = f.file.Sync()
	}
	if err = errors.Join(err, f.file.Close()); err == nil {
		err = sink.Checkpoint(f.ctx, "staged a file")
	}
	return err
}

// eagerFile starts writeback while a large file is still being written, which leaves little for Sync to wait for.
type eagerFile struct {
	file
	fd               uintptr
	started, written int64
}

func (f *eagerFile) Write(p []byte) (int, error) {
	const worthwhile = 2 << 20
	n, err := f.file.Write(p)
	f.written += int64(n)
	if f.written-f.started >= worthwhile {
		startWriting(f.fd, f.started, f.written-f.started)
		f.started = f.written
	}
	return n, err
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
