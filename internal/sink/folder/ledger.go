package folder

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/idemdata/idem/internal/commit"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Head implements sink.Viewer.
func (s *Sink) Head(context.Context) (ledger.Head, error) { return s.readHead(s.locate()) }

func (s *Sink) readHead(at site) (ledger.Head, error) {
	if other, ok := at.ledgerAbove(); ok {
		return ledger.Head{}, s.claim.Inside(other)
	}
	stored, err := readFile(at.head())
	if err != nil {
		return ledger.Head{}, err
	}
	if stored == nil && !s.searched.Load() {
		if other, ok := at.ledgerBelow(); ok {
			return ledger.Head{}, s.claim.Around(other)
		}
		s.searched.Store(true)
	}
	return s.claim.Head(stored, at.head())
}

// UpdateHead implements sink.Sink.
func (s *Sink) UpdateHead(ctx context.Context, change func(*ledger.Head) error) error {
	at := s.locate()
	head, err := s.readHead(at)
	if err != nil {
		return err
	}
	if head.Owner == (ledger.Owner{}) {
		s.searched.Store(false) // a claim goes by what is there now
		if _, err := s.readHead(at); err != nil {
			return err
		}
	}
	unlock, err := lock(ctx, at.ledger)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := readFile(at.head())
	if err != nil {
		return err
	}
	data, err := s.claim.ChangeHead(stored, at.head(), change)
	if data == nil {
		return err
	}
	if stored == nil {
		// The first run finds out, so that Guarantee can tell before any date is replaced.
		if _, err := s.exchanges(at, at.ledger); err != nil {
			return err
		}
	}
	return replaceFile(ctx, at.head(), data)
}

// Dates implements sink.Viewer.
func (s *Sink) Dates(context.Context) ([]string, error) {
	dir := filepath.Join(s.locate().ledger, fileset.DatesDir)
	entries, err := os.ReadDir(dir)
	if err != nil && !absent(err) {
		return nil, err
	}
	var dates []string
	for _, entry := range entries {
		if exists(filepath.Join(dir, entry.Name(), fileset.EntryFile)) {
			dates = append(dates, entry.Name())
		}
	}
	return dates, nil
}

// Entry implements sink.Viewer.
func (s *Sink) Entry(_ context.Context, date period.Period) (ledger.Entry, error) {
	return s.datePaths(date).readEntry()
}

func (d datePaths) readEntry() (ledger.Entry, error) {
	stored, err := readFile(d.entryPath())
	if stored == nil || err != nil {
		return ledger.Entry{}, err
	}
	return ledger.DecodeEntry(stored, d.entryPath())
}

// dateTx is a date while its lock is held.
type dateTx struct {
	datePaths
	entry ledger.Entry
	// saved is the entry's encoding when it was last read or stored.
	saved []byte
}

// Transact implements commit.Backend, under a file lock. It claims the sink first.
func (s *Sink) Transact(ctx context.Context, date period.Period, work commit.Work) error {
	t := &dateTx{datePaths: s.datePaths(date)}
	head, err := s.readHead(t.site)
	if err == nil && head.Owner == (ledger.Owner{}) {
		err = s.UpdateHead(ctx, nil)
	}
	if err != nil {
		return err
	}
	unlock, err := lock(ctx, t.dir)
	if err != nil {
		return err
	}
	defer unlock()
	if t.entry, err = t.readEntry(); err != nil {
		return err
	}
	if t.saved, err = t.entry.Encode(); err != nil {
		return err
	}
	if err := work(ctx, &t.entry, t); err != nil {
		return err
	}
	return t.save(ctx)
}

// save stores the entry if it has changed. That also makes the names in the date's folder durable.
func (t *dateTx) save(ctx context.Context) error {
	data, err := t.entry.Encode()
	if err != nil || bytes.Equal(data, t.saved) {
		return err
	}
	if t.entry.Lost != "" {
		if err := os.Rename(t.entryPath(), t.entryPath()+fileset.CorruptExt(time.Now())); err != nil && !absent(err) {
			return err
		}
	}
	if err := replaceFile(ctx, t.entryPath(), data); err != nil {
		return err
	}
	t.saved = data
	return nil
}
