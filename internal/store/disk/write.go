package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Create implements store.Store. It makes the folders above the file. Readers can see the file before it is closed.
func (Store) Create(_ context.Context, name string) (io.WriteCloser, error) {
	if err := MakeFolder(filepath.Dir(name)); err != nil {
		return nil, err
	}
	f, err := os.Create(name)
	if err != nil {
		return nil, err
	}
	return durableFile{f}, nil
}

// durableFile syncs its content and its name when it is closed.
type durableFile struct{ *os.File }

func (f durableFile) Close() error {
	return cmp.Or(f.Sync(), f.File.Close(), syncFolder(filepath.Dir(f.Name())))
}

// MakeFolder is os.MkdirAll, with each new name synced to disk.
func MakeFolder(name string) error {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(name)
	if err := MakeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

// Delete implements store.Store.
func (Store) Delete(_ context.Context, names ...string) error {
	for _, name := range names {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// DeleteFolder implements store.Store.
func (Store) DeleteFolder(_ context.Context, folder string) error {
	err := os.RemoveAll(folder)
	if errors.Is(err, syscall.ENOTEMPTY) { // someone is still writing to it
		return nil
	}
	return err
}
