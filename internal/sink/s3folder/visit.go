package s3folder

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/idemdata/idem/internal/commit"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// visit is one call's view of a date.
type visit struct {
	*Sink
	// published is the folder that readers see.
	published string
	// dir holds the date's entry and every version.
	dir string
	// rejected is the copy of the published quarantine that people look for.
	rejected string

	entry ledger.Entry
	// etag and stored are the entry's as last read or written, and saved is how it encoded then.
	etag          string
	stored, saved []byte

	// dirty says that this visit has written to the published folder, and has
	// not yet seen that folder agree with the entry.
	dirty bool

	manifests map[ledger.Handle]*fileset.Manifest
	digests   map[identity]string
}

func (s *Sink) visit(date period.Period) *visit {
	return &visit{
		Sink:      s,
		published: s.Place(date),
		dir:       s.ledger + "/" + fileset.DatesDir + "/" + date.String(),
		rejected:  s.ledger + "/" + fileset.RejectedDir + "/" + date.RunID() + fileset.RejectsExt,
		manifests: map[ledger.Handle]*fileset.Manifest{},
		digests:   map[identity]string{},
	}
}

func (v *visit) entryPath() string                   { return v.dir + "/" + fileset.EntryFile }
func (v *visit) data(h ledger.Handle) string         { return v.dir + "/" + string(h) }
func (v *visit) manifestPath(h ledger.Handle) string { return v.data(h) + fileset.ManifestExt }
func (v *visit) rejectsPath(h ledger.Handle) string  { return v.data(h) + fileset.RejectsExt }

func (v *visit) load(ctx context.Context) (err error) {
	v.entry = ledger.Entry{}
	if v.stored, v.etag, err = v.get(ctx, v.entryPath()); v.stored != nil {
		v.entry, err = ledger.DecodeEntry(v.stored, v.entryPath())
	}
	if err == nil {
		v.saved, err = v.entry.Encode()
	}
	return err
}

// save stores the entry if it has changed, or fails with store.ErrConflict if someone else has changed it.
func (v *visit) save(ctx context.Context) error {
	data, err := v.entry.Encode()
	if err != nil || bytes.Equal(data, v.saved) {
		return err
	}
	if v.entry.Lost != "" {
		if _, err := v.store.Put(ctx, v.entryPath()+fileset.CorruptExt(time.Now()), v.stored); err != nil {
			return err
		}
	}
	etag, err := v.swap(ctx, v.entryPath(), data, v.etag)
	if err != nil {
		return err
	}
	v.etag, v.stored, v.saved = etag, data, data
	return sink.Checkpoint(ctx, "stored the entry")
}

// Transact implements commit.Backend, by a conditional put of the entry.
func (s *Sink) Transact(ctx context.Context, date period.Period, work commit.Work) error {
	if !s.claimed.Load() {
		if err := s.UpdateHead(ctx, nil); err != nil {
			return err
		}
	}
	v := s.visit(date)
	lingering, stop := linger(ctx)
	defer stop()
	// intended is the staging of the intent that work last met.
	var intended ledger.Handle
	return untilSettled(lingering, func() error {
		// Once the published folder may be written to, cancelling no longer stops the work at once.
		if v.dirty {
			ctx = lingering
		}
		if err := cmp.Or(ctx.Err(), v.load(ctx)); err != nil {
			return err
		}
		open := v.entry.Intent
		if open != nil {
			ctx = lingering
		}

		// The last round may have written for an intent that has ended since.
		if v.dirty && (open == nil || open.Next.Home != intended) {
			if err := v.repair(ctx); err != nil {
				return err
			}
			v.dirty = false
		}
		if open != nil {
			intended = open.Next.Home
		}
		if err := work(ctx, &v.entry, v); err != nil {
			return err
		}
		return v.save(ctx)
	})
}

// grace is how long work on the published folder goes on after its context has ended.
const grace = time.Minute

// linger outlasts ctx. An attempt that Temporal has given up on is cancelled,
// and is just the one that may have to put the newer version back.
func linger(ctx context.Context) (context.Context, func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lingering, func() { stop(); cancel() }
}

// raced turns the failure of a step that another writer has disturbed into a reason to start over.
func (v *visit) raced(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, store.ErrConflict) {
		return err
	}
	if fault.KindOf(err) == fault.Moved || errors.Is(v.unchanged(ctx, v.entryPath(), v.etag), store.ErrConflict) {
		return errors.Join(err, store.ErrConflict)
	}
	return err
}

// Entry implements sink.Viewer.
func (s *Sink) Entry(ctx context.Context, date period.Period) (ledger.Entry, error) {
	v := s.visit(date)
	err := v.load(ctx)
	return v.entry, err
}
