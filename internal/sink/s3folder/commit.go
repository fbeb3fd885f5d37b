package s3folder

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Clear implements sink.Sink.
func (s *Sink) Clear(ctx context.Context, date period.Period, plan ledger.Plan) error {
	v, err := s.change(ctx, date, func(ctx context.Context, v *visit) error {
		if v.entry.Intends(plan.Fence) && v.entry.Intent.Next.Home == plan.Next.Home && !v.dirty {
			return nil
		}
		if err := v.resolve(ctx); err != nil || v.entry.Done(plan.Fence) {
			return err
		}
		if err := v.entry.Admit(plan.Fence); err != nil {
			return err
		}
		sealed, err := v.manifest(ctx, plan.Next.Home)
		if err != nil {
			return err
		}
		staged, err := v.sound(ctx, &plan.Next)
		if err != nil {
			return v.raced(ctx, err)
		}
		if staged == nil || !sealed.Describes(&plan.Next) {
			// A run that has just finished, or shut this one out, may have swept it.
			return cmp.Or(v.unchanged(ctx, v.entryPath(), v.etag), v.stagingGone())
		}
		if err := v.intend(ctx, plan); err != nil {
			return v.raced(ctx, err)
		}
		return v.save(ctx)
	})
	v.tidy(ctx)
	return err
}

// Write implements sink.Sink.
func (s *Sink) Write(ctx context.Context, date period.Period, fence ledger.Fence) (ledger.Entry, error) {
	v, err := s.change(ctx, date, func(ctx context.Context, v *visit) error {
		if err := v.resolve(ctx); err != nil || v.entry.Done(fence) {
			return err
		}
		return cmp.Or(v.abandoned[fence], v.entry.Admit(fence), v.stagingGone())
	})
	v.tidy(ctx)
	return v.entry, err
}

func (v *visit) stagingGone() error {
	return fault.Errorf(fault.Moved, "the output that was staged in %s is gone or no longer whole", v.dir)
}

// intend sets the entry's intent, once a whole copy of what it replaces is kept.
// The entry's ETag vouches for the listing: no commit can start without changing it.
func (v *visit) intend(ctx context.Context, plan ledger.Plan) error {
	live, err := v.live(ctx)
	if err != nil {
		return err
	}
	current := v.entry.Current
	kept, err := v.sound(ctx, current)
	if err != nil {
		return err
	}
	if kept == nil {
		return v.retireCopy(ctx, plan, live)
	}
	if v.entry.Intend(plan, &current.Output); v.entry.Intent.Retire != nil {
		v.entry.Intent.Retire.Home = current.Home
	}
	return v.keepStrays(ctx, live)
}

// retireCopy sets the intent to retire a new copy of what readers see.
func (v *visit) retireCopy(ctx context.Context, plan ledger.Plan, live *fileset.Manifest) (err error) {
	if v.entry.Intend(plan, live.Output()); v.entry.Intent.Retire != nil {
		v.entry.Intent.Retire.Home, err = v.keepCopy(ctx, plan.Fence, live)
	}
	return err
}

// keepStrays keeps a copy of what readers see, if that has any object that
// would otherwise be lost to the open intent: someone else has put it there.
func (v *visit) keepStrays(ctx context.Context, live *fileset.Manifest) error {
	if live == nil {
		return nil
	}
	intent, strays := v.entry.Intent, slices.Clone(live.Files)
	kept := []*ledger.Version{intent.Retire, &intent.Next, v.entry.Current}
	if i := slices.IndexFunc(v.entry.Retired, func(old ledger.Version) bool { return old.Damaged }); i >= 0 {
		kept = append(kept, &v.entry.Retired[i])
	}
	for _, version := range kept {
		if version == nil {
			continue
		}
		m, err := v.manifest(ctx, version.Home)
		if m == nil && err == nil {
			m, err = v.sound(ctx, version)
		}
		strays = slices.DeleteFunc(strays, func(f fileset.File) bool {
			twin, ok := m.Find(f.Name)
			return ok && twin.Digest == f.Digest
		})
		if len(strays) == 0 || err != nil || live.Describes(version) {
			return err
		}
	}
	if intent.Retire == nil && v.entry.Current == nil {
		return v.retireCopy(ctx, intent.Plan, live)
	}
	var altered ledger.Version
	if v.entry.Current != nil {
		altered = *v.entry.Current
	}
	home, err := v.keepCopy(ctx, intent.Fence, live)
	if err == nil {
		altered.Home, altered.Output, altered.Damaged = home, *live.Output(), true
		v.entry.Retired = slices.Insert(v.entry.Retired, 0, altered)
	}
	return err
}

