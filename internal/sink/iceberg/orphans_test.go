package iceberg

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
)

// interrupted is a catalog that calls around in place of each commit that adds a snapshot.
type interrupted struct {
	tableCatalog
	around func(commit func() error) error
}

func (c interrupted) commit(files *storage, requirements []table.Requirement, updates []table.Update) (next metadataFile, err error) {
	commit := func() (err error) {
		next, err = c.tableCatalog.commit(files, requirements, updates)
		return err
	}
	if slices.ContainsFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateAddSnapshot }) {
		err = c.around(commit)
	} else {
		err = commit()
	}
	return next, err
}

// cleared returns a run of day 1 that is about to commit, through around.
func (s *site) cleared(around func(commit func() error) error) (write func() error) {
	out, a := s.open(), &sinktest.Attempt{RunID: randomName(), Day: 1, Rows: rowsB}
	s.must(errors.Join(a.Begin(s.Context(), out), a.Stage(s.Context(), out), a.Clear(s.Context(), out)))
	out.catalog.opened = interrupted{out.catalog.opened, around}
	return func() error { return a.Write(s.Context(), out) }
}

// failing has the catalog's database fail, after the metadata file is written.
func (s *site) failing(commit func() error) error {
	s.execute(`CREATE TRIGGER cut BEFORE UPDATE ON iceberg_tables BEGIN SELECT raise(ABORT, 'cut off'); END`)
	defer s.execute(`DROP TRIGGER cut`)
	return commit()
}

func (s *site) execute(statement string) {
	out := s.open()
	_, err := out.catalog.open(s.Context(), true)
	s.must(err)
	_, err = out.catalog.db.ExecContext(s.Context(), statement)
	s.must(err)
}

// theirs creates another engine's table, in which days 1 and 2 share a file.
func (s *site) theirs() {
	s.createAt("")
	rows := rowsWith(s.T, `[{"id":8,"state":"MA","day":"2024-03-01"},{"id":9,"state":"RI","day":"2024-03-02"}]`, sinktest.Schema.Fields()...)
	s.commit(func(tx *table.Transaction) error { return tx.Append(s.Context(), s.recordsOf(rows), nil) })
}

func (s *site) tidies(ctx context.Context, dryRun bool, want int) {
	s.Helper()
	if count, bytes, err := s.open().Tidy(ctx, dryRun); err != nil || count != want || (bytes > 0) != (want > 0) {
		s.Errorf("tidying gave %d files of %d bytes and %v, want %d files", count, bytes, err, want)
	}
}

func (s *site) metadataPath(name string) string {
	return storePath(metadataFolder(s.table()) + "/" + name)
}

func TestTidyRemovesWhatAFailedCommitLeft(t *testing.T) {
	// An entry, a metadata file, a manifest list, and manifests of added and deleted files. In their table, also a rewritten file.
	for strays, prepare := range map[int]func(*site){5: func(s *site) { s.publish(s.open(), 1, rowsA) }, 6: (*site).theirs} {
		s := newSite(t, "")
		prepare(s)
		write := s.cleared(s.failing)
		if write() == nil {
			t.Fatal("the commit should fail")
		}
		before := s.table().MetadataLocation()
		if s.tidies(t.Context(), true, strays); s.table().MetadataLocation() != before {
			t.Error("a dry run has changed the table")
		}
		s.tidies(t.Context(), false, strays)
		entry, err := s.open().Entry(t.Context(), sinktest.Day(1))
		s.must(err)
		_, err = s.open().Write(t.Context(), sinktest.Day(1), entry.Intent.Fence)
		s.must(err)
		before = s.table().MetadataLocation()
		if s.tidies(t.Context(), false, 0); s.table().MetadataLocation() != before {
			t.Error("with nothing to remove, the table should stay as it is")
		}
		s.noOrphans()
		s.shows(1, rowsB)
	}
}

func TestTidyRemovesTheEntryOfAFailedCommit(t *testing.T) {
	s := newSite(t, "")
	out, date := s.open(), sinktest.Day(1)
	s.publish(out, 1, rowsA)
	issue := func(e *ledger.Entry) error { e.Issue(randomName()); return nil }
	if s.failing(func() error { _, err := out.Update(t.Context(), date, issue); return err }) == nil {
		t.Fatal("the commit should fail")
	}
	before, err := out.Entry(t.Context(), date)
	s.must(err)
	s.tidies(t.Context(), true, 2) // with the metadata file
	s.tidies(t.Context(), false, 2)
	root := storePath(ledgerRoot(s.table()))
	left, _ := filepath.Glob(root + "/*/entry-*")
	if after, err := out.Entry(t.Context(), date); err != nil || !reflect.DeepEqual(after, before) || len(left) != 1 {
		t.Errorf("the entry was %+v and is %+v (%v), in the files %q", before, after, err, left)
	}
}

func TestTidyBesideACommit(t *testing.T) {
	others := []sinktest.Row{{ID: 9, State: "RI"}}
	t.Run("that comes after its turn", func(t *testing.T) {
		s, commits := newSite(t, ""), 0
		s.theirs()
		s.must(s.cleared(func(commit func() error) error {
			if commits++; commits == 1 {
				s.tidies(t.Context(), false, 5)
			}
			return commit()
		})())
		s.shows(1, rowsB)
		s.shows(2, others)
		s.noOrphans()
	})
	t.Run("that comes between its listing and its turn", func(t *testing.T) {
		s := newSite(t, "")
		s.theirs()
		s.must(s.cleared(func(commit func() error) error {
			err := errors.New("nothing was listed")
			once := sync.OnceFunc(func() { err = commit() })
			s.tidies(sink.Observe(t.Context(), func(string) { once() }), false, 1) // the entry that the commit has replaced
			return err
		})())
		s.shows(1, rowsB)
		s.shows(2, others)
		s.noOrphans()
	})
}

func TestTidyLeavesWhatOthersWrote(t *testing.T) {
	s := newSite(t, "")
	s.theirs()
	s.commit(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.MetadataPreviousVersionsMaxKey: "2"})
	})
	s.publish(s.open(), 1, rowsA)
	tx := s.table().NewTransaction()
	s.must(tx.Append(t.Context(), s.records(sinktest.Day(3), rowsA), nil))
	if s.failing(func() error { _, err := tx.Commit(t.Context()); return err }) == nil {
		t.Fatal("the commit should fail")
	}
	s.tidies(t.Context(), false, 0)
}

func TestTidyTellsFailedCreationsFromDroppedTables(t *testing.T) {
	s := newSite(t, "")
	create := func() { _, err := s.open().load(s.open().storage(t.Context()), true); s.must(err) }
	create()
	s.must(s.outside().DropTable(t.Context(), tableName))
	s.publish(s.open(), 1, rowsA)
	s.must(os.WriteFile(s.metadataPath("00003-f79c3e09-677c-4bbd-a479-3f349cb785e7.metadata.json"), []byte(`{"format-ver`), 0o600))
	s.tidies(t.Context(), false, 2)
	s.noOrphans()

	dropped := s.table()
	s.must(s.outside().DropTable(t.Context(), tableName))
	s.publish(s.open(), 1, rowsB)
	s.tidies(t.Context(), false, 0)
	if _, err := os.Stat(s.metadataPath(filepath.Base(dropped.MetadataLocation()))); err != nil || len(s.read(dropped, sinktest.Day(1))) != len(rowsA) {
		t.Errorf("the dropped table cannot be registered again: %v", err)
	}
}
