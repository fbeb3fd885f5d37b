package iceberg

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/idemdata/idem/internal/digest"
)

type readerAtCloser interface {
	io.ReaderAt
	io.Closer
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func inMemory(data []byte) readerAtCloser { return memoryFile{bytes.NewReader(data)} }

// fileReader is an open file, and its own fs.FileInfo.
type fileReader struct {
	*io.SectionReader
	io.Closer
	name string
}

func newFileReader(s *storage, f readerAtCloser, name string, size int64) *fileReader {
	return &fileReader{io.NewSectionReader(noting{s, f}, 0, size), f, name}
}

func (f *fileReader) Stat() (fs.FileInfo, error) { return f, nil }
func (f *fileReader) Name() string               { return filepath.Base(f.name) }
func (f *fileReader) Mode() fs.FileMode          { return 0o444 }
func (f *fileReader) ModTime() time.Time         { return time.Time{} }
func (f *fileReader) IsDir() bool                { return false }
func (f *fileReader) Sys() any                   { return nil }

// WriteTo copies in large reads, each of which may be a request.
func (f *fileReader) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, f.SectionReader, make([]byte, min(f.Size()+1, 8<<20)))
}

// noting tells the storage of failed reads, which the library's errors do not tell from corrupt files.
type noting struct {
	storage *storage
	file    io.ReaderAt
}

func (n noting) ReadAt(p []byte, offset int64) (int, error) {
	count, err := n.file.ReadAt(p, offset)
	return count, n.storage.note(err)
}

// fileWriter holds small files in memory until they are closed, so that
// thousands of partitions do not need thousands of descriptors.
type fileWriter struct {
	storage  *storage
	location string
	hash     digest.Hasher
	pending  []byte
	to       io.WriteCloser
	err      error
	closed   bool
}

const pendingBytes = 256 << 10

func (w *fileWriter) Write(p []byte) (int, error) {
	_, _ = w.hash.Write(p)
	if w.pending = append(w.pending, p...); len(w.pending) >= pendingBytes {
		w.flush()
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *fileWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{w}, r) }

func (w *fileWriter) flush() {
	if w.to == nil && w.err == nil {
		if path, remote := resolve(w.location); remote {
			w.to = w.storage.bucket.Create(w.storage.ctx, path)
		} else {
			w.to, w.err = createDurable(path)
		}
	}
	if w.err == nil {
		_, w.err = w.to.Write(w.pending)
	}
	w.pending = w.pending[:0]
}

func (w *fileWriter) Close() error {
	if w.closed {
		return w.err
	}
	w.closed = true
	if w.flush(); w.to != nil {
		w.err = cmp.Or(w.err, w.to.Close())
	}
	if w.pending = nil; w.err == nil {
		w.storage.record(w.location, w.hash.String())
	}
	return w.err
}

// durableFile is on disk, with its name, once it is closed.
type durableFile struct{ *os.File }

func createDurable(path string) (io.WriteCloser, error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return durableFile{f}, nil
}

func (f durableFile) Close() error {
	return cmp.Or(f.Sync(), f.File.Close(), syncFolder(filepath.Dir(f.Name())))
}

func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}
