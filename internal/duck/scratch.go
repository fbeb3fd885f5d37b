package duck

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/idemdata/idem/internal/fault"
)

const scratchPrefix = "idem-sql-"

func scratchName(parent string) string { return filepath.Join(parent, scratchPrefix+rand.Text()) }

// spillDir is where DuckDB spills. It makes the folder when it first needs it.
func spillDir(scratch string) string { return filepath.Join(scratch, "spill") }

var removeAbandonedOnce sync.Once

// makeScratch makes a private folder, which is locked until the result is closed.
func makeScratch(path string) (*os.File, error) {
	removeAbandonedOnce.Do(func() { removeAbandoned(filepath.Dir(path)) })
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, fault.Errorf(fault.Storage, "SQL needs a temporary folder: %w; set TMPDIR to one that can be written", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	// Where this fails, so does the lock that removeAbandoned needs.
	_ = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	return dir, nil
}

// removeAbandoned removes the folders that killed processes left. It spares new ones,
// whose makers may be about to lock them.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		dir, err := os.Open(filepath.Join(parent, entry.Name()))
		if err != nil {
			continue
		}
		info, err := dir.Stat()
		if err == nil && time.Since(info.ModTime()) > time.Minute && unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			_ = os.RemoveAll(dir.Name())
		}
		_ = dir.Close()
	}
}
