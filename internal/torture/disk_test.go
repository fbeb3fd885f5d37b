//go:build linux

package torture

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// disk is Parquet folders on the volume.
type disk struct{ dir string }

func newDisk(t *testing.T, a *arena) target {
	d := disk{filepath.Join(a.volume.path, "sink")}
	must(t, os.Mkdir(d.dir, 0o755))
	return d
}

func (d disk) settings(definition int64) string {
	return `path: "volume/sink/out/{run_id}"` + partitioning(definition)
}

func (disk) depths() map[moment]int {
	return map[moment]int{staging: 5, ledger: 9, commit: 3, tidying: 6}
}

// window is the exchange.
func (disk) window() place { return place{commit, 1} }

func (d disk) momentOf(_ *process, c call) moment {
	switch name, inside := strings.CutPrefix(c.path, d.dir+"/"); {
	case !inside:
		return ""
	case name == "out", strings.HasPrefix(name, "out/"), strings.HasSuffix(name, "_old") && c.name == "rename":
		return commit
	case c.name == "unlink", c.name == "rename" && strings.HasSuffix(name, ".tmp"):
		return tidying
	case folderHandle.MatchString(strings.TrimSuffix(name, ".tmp")) && strings.Contains(name, "_") && !strings.Contains(name, "_old"):
		return staging
	}
	return ledger
}

// read opens the date's folder once, and reads through that handle. If the folder has
// been exchanged by the end, the reading is one that the sink says nothing about.
func (d disk) read(_ context.Context, date int) (reading, error) {
	path := filepath.Join(d.dir, "out", runID(date))
	folder, err := os.OpenRoot(path)
	if errors.Is(err, fs.ErrNotExist) {
		return reading{absent: true}, nil
	} else if err != nil {
		return reading{}, err
	}
	defer folder.Close()
	files := map[string][]byte{}
	err = fs.WalkDir(folder.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = folder.ReadFile(name)
		}
		return err
	})
	opened, openedErr := folder.Stat(".")
	now, nowErr := os.Stat(path)
	switch _, marked := files[marker]; {
	case nowErr != nil:
		return reading{}, nowErr
	case openedErr != nil || !os.SameFile(opened, now):
		return reading{void: "across a commit"}, nil
	case err != nil:
		return reading{}, err
	case !marked:
		return reading{}, errors.New("the folder has no " + marker)
	}
	return readFolder(files)
}

func (d disk) entry(date int) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(d.dir, entryPath(date)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

var diskFolders = regexp.MustCompile(`^(\.|out|out\.idem(/dates(/[-\d]+)?)?)$`)

func (d disk) leftovers(handles map[string]bool) (left []string, err error) {
	err = fs.WalkDir(os.DirFS(d.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if !diskFolders.MatchString(name) && isLeftover(name, handles) {
			left = append(left, name)
		}
		return err
	})
	return left, err
}
