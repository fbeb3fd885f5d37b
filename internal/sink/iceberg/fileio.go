package iceberg

import (
	"bytes"
	"io"
	"io/fs"
	"path/filepath"
	"time"
)

type readerAtCloser interface {
	io.ReaderAt
	io.Closer
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

// fileReader is an open file, and its own fs.FileInfo.
type fileReader struct {
	*io.SectionReader
	io.Closer
	name string
}

func newFileReader(s *storage, f readerAtCloser, name string, size int64) *fileReader {
	return &fileReader{io.NewSectionReader(failureRecorder{s, f}, 0, size), f, name}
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

// failureRecorder tells the storage of failed reads, which the library's errors do not tell from corrupt files.
type failureRecorder struct {
	storage *storage
	file    io.ReaderAt
}

func (n failureRecorder) ReadAt(p []byte, offset int64) (int, error) {
	count, err := n.file.ReadAt(p, offset)
	return count, n.storage.recordFailure(err)
}

// fileWriter is a new file, which the library may close twice.
type fileWriter struct {
	io.Writer
	close func() error
}

func (w fileWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.Writer, r) }
func (w fileWriter) Close() error                        { return w.close() }
