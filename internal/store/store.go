// Package store reads and writes files on a disk or in an object store through
// one interface. Each implementation is a package below this one that calls
// Register, and that internal/connect imports.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
)

// ErrConflict says that a condition on an object did not hold.
var ErrConflict = errors.New("the object has changed")

// Store holds files. A path is absolute, or a URL such as s3://bucket/key.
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
	// Get returns a small file, and its ETag if it has one. If there is no such file, the error is fs.ErrNotExist.
	Get(ctx context.Context, path string) (data []byte, etag string, err error)
	// Create starts a file of any size, which is whole and durable once Close has succeeded.
	Create(ctx context.Context, path string) (io.WriteCloser, error)
	// Delete removes files of one disk or bucket. One that is not there counts as removed.
	Delete(ctx context.Context, paths ...string) error
	// DeleteFolder removes a folder with all that is in it. Files that are written meanwhile may stay.
	DeleteFolder(ctx context.Context, folder string) error
}

// Bucket is an object store. It has no locks and no rename, but an object
// appears whole or not at all, and can be replaced on a condition.
type Bucket interface {
	Store
	// Put stores a small object.
	Put(ctx context.Context, path string, data []byte) (etag string, err error)
	// Swap is Put if the object's ETag is still was, or if there is no object and
	// was is empty. Otherwise the error is ErrConflict.
	Swap(ctx context.Context, path string, data []byte, was string) (etag string, err error)
	// Copy copies an object within the store. If it has changed since it was listed, Copy fails with fault.Moved.
	Copy(ctx context.Context, from Object, to string) (etag string, err error)
	// Walk yields the objects whose paths start with prefix, in any order, and then its error if it has one.
	Walk(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// Folders returns the names of a folder's subfolders.
	Folders(ctx context.Context, folder string) ([]string, error)
	// AbortUploads aborts unfinished uploads below a folder, such as a killed
	// process leaves. dead picks them by the first part of their path in it.
	AbortUploads(ctx context.Context, folder string, dead func(name string) bool) error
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
	// Modified is in Unix nanoseconds. A listing may leave it at zero.
	Modified int64
}

// File reads an object from the start, or in parts. ReadAt may be called from several goroutines.
type File interface {
	io.ReadCloser
	io.ReaderAt
}
