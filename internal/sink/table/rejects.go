package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/extract"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

const rejectsPartBytes = 1 << 20

// saveRejects stores a quarantine under its staging's handle, so that the
// commit that makes the handle current publishes it too.
func (t *session) saveRejects(h ledger.Handle, open func() (io.ReadSeeker, error)) error {
	if open == nil {
		return nil
	}
	file, err := open()
	if file == nil || err != nil {
		return err
	}
	for part := int64(0); ; part++ {
		lines, err := io.ReadAll(io.LimitReader(file, rejectsPartBytes))
		if len(lines) == 0 || err != nil {
			return err
		}
		if err := t.Exec(database.Build("INSERT INTO %s VALUES (%s, %s, %s)",
			t.own(rejectsTable), database.Value(string(h)), database.Value(part), database.Value(lines))); err != nil {
			return err
		}
	}
}

func (t *session) copyRejects(from, to ledger.Handle) error {
	return t.Exec(database.Build("INSERT INTO %s SELECT %s, part, lines FROM %s WHERE handle = %s",
		t.own(rejectsTable), database.Value(string(to)), t.own(rejectsTable), database.Value(string(from))))
}

// Rejects implements sink.Viewer.
func (s *Sink) Rejects(ctx context.Context, date period.Period) (io.ReadCloser, error) {
	file, err := extract.Scratch()
	if err != nil {
		return nil, err
	}
	found := false
	err = s.read(ctx, func(t *session) error {
		entry, err := t.entry(date)
		if entry.Current == nil || err != nil {
			return err
		}
		var lines []byte
		query := database.Build("SELECT lines FROM %s WHERE handle = %s ORDER BY part",
			t.own(rejectsTable), database.Value(string(entry.Current.Home)))
		return t.Each(query, []any{&lines}, func() error {
			found = true
			_, err := file.Write(lines)
			return err
		})
	})
	if err == nil && !found {
		err = fmt.Errorf("the quarantine of %s: %w", s.Place(date), fs.ErrNotExist)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
