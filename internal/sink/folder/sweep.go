package folder

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/idemdata/idem/internal/commit"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// List implements commit.Tx.
func (t *dateTx) List(context.Context) ([]commit.Item, error) {
	names, err := os.ReadDir(t.Dir)
	var items []commit.Item
	for _, name := range names {
		path := filepath.Join(t.Dir, name.Name())
		if strings.HasSuffix(path, tempExt) {
			items = append(items, commit.Item{Unused: true, Delete: func() error { return os.RemoveAll(path) }})
		} else if h, ok := fileset.HandleOf(name.Name()); ok {
			// The published version's staging is still there if the date held the same files already.
			duplicate := t.entry.Current != nil && path == t.VersionDir(t.entry.Current.Home)
			items = append(items, commit.Item{
				Handle: h, Unused: duplicate || lostStaging(&t.entry, h),
				Delete: func() error { return renameAndRemove(path) },
			})
		}
	}
	if t.entry.Current != nil && t.entry.Current.Expired && t.entry.Intent == nil {
		items = append(items, commit.Item{Unused: true, Delete: t.removeExpired})
	}
	return items, err
}

// removeExpired removes an expired date's folder, unless someone has put files in it.
func (t *dateTx) removeExpired() error {
	err := os.RemoveAll(filepath.Join(t.Published, fileset.ExpiredMarker))
	_ = syscall.Rmdir(t.Published)
	return err
}

// lostStaging reports whether h is staging whose entry was lost, and which no
// run can therefore commit. On disk a retired version never has such a name.
func lostStaging(e *ledger.Entry, h ledger.Handle) bool {
	f, ok := h.Fence()
	return ok && f.Ledger != e.ID && h != f.Retiring()
}

// renameAndRemove renames first, so that a half-deleted version never has a valid name and
// an attempt that is still writing there fails.
func renameAndRemove(path string) error {
	if err := os.Rename(path, path+tempExt); err != nil && !absent(err) {
		return err
	}
	return os.RemoveAll(path + tempExt)
}
