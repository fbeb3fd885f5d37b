// Package store reads files from a disk or a bucket through one interface.
package store

import (
	"context"
	"io"
)

// Store finds and opens files. A path is absolute, or starts with s3://.
type Store interface {
	// Stat describes one file. If path is no file, the error is fs.ErrNotExist.
	Stat(ctx context.Context, path string) (Object, error)
	// List returns the files below a folder at any depth, sorted by path, and
	// none if there is no such folder. It leaves out the files and folders for
	// which skip, given the path relative to the folder, returns true.
	List(ctx context.Context, folder string, skip func(relative string, isFolder bool) bool) ([]Object, error)
	// Open opens the file as it was when listed. If it is gone, or the store can
	// tell that it has changed, Open or a later read fails with fault.Moved.
	Open(ctx context.Context, object Object) (File, error)
}

// Object is a file at one moment.
type Object struct {
	Path string
	Size int64
	// ETag stands for the content, where the store keeps such a thing and checks it on every read.
	ETag string
	// Version is the store's version ID, if it has one.
	Version string
	// Stamp differs whenever the content may differ. It is empty when the store cannot tell.
	Stamp string
}

// File reads an object from the start, or in parts. ReadAt may be called from several goroutines.
type File interface {
	io.ReadCloser
	io.ReaderAt
}
