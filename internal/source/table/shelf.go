package table

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/period"
)

// Many extracts are never read here: the date was unchanged, or another machine took it.
const (
	shelfSize = 32
	shelfLife = time.Hour
)

// shelf keeps extracts in the cache between Pin and Open. Losing one costs only a second extract.
type shelf struct {
	mu sync.Mutex
	// held lists the extracts that this process has put there, oldest first.
	held []shelved
}

type shelved struct {
	path   string
	expiry *time.Timer
}

func shelfPath(date period.Period, token string) (string, error) {
	dir, err := extract.Dir()
	return filepath.Join(dir, digest.Of(date.String(), token)), err
}

// put moves a file onto the shelf.
func (s *shelf) put(from string, date period.Period, token string) error {
	path, err := shelfPath(date, token)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(path)
	if len(s.held) == shelfSize {
		_ = os.Remove(s.held[0].path)
		s.forget(s.held[0].path)
	}
	s.held = append(s.held, shelved{path, time.AfterFunc(shelfLife, func() { s.remove(path) })})
	return os.Rename(from, path)
}

// open returns nil unless the extract is there and intact.
func (s *shelf) open(date period.Period, token string) *os.File {
	path, err := shelfPath(date, token)
	if err != nil {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	hash := digest.New()
	if _, err := io.Copy(hash, file); err != nil || hash.String() != token {
		_ = file.Close()
		s.remove(path)
		return nil
	}
	return file
}

func (s *shelf) remove(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = os.Remove(path)
	s.forget(path)
}

func (s *shelf) forget(path string) {
	if i := slices.IndexFunc(s.held, func(e shelved) bool { return e.path == path }); i >= 0 {
		s.held[i].expiry.Stop()
		s.held = slices.Delete(s.held, i, i+1)
	}
}

func (s *shelf) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.held {
		e.expiry.Stop()
		_ = os.Remove(e.path)
	}
	s.held = nil
}
