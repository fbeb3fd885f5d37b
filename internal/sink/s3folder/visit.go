package s3folder

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store/s3"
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
	// abandoned holds why this visit gave up the intents that it did.
	abandoned map[ledger.Fence]error
	// resolved says that it has met an open intent, which leaves garbage.
	resolved bool

	manifests map[ledger.Handle]*fileset.Manifest
	digests   map[identity]string
}

func (s *Sink) visit(date period.Period) *visit {
	return &visit{
		Sink:      s,
		published: s.Place(date),
		dir:       s.ledger + "/" + fileset.DatesDir + "/" + date.String(),
		rejected:  s.ledger + "/" + fileset.RejectedDir + "/" + date.RunID() + fileset.RejectsExt,
		abandoned: map[ledger.Fence]error{},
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

// save stores the entry if it has changed, or fails with s3.ErrConflict if someone else has changed it.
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
	sink.Checkpoint(ctx, "stored the entry")
	return nil
}

// change calls step with the date's latest entry, and again whenever another writer gets in between.
func (s *Sink) change(ctx context.Context, date period.Period, step func(context.Context, *visit) error) (*visit, error) {
	v := s.visit(date)
	if !s.claimed.Load() {
		if err := s.UpdateHead(ctx, nil); err != nil {
			return v, err
		}
	}
	lingering, stop := linger(ctx)
	defer stop()
	return v, untilSettled(lingering, func() error {
		if ctx.Err() != nil && !v.dirty {
			return ctx.Err()
		}
		reading := ctx
		if v.dirty {
			reading = lingering
		}
		if err := v.load(reading); err != nil {
			return err
		}
		if v.dirty || v.entry.Intent != nil {
			return step(lingering, v)
		}
		return step(ctx, v)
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
	if err == nil || errors.Is(err, s3.ErrConflict) {
		return err
	}
	if fault.KindOf(err) == fault.Moved || errors.Is(v.unchanged(ctx, v.entryPath(), v.etag), s3.ErrConflict) {
		return errors.Join(err, s3.ErrConflict)
	}
	return err
}

// Entry implements sink.Viewer.
func (s *Sink) Entry(ctx context.Context, date period.Period) (ledger.Entry, error) {
	v := s.visit(date)
	err := v.load(ctx)
	return v.entry, err
}

// Update implements sink.Sink.
func (s *Sink) Update(ctx context.Context, date period.Period, change func(*ledger.Entry) error) (ledger.Entry, error) {
	v, err := s.change(ctx, date, func(ctx context.Context, v *visit) error {
		if err := v.resolve(ctx); err != nil {
			return err
		}
		if err := change(&v.entry); err != nil {
			return err
		}
		return v.save(ctx)
	})
	if v.resolved {
		v.tidy(ctx)
	}
	return v.entry, err
}
