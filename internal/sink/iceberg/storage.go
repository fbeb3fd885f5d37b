package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
)

const filePrefix = "file://"

// storage gives the library the stores as its file system, for as long as one context lasts.
// The library's own does not sync what it writes, and links the clients of three clouds.
type storage struct {
	ctx    context.Context
	stores *store.Pool

	mu sync.Mutex
	// written holds the location of each file that was created.
	written map[string]bool
	// failure is the first error of a read that says nothing about the file's content.
	failure error
}

var _ iceio.WriteFileIO = (*storage)(nil)

func (s *Sink) storage(ctx context.Context) *storage {
	return &storage{ctx: ctx, stores: &s.stores, written: map[string]bool{}}
}

func (s *storage) load(context.Context) (iceio.IO, error) { return s, nil }

// storePath returns a location as the stores spell it. Like other engines, it takes % as it stands.
func storePath(location string) string {
	if rest, ok := strings.CutPrefix(location, "s3a://"); ok {
		return "s3://" + rest
	}
	if rest, ok := strings.CutPrefix(location, "file:"); ok {
		return filepath.Clean(rest)
	}
	return location
}

// resolve returns the store that holds a location, and its path there.
func (s *storage) resolve(location string) (store.Store, string) {
	path := storePath(location)
	return s.stores.For(path), path
}

func (s *storage) stat(location string) (store.Object, error) {
	files, path := s.resolve(location)
	return files.Stat(s.ctx, path)
}

// list returns the files below a folder, with paths that start from it.
func (s *storage) list(folder string) ([]store.Object, error) {
	files, path := s.resolve(folder)
	objects, err := files.List(s.ctx, path, nil)
	for i := range objects {
		objects[i].Path = strings.TrimPrefix(objects[i].Path, path+"/")
	}
	return objects, err
}

// recordFailure records err as the failure, unless it is about the file itself, and returns it.
func (s *storage) recordFailure(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	atEnd := err == io.EOF //nolint:errorlint // a wrapped EOF is a cut reply
	if s.failure == nil && !atEnd && !errors.Is(err, fs.ErrNotExist) {
		s.failure = err
	}
	return err
}

func (s *storage) Open(location string) (iceio.File, error) {
	// Metadata is small and is read whole, which takes one request.
	if strings.HasSuffix(location, ".avro") || strings.HasSuffix(location, ".json") {
		data, err := s.read(location)
		if err != nil {
			return nil, err
		}
		return newFileReader(s, memoryFile{bytes.NewReader(data)}, location, int64(len(data))), nil
	}
	files, path := s.resolve(location)
	object, err := files.Stat(s.ctx, path)
	if err != nil {
		return nil, s.recordFailure(err)
	}
	f, err := files.Open(s.ctx, object)
	if err != nil {
		return nil, s.recordFailure(err)
	}
	return newFileReader(s, f, location, object.Size), nil
}

func (s *storage) read(location string) ([]byte, error) {
	files, path := s.resolve(location)
	data, _, err := files.Get(s.ctx, path)
	return data, s.recordFailure(err)
}

func (s *storage) Create(location string) (iceio.FileWriter, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.written[location] = true
	s.mu.Unlock()
	files, path := s.resolve(location)
	f, err := files.Create(s.ctx, path)
	if err != nil {
		return nil, err
	}
	return fileWriter{f, sync.OnceValue(f.Close)}, nil
}

func (s *storage) WriteFile(location string, content []byte) error {
	return s.save(location, bytes.NewReader(content))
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
	files, path := s.resolve(location)
	return files.Delete(s.ctx, path)
}

// removeWritten takes back the files of a commit that has failed for certain. What stays is an orphan, and harms nobody.
func (s *storage) removeWritten() {
	for location := range s.written {
		_ = s.Remove(location)
	}
}

// removeFolder removes the file list first, so that what a crash leaves never looks whole.
func (s *storage) removeFolder(folder string) error {
	if err := s.Remove(folder + "/" + fileListName); err != nil {
		return err
	}
	files, path := s.resolve(folder)
	return files.DeleteFolder(s.ctx, path)
}

// abortUploads gives up quietly: listing uploads needs a permission of its own, and an unfinished one is invisible to readers.
func (s *storage) abortUploads(folder string, dead func(name string) bool) {
	files, path := s.resolve(folder)
	if bucket, ok := files.(store.Bucket); ok {
		_ = bucket.AbortUploads(s.ctx, path, dead)
	}
}

// asMoved turns the loss of a run's own files into the error that starts the run again.
func asMoved(err error) error {
	if errors.Is(err, fs.ErrNotExist) && fault.KindOf(err) == fault.Transient {
		return &fault.Error{Kind: fault.Moved, Err: fmt.Errorf("the run's files have been removed: %w", err)}
	}
	return err
}
