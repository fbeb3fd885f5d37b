package folder

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Clear implements sink.Sink.
func (s *Sink) Clear(ctx context.Context, date period.Period, plan ledger.Plan) error {
	return s.withTurn(ctx, date, func(t *turn) error {
		defer t.tidy(ctx)
		if t.entry.Intends(plan.Fence) && t.entry.Intent.Next.Home == plan.Next.Home {
			return nil
		}
		if err := t.resolve(ctx); err != nil || t.entry.Done(plan.Fence) {
			return err
		}
		if err := t.entry.Admit(plan.Fence); err != nil {
			return err
		}
		if err := t.checkSealed(&plan.Next); err != nil {
			return err
		}
		live, err := measure(ctx, t.published)
		if err != nil {
			return err
		}
		if err := t.intend(ctx, plan, live); err != nil {
			return err
		}
		return t.save(ctx)
	})
}

// Write implements sink.Sink.
func (s *Sink) Write(ctx context.Context, date period.Period, fence ledger.Fence) (result ledger.Entry, err error) {
	err = s.withTurn(ctx, date, func(t *turn) error {
		defer t.tidy(ctx)
		own := t.entry.Intends(fence)
		abandoned, err := t.complete(ctx)
		result = t.entry
		switch {
		case err != nil, t.entry.Done(fence):
			return err
		case own:
			return abandoned
		}
		if err := t.entry.Admit(fence); err != nil {
			return err
		}
		return t.stagingGone()
	})
	return result, err
}

func (sh shelf) stagingGone() error {
	return fault.Errorf(fault.Moved, "the output that was staged in %s is gone or no longer whole", sh.dir)
}

func (t *turn) checkSealed(next *ledger.Version) error {
	sealed, err := t.manifest(next.Home)
	if err != nil {
		return err
	}
	if !sealed.Describes(next) {
		return t.stagingGone()
	}
	found, err := list(t.data(next.Home))
	if err == nil && sealed.Differences(found) != nil {
		err = t.stagingGone()
	}
	return err
}

// intend sets the entry's intent, given the content that the plan replaces, and
// stores the manifest and quarantine that this content will have once retired.
func (t *turn) intend(ctx context.Context, plan ledger.Plan, old *fileset.Manifest) error {
	if old != nil && old.Digest() != plan.Next.Output.Digest {
		if err := t.claim.CheckUnclaimed(old, t.published); err != nil {
			return err
		}
		if err := t.describeRetired(plan.Fence.Retiring(), old); err != nil {
			return err
		}
		sink.Checkpoint(ctx, "described the version to retire")
	}
	t.entry.Intend(plan, old.Output())
	return nil
}

func (t *turn) describeRetired(home ledger.Handle, old *fileset.Manifest) error {
	if current := t.entry.Current; current != nil {
		known, err := t.manifest(current.Home)
		if err != nil {
			return err
		}
		if known.Digest() == old.Digest() {
			old = known
		}
		if err := mirrorFile(t.rejectsPath(current.Home), t.rejectsPath(home)+tempExt, t.rejectsPath(home)); err != nil {
			return err
		}
	}
	data, err := old.Encode()
	if err != nil {
		return err
	}
	return writeFile(t.manifestPath(home), bytes.NewReader(data))
}

// resolve leaves the entry without an open intent.
func (t *turn) resolve(ctx context.Context) error {
	if t.entry.Intent == nil {
		return nil
	}
	_, err := t.complete(ctx)
	t.tidy(ctx)
	return err
}

// complete commits the open intent, from wherever an earlier attempt stopped.
// If that cannot be done, it leaves the old version published, abandons the
// intent and says why. After an error the intent may still be open.
func (t *turn) complete(ctx context.Context) (abandoned, err error) {
	if t.entry.Intent == nil {
		return nil, nil
	}
	plan := t.entry.Intent.Plan
	live, aside, err := t.survey(ctx)
	if err != nil {
		return nil, err
	}
	if live.Describes(&plan.Next) {
		return nil, t.record(ctx, aside)
	}
	staged, err := measure(ctx, t.data(plan.Next.Home))
	if err != nil {
		return nil, err
	}
	if !staged.Describes(&plan.Next) {
		return t.giveUp(ctx, live, aside, t.stagingGone())
	}
	if live != nil && aside != nil {
		// The old version had made way, and someone has filled the gap.
		if err := t.keepStray(t.published); err != nil {
			return nil, err
		}
		live = nil
	}
	old := aside
	if live != nil {
		old = live
	}
	if err := t.reintend(ctx, old); err != nil {
		return nil, err
	}
	if err := t.save(ctx); err != nil {
		return nil, err
	}
	failure := t.swap(ctx, live != nil)
	if failure == nil {
		return nil, t.record(ctx, old)
	}
	// On NFS a rename that reports failure may have happened.
	if live, aside, err = t.survey(ctx); err != nil {
		return nil, errors.Join(failure, err)
	}
	if live.Describes(&plan.Next) {
		return nil, t.record(ctx, aside)
	}
	return t.giveUp(ctx, live, aside, failure)
}

