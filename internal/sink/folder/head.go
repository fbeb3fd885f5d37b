package folder

import (
	"context"

	"github.com/idemdata/idem/internal/ledger"
)

// Head implements sink.Viewer.
func (s *Sink) Head(context.Context) (ledger.Head, error) { return s.readHead(s.locate()) }

func (s *Sink) readHead(loc location) (ledger.Head, error) {
	if other, ok := loc.ledgerAbove(); ok {
		return ledger.Head{}, s.dataset.InsideError(other)
	}
	stored, err := readFile(loc.head())
	if err != nil {
		return ledger.Head{}, err
	}
	if stored == nil && !s.searched.Load() {
		if other, ok := loc.ledgerBelow(); ok {
			return ledger.Head{}, s.dataset.ContainsError(other)
		}
		s.searched.Store(true)
	}
	return s.dataset.Head(stored, loc.head())
}

// UpdateHead implements sink.Sink.
func (s *Sink) UpdateHead(ctx context.Context, change func(*ledger.Head) error) error {
	loc := s.locate()
	head, err := s.readHead(loc)
	if err != nil {
		return err
	}
	if head.Owner == (ledger.Owner{}) {
		s.searched.Store(false) // search for nested ledgers again before taking ownership
		if _, err := s.readHead(loc); err != nil {
			return err
		}
	}
	unlock, err := lock(ctx, loc.ledger)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := readFile(loc.head())
	if err != nil {
		return err
	}
	data, err := s.dataset.ChangeHead(stored, loc.head(), change)
	if data == nil {
		return err
	}
	if stored == nil {
		// Probe on the first run, so that Guarantee can warn before any date is replaced.
		if _, err := s.supportsExchange(loc, loc.ledger); err != nil {
			return err
		}
	}
	return replaceFile(ctx, loc.head(), data)
}
