package folder

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Prepare implements commit.Tx.
func (t *dateTx) Prepare(ctx context.Context, plan ledger.Plan) error {
	if err := t.checkSealed(ctx, &plan.Next); err != nil {
		return err
	}
	live, err := listWithDigests(ctx, t.Published)
	if err != nil {
		return err
	}
	return t.intend(ctx, plan, live)
}

func (t *dateTx) checkSealed(ctx context.Context, next *ledger.Version) error {
	sealed, err := t.Manifest(ctx, next.Home)
	if err != nil {
		return err
	}
	if !sealed.Describes(next) {
		return t.StagingGone()
	}
	found, err := list(t.VersionDir(next.Home))
	if err == nil && sealed.Differences(found) != nil {
		err = t.StagingGone()
	}
	return err
}

// intend sets the entry's intent, given the content that the plan replaces, and
// stores the manifest and quarantine that this content will have once retired.
func (t *dateTx) intend(ctx context.Context, plan ledger.Plan, old *fileset.Manifest) error {
	if old != nil && old.Digest() != plan.Next.Output.Digest {
		if err := t.dataset.CheckNoLedger(old, t.Published); err != nil {
			return err
		}
		if err := t.writeRetiredManifest(ctx, plan.Fence.Retiring(), old); err != nil {
			return err
		}
		if err := sink.Checkpoint(ctx, "described the version to retire"); err != nil {
			return err
		}
	}
	t.entry.Intend(plan, old.Output())
	return nil
}

func (t *dateTx) writeRetiredManifest(ctx context.Context, home ledger.Handle, old *fileset.Manifest) error {
	if current := t.entry.Current; current != nil {
		known, err := t.Manifest(ctx, current.Home)
		if err != nil {
			return err
		}
		if known.Digest() == old.Digest() {
			old = known
		}
		if err := mirrorFile(t.RejectsPath(current.Home), t.RejectsPath(home)+tempExt, t.RejectsPath(home)); err != nil {
			return err
		}
	}
	data, err := old.Encode()
	if err != nil {
		return err
	}
	return writeFile(t.ManifestPath(home), bytes.NewReader(data))
}

// Touched implements commit.Tx.
func (t *dateTx) Touched(ctx context.Context) (bool, error) {
	live, displaced, err := t.readFolders(ctx)
	return displaced != nil || live.Describes(&t.entry.Intent.Next), err
}

// Publish implements commit.Tx.
func (t *dateTx) Publish(ctx context.Context) error {
	next := t.entry.Intent.Next

	// If an earlier attempt has swapped the folders, only the ledger is behind.
	live, displaced, err := t.readFolders(ctx)
	if err != nil {
		return err
	}
	if live.Describes(&next) {
		return t.commitEntry(ctx, displaced)
	}

	// Read the staging once more, since it may have been altered after Clear.
	staged, err := listWithDigests(ctx, t.VersionDir(next.Home))
	if err != nil {
		return err
	}
	if !staged.Describes(&next) {
		return t.StagingGone()
	}

	// If the old version was moved away and someone has since written to the published folder, keep their files.
	if live != nil && displaced != nil {
		if err := t.keepOrphan(t.Published); err != nil {
			return err
		}
		live = nil
	}

	// The stored intent must name what is being replaced before that moves.
	old := cmp.Or(live, displaced)
	if err := t.updateIntent(ctx, old); err != nil {
		return err
	}
	if err := t.save(ctx); err != nil {
		return err
	}

	// Swap the folders. On NFS a rename that reports failure may have happened, so look again.
	if failure := t.swap(ctx, live != nil); failure != nil {
		if live, old, err = t.readFolders(ctx); err != nil || !live.Describes(&next) {
			return errors.Join(failure, err)
		}
	}
	return t.commitEntry(ctx, old)
}

// readFolders returns what the published folder holds, and what the intent has
// displaced to its retiring place. If the staging lies there, because an attempt died
// just before the exchange, it is moved back first: displaced is never the new version.
func (t *dateTx) readFolders(ctx context.Context) (live, displaced *fileset.Manifest, err error) {
	intent := t.entry.Intent
	staging, retiring := t.VersionDir(intent.Next.Home), t.VersionDir(intent.Fence.Retiring())
	if displaced, err = listWithDigests(ctx, retiring); err != nil {
		return nil, nil, err
	}
	if displaced.Describes(&intent.Next) {
		if err := errors.Join(os.RemoveAll(staging), os.Rename(retiring, staging)); err != nil {
			return nil, nil, err
		}
		displaced = nil
		if err := sink.Checkpoint(ctx, "moved staging back"); err != nil {
			return nil, nil, err
		}
	}
	live, err = listWithDigests(ctx, t.Published)
	return live, displaced, err
}

