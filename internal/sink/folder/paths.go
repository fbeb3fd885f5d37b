package folder

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink/fileset"
)

const (
	lockFile       = "lock"
	noExchangeFile = "no-exchange"
	// tempExt marks what is on its way in or out, and what any holder of the lock may delete.
	tempExt = ".tmp"
)

// location holds the folders of the dates and of their ledger, with symbolic links resolved.
type location struct{ root, ledger string }

func (loc location) inside() bool { return filepath.Dir(loc.ledger) == loc.root }
func (loc location) head() string { return filepath.Join(loc.ledger, fileset.HeadFile) }

// locate finds the ledger. It follows links first, so that every name for one
// folder leads to one ledger, on that folder's filesystem. A ledger that exists
// decides the choice, whatever has since happened to the permissions.
func (s *Sink) locate() location {
	root := resolve(s.dataset.Root, 40)
	inside, beside := location{root, filepath.Join(root, fileset.Suffix)}, location{root, root + fileset.Suffix}
	switch {
	case exists(inside.ledger), root == "/", isMountPoint(root):
		return inside
	case exists(beside.ledger):
		if isMountPoint(beside.ledger) {
			return inside
		}
	case exists(root) && !s.disk.writable(filepath.Dir(root)):
		return inside
	}
	return beside
}

// resolve follows the links in a path whose end may not exist yet.
func resolve(path string, hops int) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	parent = resolve(parent, hops)
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil || hops == 0 {
		return path
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	return resolve(target, hops-1)
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

func onAnotherDevice(path string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(path, &own) == nil && unix.Stat(filepath.Dir(path), &parent) == nil && own.Dev != parent.Dev
}

// ledgerAbove returns the ledger of another folder that the root lies in.
func (loc location) ledgerAbove() (string, bool) {
	for dir := loc.root; ; dir = filepath.Dir(dir) {
		var candidates []string
		if dir != loc.root {
			candidates = []string{dir + fileset.Suffix, filepath.Join(dir, fileset.Suffix)}
		}
		if strings.HasSuffix(dir, fileset.Suffix) {
			candidates = append(candidates, dir)
		}
		for _, other := range candidates {
			if exists(filepath.Join(other, fileset.HeadFile)) {
				return other, true
			}
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

// foldersSearched keeps the first run quick in a root that is a large tree. A
// ledger that lies deeper is still never retired with a date's folder.
const foldersSearched = 10_000

// ledgerBelow returns another ledger in the root, searching the top levels first.
func (loc location) ledgerBelow() (string, bool) {
	queue := []string{loc.root}
	for i := 0; i < len(queue) && i < foldersSearched; i++ {
		entries, _ := os.ReadDir(queue[i]) // what cannot be read is not this user's to replace
		for _, entry := range entries {
			path := filepath.Join(queue[i], entry.Name())
			if !entry.IsDir() || path == loc.ledger {
				continue
			}
			if strings.HasSuffix(path, fileset.Suffix) && exists(filepath.Join(path, fileset.HeadFile)) {
				return path, true
			}
			queue = append(queue, path)
		}
	}
	return "", false
}

// dateFiles is one date's files on the disk. It implements fileset.Storage.
type dateFiles struct {
	*Sink
	location
	fileset.Paths
}

func (s *Sink) dateFiles(date period.Period) dateFiles {
	loc := s.locate()
	return dateFiles{s, loc, fileset.NewPaths(date, filepath.Join(loc.root, s.dataset.Folder(date)), loc.ledger)}
}
