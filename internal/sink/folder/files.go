package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/idemdata/idem/internal/sink"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// readFile returns nil for a file that does not exist, and never for one that is empty.
func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if absent(err) {
		return nil, nil
	}
	return data, err
}

// writeFile makes a file's content durable. Its name is durable once its folder is synced.
func writeFile(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// replaceFile replaces a file in one durable step. The caller holds the lock that guards it.
func replaceFile(ctx context.Context, path string, data []byte) error {
	if err := writeFile(path+tempExt, bytes.NewReader(data)); err != nil {
		_ = os.Remove(path + tempExt)
		return err
	}
	if err := sink.Checkpoint(ctx, "prepared "+filepath.Base(path)); err != nil {
		return err
	}
	if err := os.Rename(path+tempExt, path); err != nil {
		return err
	}
	if err := syncDir(filepath.Dir(path)); err != nil {
		return err
	}
	return sink.Checkpoint(ctx, "replaced "+filepath.Base(path))
}

// mirrorFile makes to a copy of from by way of temp, or removes it if there is no from.
func mirrorFile(from, temp, to string) error {
	f, err := os.Open(from)
	if absent(err) {
		if err = os.Remove(to); absent(err) {
			return nil
		}
	} else if err == nil {
		defer f.Close()
		if err = errors.Join(makeDirs(filepath.Dir(to)), writeFile(temp, f)); err == nil {
			err = os.Rename(temp, to)
		}
	}
	if err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// syncDir makes the names in a folder durable, where the filesystem offers that.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOTTY) {
		return nil
	}
	return err
}

// makeDirs is os.MkdirAll, made durable.
func makeDirs(path string) error {
	err := os.Mkdir(path, 0o777)
	if parent := filepath.Dir(path); absent(err) && parent != path {
		if err = makeDirs(parent); err == nil {
			err = os.Mkdir(path, 0o777)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	if err = syncDir(filepath.Dir(path)); errors.Is(err, fs.ErrPermission) {
		return nil // a drop folder can be written and not read
	}
	return err
}

// removeEmpty removes a tree of folders, and fails rather than remove a file.
func removeEmpty(path string) error {
	entries, err := os.ReadDir(path)
	if absent(err) {
		return nil
	}
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = removeEmpty(filepath.Join(path, entry.Name()))
		}
	}
	if err != nil {
		return err
	}
	if err := syscall.Rmdir(path); err != nil {
		return &fs.PathError{Op: "rmdir", Path: path, Err: err}
	}
	return nil
}

// lock takes the lock of a folder, which it makes if need be. The kernel frees
// the lock when its holder dies, and nothing else does.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	l := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked := false
	err = inDir(dir, func() (err error) {
		locked, err = l.TryLock()
		return err
	})
	if err == nil && !locked {
		_ = sink.Checkpoint(ctx, "waiting for the lock") // it follows no write
		_, err = l.TryLockContext(ctx, 10*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return func() { _ = l.Unlock() }, nil
}

// inDir calls create, making the folder that it needs. That can take a few
// tries, because an attempt that gives up removes the folders that it left empty.
func inDir(dir string, create func() error) error {
	err := create()
	for try := 0; absent(err) && try < 5; try++ {
		if err = makeDirs(dir); err == nil {
			err = create()
		}
	}
	return err
}
