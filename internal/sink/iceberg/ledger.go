package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// UpdateHead implements sink.Sink.
func (s *Sink) UpdateHead(ctx context.Context, change func(*ledger.Head) error) error {
	for {
		t, err := s.load(s.storage(ctx), true)
		if err != nil {
			return err
		}
		head, err := s.headOf(t)
		if err == nil {
			err = head.Claim(s.owner, s.place())
		}
		if err == nil {
			err = change(&head)
		}
		if err != nil {
			return err
		}
		was := t.Properties()[headProperty]
		encoded, err := head.Encode()
		if err != nil || string(encoded) == was {
			return err
		}
		_, err = s.swap(ctx, func(now *table.Table, _ *storage, e *edit) error {
			if now.Properties()[headProperty] != was {
				return errChanged
			}
			e.set(headProperty, string(encoded))
			return nil
		})
		if err == nil {
			sink.Checkpoint(ctx, "head committed")
		}
		if !errors.Is(err, errChanged) {
			return err
		}
	}
}

// Update implements sink.Sink.
func (s *Sink) Update(ctx context.Context, date period.Period, change func(*ledger.Entry) error) (ledger.Entry, error) {
	st, err := s.amend(ctx, date, ledger.Fence{}, func(st *state) error { return change(&st.entry) })
	if err != nil {
		return ledger.Entry{}, err
	}
	return st.entry, nil
}

// amend resolves an open intent, unless it is own's, and then stores what change makes of the entry.
func (s *Sink) amend(ctx context.Context, date period.Period, own ledger.Fence, change func(*state) error) (*state, error) {
	var abandoned error
	for {
		st, err := s.look(ctx, date, true)
		if err != nil {
			return nil, err
		}
		if st.entry.Intent != nil && !st.entry.Intends(own) {
			if abandoned, err = st.resolve(); err != nil && !errors.Is(err, errChanged) {
				return nil, err
			}
			continue
		}
		st.abandoned = abandoned
		before, err := st.entry.Encode()
		if err == nil {
			err = change(st)
		}
		if err != nil {
			return nil, err
		}
		if after, err := st.entry.Encode(); err != nil || bytes.Equal(before, after) {
			return st, err
		}
		if err := st.commit(nil); !errors.Is(err, errChanged) {
			return st, err
		}
	}
}

// commit stores the entry, together with whatever also adds. It returns errChanged if another came first.
func (st *state) commit(also func(*table.Table, *storage, *edit) error) error {
	ctx := st.files.ctx
	encoded, err := st.entry.Encode()
	if err != nil {
		return err
	}
	pointer := fmt.Sprintf("entry-%d-%s.json", entryNumber(st.pointer)+1, randomName())
	if err := st.files.WriteFile(st.sideFolder()+"/"+pointer, encoded); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "entry written")
	committed, err := st.swap(ctx, func(now *table.Table, files *storage, e *edit) error {
		if st.pointerIn(now) == pointer {
			return nil
		}
		if st.pointerIn(now) != st.pointer || now.Metadata().TableUUID() != st.table.Metadata().TableUUID() {
			return errChanged
		}
		if also != nil {
			if err := also(now, files, e); err != nil {
				return err
			}
		}
		e.set(entryProperty+st.date.String(), pointer)
		return nil
	})
	// Sweep removes the entries that stay here.
	if errors.Is(err, errChanged) {
		_ = st.files.Remove(st.sideFolder() + "/" + pointer)
	}
	if err != nil {
		return err
	}
	sink.Checkpoint(ctx, "committed")
	if entryName.MatchString(st.pointer) {
		_ = st.files.Remove(st.sideFolder() + "/" + st.pointer)
	}
	st.table, st.pointer, st.entry.Lost = committed, pointer, ""
	return nil
}