// survey measures the published folder and the intent's retiring place. Staging
// that was waiting there for an exchange goes back to its own name, so that what
// is aside afterwards is never the new version.
func (t *turn) survey(ctx context.Context) (live, aside *fileset.Manifest, err error) {
	intent := t.entry.Intent
	staging, retiring := t.data(intent.Next.Home), t.data(intent.Fence.Retiring())
	if aside, err = measure(ctx, retiring); err != nil {
		return nil, nil, err
	}
	if aside.Describes(&intent.Next) {
		if err := errors.Join(os.RemoveAll(staging), os.Rename(retiring, staging)); err != nil {
			return nil, nil, err
		}
		aside = nil
		sink.Checkpoint(ctx, "moved staging back")
	}
	live, err = measure(ctx, t.published)
	return live, aside, err
}

// reintend follows a change that someone made to the date after Clear.
func (t *turn) reintend(ctx context.Context, old *fileset.Manifest) error {
	intent := t.entry.Intent
	if old.Describes(intent.Retire) {
		return nil
	}
	return t.intend(ctx, intent.Plan, old)
}

// swap publishes the staged folder, and leaves what was published at the retiring place.
func (t *turn) swap(ctx context.Context, occupied bool) error {
	staging, retiring := t.data(t.entry.Intent.Next.Home), t.data(t.entry.Intent.Fence.Retiring())
	if !occupied {
		return t.moveIntoView(ctx, staging)
	}
	atomic, err := t.exchanges(t.site, t.dir)
	if err == nil {
		err = removeEmpty(retiring)
	}
	if err != nil {
		return err
	}
	if !atomic {
		if err := os.Rename(t.published, retiring); err != nil {
			return t.explainMove(err)
		}
		sink.Checkpoint(ctx, "moved the old version away")
		return t.moveIntoView(ctx, staging)
	}
	// This way the old version never bears the name of staging, which gets deleted.
	if err := os.Rename(staging, retiring); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "moved staging to the retiring place")
	if err := t.disk.exchange(retiring, t.published); err != nil {
		return t.explainMove(&os.LinkError{Op: "exchange", Old: retiring, New: t.published, Err: err})
	}
	sink.Checkpoint(ctx, "exchanged the folders")
	return nil
}

func (t *turn) moveIntoView(ctx context.Context, from string) error {
	if err := errors.Join(makeDirs(filepath.Dir(t.published)), removeEmpty(t.published)); err != nil {
		return t.explainMove(err)
	}
	if err := os.Rename(from, t.published); err != nil {
		return t.explainMove(err)
	}
	sink.Checkpoint(ctx, "moved a version into view")
	return nil
}

func (t *turn) explainMove(err error) error {
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EBUSY) {
		return fault.Errorf(fault.Storage, "%s cannot be replaced, as it is not on one mount with %s: put all of %s on one filesystem (%w)", t.published, t.ledger, t.root, err)
	}
	return err
}

// record commits the intent in the ledger, now that readers see its content.
// aside is what lies at the retiring place.
func (t *turn) record(ctx context.Context, aside *fileset.Manifest) error {
	if err := t.reintend(ctx, aside); err != nil {
		return err
	}
	// The ledger must never get ahead of the data.
	if err := syncDir(filepath.Dir(t.published)); err != nil {
		return err
	}
	from := t.rejectsPath(t.entry.Intent.Next.Home)
	if err := mirrorFile(from, from+tempExt, t.rejected); err != nil {
		return err
	}
	t.entry.Commit()
	return t.save(ctx)
}

// giveUp ends an intent whose content cannot be published.
func (t *turn) giveUp(ctx context.Context, live, aside *fileset.Manifest, cause error) (abandoned, err error) {
	intent := t.entry.Intent
	retiring := t.data(intent.Fence.Retiring())
	switch retired := aside.Describes(intent.Retire); {
	case retired && live != nil:
		// The swap did happen, and the new version was damaged afterwards.
		return nil, t.record(ctx, aside)
	case retired:
		if err = t.moveIntoView(ctx, retiring); err == nil {
			err = syncDir(filepath.Dir(t.published))
		}
	case aside != nil:
		err = t.keepStray(retiring)
	}
	if err != nil {
		return nil, errors.Join(cause, err)
	}
	t.entry.Abandon()
	return cause, t.save(ctx)
}

// keepStray puts content that nothing accounts for among the versions of lost
// ledgers, which are listed and never deleted.
func (t *turn) keepStray(dir string) error {
	return os.Rename(dir, t.data(new(ledger.Entry).Issue("").Retiring()))
}