// keepCopy copies what readers see. Each attempt has its own handle, so that a
// late one cannot write into a version that another has retired.
func (v *visit) keepCopy(ctx context.Context, fence ledger.Fence, live *fileset.Manifest) (ledger.Handle, error) {
	if err := v.claim.CheckUnclaimed(live, v.published); err != nil {
		return "", err
	}
	home, like := fence.NewStaging(), ledger.Published
	if v.entry.Current != nil {
		like = v.entry.Current.Home
	}
	_, err := v.duplicate(ctx, v.published, live, like, home)
	return home, err
}

// resolve leaves the entry without an open intent, and the published folder,
// if this visit has written to it, as the entry has it.
func (v *visit) resolve(ctx context.Context) error {
	switch {
	case v.entry.Intent != nil:
		v.resolved = true
		return v.raced(ctx, v.complete(ctx))
	case v.dirty:
		return v.raced(ctx, v.restore(ctx))
	}
	return nil
}

// complete commits the open intent, from wherever other attempts have got to,
// or puts the old version back and abandons it.
func (v *visit) complete(ctx context.Context) error {
	live, err := v.live(ctx)
	if err == nil {
		err = v.keepStrays(ctx, live)
	}
	if err == nil {
		err = v.save(ctx)
	}
	if err != nil {
		return err
	}
	next := &v.entry.Intent.Next
	staged, err := v.sound(ctx, next)
	if err != nil {
		return err
	}
	if staged == nil {
		if !live.Describes(next) {
			return v.abandon(ctx, v.stagingGone())
		}
		staged = live // it was all copied before it went
	}
	if err := v.show(ctx, next.Home, staged, live); fault.KindOf(err) == fault.Storage {
		return v.abandon(ctx, err)
	} else if err != nil {
		return err
	}
	v.entry.Commit()
	return v.finish(ctx)
}

func (v *visit) abandon(ctx context.Context, cause error) error {
	intent := v.entry.Intent
	if err := v.showVersion(ctx, cmp.Or(intent.Retire, v.entry.Current)); err != nil {
		if fault.KindOf(cause) == fault.Storage {
			return errors.Join(cause, err)
		}
		return err
	}
	if old, current := intent.Retire, v.entry.Current; old != nil && (current == nil || old.Home != current.Home) {
		// This is the only other copy, and another attempt may still be writing over the first.
		v.entry.Retired = slices.Insert(v.entry.Retired, 0, *old)
	}
	v.abandoned[intent.Fence] = cause
	v.entry.Abandon()
	return v.finish(ctx)
}

// finish stores an entry that the published folder was just seen to agree with.
func (v *visit) finish(ctx context.Context) error {
	err := v.save(ctx)
	v.dirty = v.dirty && err != nil
	return err
}

// restore undoes what this visit wrote after another had finished the commit.
func (v *visit) restore(ctx context.Context) error {
	if v.entry.Current != nil {
		if err := v.showVersion(ctx, v.entry.Current); err != nil {
			return err
		}
	}
	err := v.unchanged(ctx, v.entryPath(), v.etag)
	v.dirty = err != nil
	return err
}

// showVersion publishes a version if its copy is sound, and nothing if it is nil.
func (v *visit) showVersion(ctx context.Context, version *ledger.Version) error {
	kept, err := v.sound(ctx, version)
	if err != nil || kept == nil && version != nil {
		return err
	}
	live, err := v.live(ctx)
	if err != nil {
		return err
	}
	if version == nil {
		return v.show(ctx, ledger.Published, nil, live)
	}
	return v.show(ctx, version.Home, kept, live)
}
