package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
	"github.com/idemdata/idem/internal/store/disk"
	"github.com/idemdata/idem/internal/store/s3"
)

const filePrefix = "file://"

// storage is the library's way to disk and S3 for the span of one context. The
// library's own does not sync what it writes, and links the clients of three clouds.
type storage struct {
	ctx    context.Context
	bucket *s3.Store

	mu sync.Mutex
	// written holds the location of each file that was created.
	written map[string]bool
	// failure is the first error of a read that says nothing about the file's content.
	failure error
}

var _ iceio.WriteFileIO = (*storage)(nil)

type storageKey struct{}

// Catalogs find their storage by scheme, in a registry that the whole process shares.
var register = sync.OnceFunc(func() {
	for _, scheme := range []string{"", "file", "s3", "s3a"} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, _ map[string]string) (iceio.IO, error) {
			if own, ok := ctx.Value(storageKey{}).(*storage); ok {
				return own, nil
			}
			if strings.HasPrefix(scheme, "s3") {
				return newStorage(ctx, s3.New()), nil
			}
			return iceio.LocalFS{}, nil
		})
	}
})

// newStorage returns a storage, which the library uses for every call that is given its ctx.
func newStorage(ctx context.Context, bucket *s3.Store) *storage {
	s := &storage{bucket: bucket, written: map[string]bool{}}
	s.ctx = context.WithValue(ctx, storageKey{}, s)
	return s
}

func (s *Sink) storage(ctx context.Context) *storage {
	register()
	return newStorage(ctx, s.bucket)
}

func (s *storage) load(context.Context) (iceio.IO, error) { return s, nil }

// resolve returns a location as the stores spell it. Like other engines, it takes % as it stands.
func resolve(location string) (path string, remote bool) {
	if scheme, rest, _ := strings.Cut(location, "://"); scheme == "s3" || scheme == "s3a" {
		return s3.Scheme + rest, true
	}
	if rest, ok := strings.CutPrefix(location, "file:"); ok {
		return filepath.Clean(rest), false
	}
	return location, false
}

func (s *storage) store(remote bool) store.Store {
	if remote {
		return s.bucket
	}
	return disk.Store{}
}

func (s *storage) stat(location string) (store.Object, error) {
	path, remote := resolve(location)
	return s.store(remote).Stat(s.ctx, path)
}

// list returns the files below a folder, with paths that start from it.
func (s *storage) list(folder string) ([]store.Object, error) {
	path, remote := resolve(folder)
	objects, err := s.store(remote).List(s.ctx, path, nil)
	for i := range objects {
		objects[i].Path = strings.TrimPrefix(objects[i].Path, path+"/")
	}
	return objects, err
}

func (s *storage) note(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil && err != nil && !errors.Is(err, fs.ErrNotExist) && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut reply
		s.failure = err
	}
	return err
}

func (s *storage) Open(location string) (iceio.File, error) {
	path, remote := resolve(location)
	if !remote {
		f, err := os.Open(path)
		if err != nil {
			return nil, s.note(err)
		}
		info, err := f.Stat()
		if err != nil {
			return nil, s.note(errors.Join(err, f.Close()))
		}
		return newFileReader(s, f, path, info.Size()), nil
	}
	// Metadata is small and is read whole, which takes one request.
	if !strings.HasSuffix(path, ".parquet") && !strings.HasSuffix(path, ".jsonl") {
		data, _, err := s.bucket.Get(s.ctx, path)
		if err != nil {
			return nil, s.note(err)
		}
		return newFileReader(s, inMemory(data), path, int64(len(data))), nil
	}
	object, err := s.bucket.Stat(s.ctx, path)
	if err != nil {
		return nil, s.note(err)
	}
	f, err := s.bucket.Open(s.ctx, object)
	if err != nil {
		return nil, s.note(err)
	}
	return newFileReader(s, f, path, object.Size), nil
}

func (s *storage) read(location string) ([]byte, error) {
	f, err := s.Open(location)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

func (s *storage) Create(location string) (iceio.FileWriter, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.written[location] = true
	s.mu.Unlock()
	var f io.WriteCloser
	var err error
	if path, remote := resolve(location); remote {
		f = s.bucket.Create(s.ctx, path)
	} else if f, err = createDurable(path); err != nil {
		return nil, err
	}
	return fileWriter{f, sync.OnceValue(f.Close)}, nil
}

func (s *storage) WriteFile(location string, content []byte) error {
	return s.save(location, strings.NewReader(string(content)))
}

func (s *storage) save(location string, content io.Reader) error {
	w, err := s.Create(location)
	if err != nil {
		return err
	}
	_, err = w.ReadFrom(content)
	if closeErr := w.Close(); err == nil {
		err = closeErr
	}
	return err
}

// Remove takes a file that is not there as removed.
func (s *storage) Remove(location string) error {
	path, remote := resolve(location)
	if remote {
		return s.bucket.Delete(s.ctx, path)
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// removeWritten takes back the files of a commit that has failed for certain. What stays is an orphan, and harms nobody.
func (s *storage) removeWritten() {
	for location := range s.written {
		_ = s.Remove(location)
	}
}

// removeFolder removes the seal first, so that what a crash leaves never looks whole.
func (s *storage) removeFolder(folder string) error {
	if err := s.Remove(folder + "/" + sealName); err != nil {
		return err
	}
	path, remote := resolve(folder)
	if !remote {
		if err := os.RemoveAll(path); !errors.Is(err, syscall.ENOTEMPTY) { // a late attempt is still writing
			return err
		}
		return nil
	}
	objects, err := s.bucket.List(s.ctx, path, nil)
	if err != nil {
		return err
	}
	paths := make([]string, len(objects))
	for i, o := range objects {
		paths[i] = o.Path
	}
	return s.bucket.Delete(s.ctx, paths...)
}

// abortUploads gives up quietly: listing uploads needs a permission of its own, and an unfinished one is invisible to readers.
func (s *storage) abortUploads(folder string, dead func(name string) bool) {
	if path, remote := resolve(folder); remote {
		_ = s.bucket.AbortUploads(s.ctx, path, dead)
	}
}

// gone turns the loss of a run's own files into the error that starts the run again.
func gone(err error) error {
	if errors.Is(err, fs.ErrNotExist) && fault.KindOf(err) == fault.Transient {
		return &fault.Error{Kind: fault.Moved, Err: fmt.Errorf("the run's files have been removed: %w", err)}
	}
	return err
}
