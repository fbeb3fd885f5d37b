package s3folder

import (
	"cmp"
	"context"
	"slices"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Prepare implements commit.Tx.
func (v *visit) Prepare(ctx context.Context, plan ledger.Plan) error {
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
	return v.raced(ctx, v.intend(ctx, plan))
}

func (v *visit) stagingGone() error {
	return fault.Errorf(fault.Moved, "the output that was staged in %s is gone or no longer whole", v.dir)
}

// intend sets the entry's intent, once a whole copy of what it replaces is kept.
// The listing cannot be out of date when the entry is stored, because any other
// commit changes the entry first, and storing it then fails.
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
	return v.keepForeign(ctx, live)
}

// retireCopy sets the intent to retire a new copy of what readers see.
func (v *visit) retireCopy(ctx context.Context, plan ledger.Plan, live *fileset.Manifest) (err error) {
	if v.entry.Intend(plan, live.Output()); v.entry.Intent.Retire != nil {
		v.entry.Intent.Retire.Home, err = v.keepCopy(ctx, plan.Fence, live)
	}
	return err
}

// keepForeign keeps a copy of what readers see, if that has any object that
// would otherwise be lost to the open intent: someone else has put it there.
func (v *visit) keepForeign(ctx context.Context, live *fileset.Manifest) error {
	if live == nil {
		return nil
	}
	intent, foreign := v.entry.Intent, slices.Clone(live.Files)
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
		foreign = slices.DeleteFunc(foreign, func(f fileset.File) bool {
			twin, ok := m.Find(f.Name)
			return ok && twin.Digest == f.Digest
		})
		if len(foreign) == 0 || err != nil || live.Describes(version) {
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

// Touched implements commit.Tx. Without a lock, the intent's run may be writing at this moment.
func (*visit) Touched(context.Context) (bool, error) { return true, nil }

// Publish implements commit.Tx.
func (v *visit) Publish(ctx context.Context) error {
	live, err := v.secure(ctx)
	if err != nil {
		return v.raced(ctx, err)
	}
	next := &v.entry.Intent.Next
	staged, err := v.sound(ctx, next)
	if err != nil {
		return v.raced(ctx, err)
	}
	if staged == nil {
		if !live.Describes(next) {
			return cmp.Or(v.unchanged(ctx, v.entryPath(), v.etag), v.stagingGone())
		}
		staged = live // it was all copied before it went
	}
	if err := v.show(ctx, next.Home, staged, live); err != nil {
		return v.raced(ctx, err)
	}
	v.entry.Commit()
	return nil
}

// Undo implements commit.Tx.
func (v *visit) Undo(ctx context.Context) error {
	live, err := v.secure(ctx)
	if err != nil {
		return v.raced(ctx, err)
	}
	intent, current := v.entry.Intent, v.entry.Current
	if live.Describes(&intent.Next) {
		return v.Publish(ctx)
	}
	if old := cmp.Or(intent.Retire, current); !live.Describes(old) {
		if err := v.showVersion(ctx, old); err != nil {
			return v.raced(ctx, err)
		}
	}
	if old := intent.Retire; old != nil && (current == nil || old.Home != current.Home) {
		// This is the only other copy, and another attempt may still be writing over the first.
		v.entry.Retired = slices.Insert(v.entry.Retired, 0, *old)
	}
	return nil
}

// secure returns what readers see, once the stored entry names a copy of all of it.
func (v *visit) secure(ctx context.Context) (*fileset.Manifest, error) {
	live, err := v.live(ctx)
	if err == nil {
		err = v.keepForeign(ctx, live)
	}
	if err == nil {
		err = v.save(ctx)
	}
	return live, err
}

// repair makes the published folder agree with the entry again, after this
// visit has written to it for an intent that someone else has ended meanwhile.
func (v *visit) repair(ctx context.Context) error {
	if v.entry.Intent != nil {
		// The newer commit may have listed the folder before the late requests landed.
		if err := v.Publish(ctx); err != nil {
			return err
		}
		return v.save(ctx)
	}
	if v.entry.Current != nil {
		if err := v.showVersion(ctx, v.entry.Current); err != nil {
			return v.raced(ctx, err)
		}
	}
	return v.unchanged(ctx, v.entryPath(), v.etag)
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
