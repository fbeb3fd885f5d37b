package s3folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/idemdata/idem/internal/backoff"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// get returns nil for an object that does not exist, and never for one that is empty.
func (s *Sink) get(ctx context.Context, path string) (data []byte, etag string, err error) {
	data, etag, err = s.store.Get(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	return data, etag, err
}

// swap replaces an object of the ledger, or fails with store.ErrConflict.
func (s *Sink) swap(ctx context.Context, path string, data []byte, was string) (etag string, err error) {
	if !s.unfenced.Load() {
		return s.store.Swap(ctx, path, data, was)
	}
	// Looking first leaves only a moment in which two writers can miss each other.
	if err := s.unchanged(ctx, path, was); err != nil {
		return "", err
	}
	return s.store.Put(ctx, path, data)
}

func (s *Sink) unchanged(ctx context.Context, path, was string) error {
	_, now, err := s.get(ctx, path)
	if err == nil && now != was {
		err = fmt.Errorf("%q: %w", path, store.ErrConflict)
	}
	return err
}

// rounds bounds how often a step starts over because others got in its way.
const rounds = 60

// untilSettled calls try again for as long as it meets store.ErrConflict.
func untilSettled(ctx context.Context, try func() error) error {
	for round := 1; ; round++ {
		err := try()
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if round == rounds {
			return fault.Errorf(fault.Transient, "other writers keep getting in the way: %s", err.Error())
		}
		if err := backoff.Wait(ctx, min(round/2, 4)); err != nil {
			return err
		}
	}
}

func (s *Sink) headPath() string { return s.ledger + "/" + fileset.HeadFile }

// Head implements sink.Viewer.
func (s *Sink) Head(ctx context.Context) (ledger.Head, error) {
	stored, _, err := s.get(ctx, s.headPath())
	if err == nil && !s.apart.Load() {
		err = s.checkApart(ctx, stored == nil)
	}
	if err != nil {
		return ledger.Head{}, err
	}
	return s.claim.Head(stored, s.headPath())
}

// UpdateHead implements sink.Sink.
func (s *Sink) UpdateHead(ctx context.Context, change func(*ledger.Head) error) error {
	err := untilSettled(ctx, func() error {
		stored, etag, err := s.get(ctx, s.headPath())
		if err == nil && (stored == nil || !s.apart.Load()) {
			err = s.checkApart(ctx, stored == nil)
		}
		if err != nil {
			return err
		}
		data, err := s.claim.ChangeHead(stored, s.headPath(), change)
		if err == nil {
			err = s.checkFence(ctx)
		}
		if err == nil && data != nil {
			_, err = s.swap(ctx, s.headPath(), data, etag)
		}
		return err
	})
	if err == nil {
		s.claimed.Store(true)
	}
	return err
}

// objectsSearched keeps the first run quick in a root that holds much. A ledger
// beyond them is still never retired with a date's folder.
const objectsSearched = 10_000

// checkApart fails if the root lies in another ledger's folder or, while it is unclaimed, holds one.
func (s *Sink) checkApart(ctx context.Context, unclaimed bool) error {
	for _, other := range s.ledgersAbove() {
		_, err := s.store.Stat(ctx, other+"/"+fileset.HeadFile)
		if err == nil {
			return s.claim.Inside(other)
		}
		// Credentials are often good for one prefix only.
		if !errors.Is(err, fs.ErrNotExist) && fault.KindOf(err) != fault.Storage {
			return err
		}
	}
	if unclaimed {
		seen := 0
		for o, err := range s.store.Walk(ctx, s.claim.Root+"/") {
			if err != nil {
				return err
			}
			if other, ok := fileset.LedgerOf(o.Path); ok && other != s.ledger {
				return s.claim.Around(other)
			}
			if seen++; seen == objectsSearched {
				break
			}
		}
	}
	s.apart.Store(true)
	return nil
}

// ledgersAbove returns where the ledger of each folder around the root would be.
func (s *Sink) ledgersAbove() []string {
	var places []string
	scheme := store.Scheme(s.claim.Root) + "://"
	names := strings.Split(strings.TrimPrefix(s.claim.Root, scheme), "/")
	for i, name := range names {
		folder := scheme + strings.Join(names[:i+1], "/")
		if i > 0 && strings.HasSuffix(name, fileset.Suffix) {
			places = append(places, folder)
		}
		if i == len(names)-1 {
			break
		}
		if i == 0 {
			folder += "/"
		}
		places = append(places, folder+fileset.Suffix)
	}
	return places
}
