package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// Stage implements sink.Sink. It writes the table's own data files, which no snapshot has yet.
func (s *Sink) Stage(ctx context.Context, date period.Period, to ledger.Handle, from sink.Content) (ledger.Output, error) {
	return s.stage(ctx, date, to, func(st *dateState) (*fileList, error) {
		staged, err := st.write(from.Rows, st.dataFolderOf(to))
		if err != nil || from.Rejects == nil {
			return staged, err
		}
		rejects, err := from.Rejects()
		if err != nil || rejects == nil {
			return staged, err
		}
		return staged, st.files.save(st.ledgerFolderOf(to)+"/"+rejectsName, rejects)
	})
}

// Restage implements sink.Sink. The rows are written anew, since the table's columns or partitions may have changed.
func (s *Sink) Restage(ctx context.Context, date period.Period, to ledger.Handle, from ledger.Version) (ledger.Output, error) {
	return s.stage(ctx, date, to, func(st *dateState) (*fileList, error) {
		retired, err := st.readFileList(from.Home)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Errorf(fault.Data,
				"the earlier version of %s is no longer kept: run the date again from its input", s.Place(date))
		} else if err != nil {
			return nil, err
		}
		if altered, err := retired.altered(st.files); err != nil {
			return nil, err
		} else if len(altered) > 0 {
			return nil, fault.Errorf(fault.Data,
				"the earlier version of %s is damaged, in %q: run the date again from its input",
				s.Place(date), retired.folder+"/"+altered[0])
		}
		rows, err := retired.scan(st.files, nil)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		staged, err := st.write(rows, st.dataFolderOf(to))
		if err != nil {
			return nil, err
		}
		return staged, st.copyRejects(from.Home, to)
	})
}

func (s *Sink) stage(
	ctx context.Context, date period.Period, to ledger.Handle, fill func(*dateState) (*fileList, error),
) (ledger.Output, error) {
	st, err := s.loadDate(ctx, date, true)
	if err != nil {
		return ledger.Output{}, err
	}
	staged, err := fill(st)
	if err == nil {
		err = sink.Checkpoint(ctx, "files staged")
	}
	if err == nil {
		err = staged.save(st.files)
	}
	if err != nil {
		st.files = s.storage(context.WithoutCancel(ctx))
		_ = st.remove(to) // Sweep takes what stays
		return ledger.Output{}, fmt.Errorf("%w", asMoved(err))
	}
	return staged.Output, nil
}

// Discard implements sink.Sink.
func (s *Sink) Discard(ctx context.Context, date period.Period, staging ledger.Handle) error {
	st, err := s.loadDate(ctx, date, false)
	if _, ok := staging.Fence(); err != nil || st.table == nil || !ok || st.oldLedger != "" || slices.Contains(st.entry.Homes(), staging) {
		return err
	}
	if used, err := st.inSnapshots(staging); err != nil || used {
		return err
	}
	return st.remove(staging)
}

func (st *dateState) remove(h ledger.Handle) error {
	return errors.Join(st.files.removeFolder(st.dataFolderOf(h)), st.files.removeFolder(st.ledgerFolderOf(h)))
}

// write stores the date's rows in a folder, as the table would be with their columns. The file list is not saved yet.
func (st *dateState) write(rows batch.Reader, folder string) (*fileList, error) {
	result := &fileList{folder: folder, Output: ledger.Output{Digest: rowDigest{}.String()}}
	conformed, t, err := st.conform(rows)
	if conformed == nil {
		return result, err
	}
	defer conformed.Close()
	spec := t.Spec()
	result.Schema, result.Spec = t.Schema(), &spec
	if result.Files, result.Output.Partitions, err = st.writeFiles(st.files, t, conformed, folder+"/"); err != nil {
		return nil, err
	}
	for _, file := range result.Files {
		result.Output.Rows += file.Rows
		result.Output.Bytes += file.Bytes
	}
	if result.Output.Rows != conformed.digest.rows {
		return nil, fmt.Errorf("%d rows were written of %d", result.Output.Rows, conformed.digest.rows)
	}
	result.Output.Digest, result.Output.Files = conformed.digest.String(), len(result.Files)
	return result, nil
}

// retire copies what the date holds to where no snapshot's expiry can delete it.
func (st *dateState) retire(found *dateContent, to ledger.Handle) (err error) {
	var kept *fileList
	if found.fileList != nil {
		kept, err = st.copyFiles(found.fileList, st.ledgerFolderOf(to))
	} else {
		var rows batch.Reader
		if rows, err = st.readPublished(found.readable, nil); err == nil {
			kept, err = st.write(rows, st.ledgerFolderOf(to))
			_ = rows.Close()
		}
	}
	if current := st.entry.Current; err == nil && current != nil && current.Home != "" {
		err = st.copyRejects(current.Home, to)
	}
	if err == nil {
		err = kept.save(st.files)
	}
	if err != nil {
		_ = st.files.removeFolder(st.ledgerFolderOf(to)) // Sweep takes what stays
	}
	return asMoved(err)
}

func (st *dateState) copyFiles(from *fileList, folder string) (*fileList, error) {
	copied := *from
	copied.folder, copied.Files = folder, slices.Clone(from.Files)
	for i, f := range from.Files {
		copied.Files[i].Entry = nil
		if err := st.copy(from.location(f), copied.location(f)); err != nil {
			return nil, err
		}
	}
	return &copied, nil
}

func (st *dateState) copyRejects(from, to ledger.Handle) error {
	source := st.ledgerFolderOf(from) + "/" + rejectsName
	if _, err := st.files.stat(source); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return st.copy(source, st.ledgerFolderOf(to)+"/"+rejectsName)
}

func (st *dateState) copy(from, to string) error {
	r, err := st.files.Open(from)
	if err != nil {
		return err
	}
	defer r.Close()
	return st.files.save(to, r)
}