// updateIntent makes the intent retire old, in case someone has changed the date since Clear.
func (t *dateTx) updateIntent(ctx context.Context, old *fileset.Manifest) error {
	intent := t.entry.Intent
	if old.Describes(intent.Retire) {
		return nil
	}
	return t.intend(ctx, intent.Plan, old)
}

// swap publishes the staged folder, and leaves what was published at the retiring place.
func (t *dateTx) swap(ctx context.Context, occupied bool) error {
	staging, retiring := t.VersionDir(t.entry.Intent.Next.Home), t.VersionDir(t.entry.Intent.Fence.Retiring())
	if !occupied {
		return t.moveIntoView(ctx, staging)
	}
	atomic, err := t.supportsExchange(t.location, t.Dir)
	if err == nil {
		err = removeEmpty(retiring)
	}
	if err != nil {
		return err
	}
	if !atomic {
		if err := os.Rename(t.Published, retiring); err != nil {
			return t.explainMove(err)
		}
		if err := sink.Checkpoint(ctx, "moved the old version away"); err != nil {
			return err
		}
		return t.moveIntoView(ctx, staging)
	}
	// Exchange from the retiring place, so that the old version never has a staging's name, which a sweep would delete.
	if err := os.Rename(staging, retiring); err != nil {
		return err
	}
	if err := sink.Checkpoint(ctx, "moved staging to the retiring place"); err != nil {
		return err
	}
	if err := t.disk.exchange(retiring, t.Published); err != nil {
		return t.explainMove(&os.LinkError{Op: "exchange", Old: retiring, New: t.Published, Err: err})
	}
	return sink.Checkpoint(ctx, "exchanged the folders")
}

func (t *dateTx) moveIntoView(ctx context.Context, from string) error {
	if err := errors.Join(makeDirs(filepath.Dir(t.Published)), removeEmpty(t.Published)); err != nil {
		return t.explainMove(err)
	}
	if err := os.Rename(from, t.Published); err != nil {
		return t.explainMove(err)
	}
	return sink.Checkpoint(ctx, "moved a version into view")
}

func (t *dateTx) explainMove(err error) error {
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EBUSY) {
		return fault.Errorf(fault.Storage, "%s cannot be replaced, as it is not on one mount with %s: "+
			"put all of %s on one filesystem (%w)", t.Published, t.ledger, t.root, err)
	}
	return err
}

// commitEntry commits the intent in the ledger, now that readers see its content.
// displaced is what lies at the retiring place.
func (t *dateTx) commitEntry(ctx context.Context, displaced *fileset.Manifest) error {
	if err := t.updateIntent(ctx, displaced); err != nil {
		return err
	}
	// Make the rename durable first, so that after a power cut the entry never names a version that is not published.
	if err := syncDir(filepath.Dir(t.Published)); err != nil {
		return err
	}
	from := t.RejectsPath(t.entry.Intent.Next.Home)
	if err := mirrorFile(from, from+tempExt, t.Rejected); err != nil {
		return err
	}
	t.entry.Commit()
	return nil
}

// Undo implements commit.Tx.
func (t *dateTx) Undo(ctx context.Context) error {
	live, displaced, err := t.readFolders(ctx)
	if err != nil {
		return err
	}
	intent := t.entry.Intent
	retiring, retired := t.VersionDir(intent.Fence.Retiring()), displaced.Describes(intent.Retire)
	switch {
	case live.Describes(&intent.Next):
		// Readers see the new version, so it is too late to undo.
		return t.commitEntry(ctx, displaced)
	case retired && live != nil && !exists(t.VersionDir(intent.Next.Home)):
		// The swap did happen, and the new version was damaged afterwards.
		return t.commitEntry(ctx, displaced)
	case retired:
		// The old version was moved away, and is intact.
		return t.putBack(ctx, retiring, live != nil)
	case displaced != nil:
		// What was moved away has been altered. It may be the only copy, so it is kept.
		return t.keepOrphan(retiring)
	}
	return nil
}

// putBack publishes the old version again, and keeps whatever has taken its place.
func (t *dateTx) putBack(ctx context.Context, from string, occupied bool) error {
	if occupied {
		if err := t.keepOrphan(t.Published); err != nil {
			return err
		}
	}
	if err := t.moveIntoView(ctx, from); err != nil {
		return err
	}
	return syncDir(filepath.Dir(t.Published))
}

// keepOrphan puts content that nothing accounts for among the versions of lost
// ledgers, which are listed and never deleted.
func (t *dateTx) keepOrphan(dir string) error {
	return os.Rename(dir, t.VersionDir(new(ledger.Entry).Issue("").Retiring()))
}
