package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/parquet"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/fileset"
)

// Stage implements sink.Sink.
func (s *Sink) Stage(ctx context.Context, date period.Period, to ledger.Handle, content sink.Content) (ledger.Output, error) {
	sh := s.shelf(date)
	return sh.stage(ctx, to, func(into *staging) (*fileset.Manifest, error) {
		layout, err := parquet.Write(ctx, content.Rows, s.partitionBy, into)
		if err != nil {
			return nil, err
		}
		if err := into.put(ctx, fileset.Marker, bytes.NewReader(nil)); err != nil {
			return nil, err
		}
		rejects, err := fileset.Rejects(content)
		if rejects != nil {
			err = writeFile(sh.rejectsPath(to), rejects)
		}
		return fileset.Written(layout), err
	})
}

// Restage implements sink.Sink.
func (s *Sink) Restage(ctx context.Context, date period.Period, to ledger.Handle, from ledger.Version) (ledger.Output, error) {
	if err := fileset.CheckHandle(from.Home); err != nil {
		return ledger.Output{}, err
	}
	sh := s.shelf(date)
	return sh.stage(ctx, to, func(into *staging) (*fileset.Manifest, error) {
		source := sh.data(from.Home)
		if err := into.copyFrom(ctx, source); err != nil {
			return nil, err
		}
		copied, err := measure(ctx, into.dir)
		if err != nil {
			return nil, err
		}
		known, err := sh.manifest(from.Home)
		if err != nil {
			return nil, err
		}
		if err := fileset.CheckIntact(copied, from, known, source); err != nil {
			return nil, err
		}
		if known.Describes(&from) {
			copied = known
		}
		rejects, err := os.Open(sh.rejectsPath(from.Home))
		if absent(err) {
			return copied, nil
		} else if err != nil {
			return nil, err
		}
		defer rejects.Close()
		return copied, writeFile(sh.rejectsPath(to), rejects)
	})
}

// stage has fill write a new folder, and seals it with the manifest that fill returns.
func (sh shelf) stage(ctx context.Context, to ledger.Handle, fill func(*staging) (*fileset.Manifest, error)) (ledger.Output, error) {
	if err := fileset.CheckHandle(to); err != nil {
		return ledger.Output{}, err
	}
	if _, err := sh.readHead(sh.site); err != nil {
		return ledger.Output{}, err
	}
	into := newStaging(sh.disk, sh.data(to))
	if err := inDir(sh.dir, func() error { return sh.disk.mkdir(into.dir) }); err != nil {
		return ledger.Output{}, sh.explainStaging(err)
	}
	sink.Checkpoint(ctx, "made the staging folder")
	manifest, err := fill(into)
	if err == nil {
		err = sh.seal(ctx, into, to, manifest)
	}
	if err != nil {
		if !exists(into.dir) && absent(err) {
			err = sh.swept(to)
		}
		_ = sh.remove(to) // what stays is garbage for the next run
		return ledger.Output{}, sh.explainStaging(err)
	}
	return *manifest.Output(), nil
}

// seal writes the manifest after everything that it lists is durable. One that
// is cut short does not parse, and seals nothing.
func (sh shelf) seal(ctx context.Context, staged *staging, h ledger.Handle, manifest *fileset.Manifest) error {
	if err := staged.sync(); err != nil {
		return err
	}
	sink.Checkpoint(ctx, "synced the staging folder")
	data, err := manifest.Encode()
	if err == nil {
		err = writeFile(sh.manifestPath(h), bytes.NewReader(data))
	}
	if err == nil {
		_, err = os.Stat(staged.dir)
	}
	if err == nil {
		sink.Checkpoint(ctx, "sealed the staging")
	}
	return err
}

// swept says why staging vanished under the attempt that was writing it.
func (sh shelf) swept(h ledger.Handle) error {
	fence, _ := h.Fence()
	if entry, err := sh.readEntry(); err == nil && !entry.Done(fence) {
		if err := entry.Admit(fence); err != nil {
			return err
		}
	}
	return sh.stagingGone()
}

func (sh shelf) explainStaging(err error) error {
	// The content can fill a disk too, and then names its own.
	failed, ok := errors.AsType[*os.PathError](err)
	if !ok || !strings.HasPrefix(failed.Path, sh.ledger) {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fault.Errorf(fault.Storage, "the disk that holds %s is full: free some space and run again; what was published is untouched (%w)", sh.root, err)
	}
	return fmt.Errorf("staging the output for %s: %w", sh.published, err)
}

// Discard implements sink.Sink.
func (s *Sink) Discard(_ context.Context, date period.Period, staging ledger.Handle) error {
	if err := fileset.CheckHandle(staging); err != nil {
		return err
	}
	sh := s.shelf(date)
	entry, err := sh.readEntry()
	if fence, _ := staging.Fence(); err != nil || staging == fence.Retiring() || slices.Contains(entry.Homes(), staging) {
		return err
	}
	return sh.remove(staging)
}

// remove deletes an attempt's own staging, and the ledger's folders if they held nothing else.
func (sh shelf) remove(h ledger.Handle) error {
	err := errors.Join(os.RemoveAll(sh.manifestPath(h)), os.RemoveAll(sh.rejectsPath(h)), os.RemoveAll(sh.data(h)))
	for _, dir := range []string{sh.dir, filepath.Dir(sh.dir), sh.ledger} {
		if syscall.Rmdir(dir) != nil {
			break
		}
	}
	return err
}
