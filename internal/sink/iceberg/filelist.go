package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/iceberg-go"

	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/parquet"
	"github.com/idemdata/idem/internal/sink"
)

const (
	fileListName = "_idem.json"
	rejectsName  = "rejects.jsonl"
)

// fileList describes the files of a staged or retired version. It lies among them, and
// is written last, so a version without one is not whole.
type fileList struct {
	Format int           `json:"format"`
	Output ledger.Output `json:"output"`
	// Schema and Spec are the table's, as the files assume them.
	Schema *iceberg.Schema        `json:"schema,omitempty"`
	Spec   *iceberg.PartitionSpec `json:"spec,omitempty"`
	Files  []listedFile           `json:"files"`

	folder string
}

type listedFile struct {
	parquet.File
	// Entry is the file's entry for a manifest, with its partition and statistics. A retired file has none.
	Entry []byte `json:"entry,omitempty"`
}

func (l *fileList) location(f listedFile) string { return l.folder + "/" + f.Name }

func (l *fileList) save(files *storage) error {
	l.Format = ledger.Format
	encoded, err := json.Marshal(l)
	if err == nil {
		err = files.WriteFile(l.folder+"/"+fileListName, encoded)
	}
	if err == nil {
		err = sink.Checkpoint(files.ctx, "sealed")
	}
	return err
}

// readFileList fails with fs.ErrNotExist if the content is gone or was never whole.
func (st *dateState) readFileList(h ledger.Handle) (*fileList, error) {
	if _, ok := h.Fence(); ok && st.table != nil {
		for _, folder := range []string{st.dataFolderOf(h), st.ledgerFolderOf(h)} {
			data, err := st.files.read(folder + "/" + fileListName)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err == nil {
				err = ledger.CheckFormat(data, folder)
			}
			if err != nil {
				return nil, err
			}
			if l := (&fileList{folder: folder}); json.Unmarshal(data, l) == nil && (len(l.Files) == 0 || l.Schema != nil && l.Spec != nil) {
				return l, nil
			}
		}
	}
	return nil, fmt.Errorf("the version %q of %s: %w", h, st.Place(st.date), fs.ErrNotExist)
}

func (st *dateState) isIntact(h ledger.Handle) bool {
	l, err := st.readFileList(h)
	return err == nil && l.checkSizes(st.files) == nil
}

// checkSizes fails with fs.ErrNotExist if a file is missing or cut.
func (l *fileList) checkSizes(files *storage) error {
	objects, err := files.list(l.folder)
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, o := range objects {
		sizes[o.Path] = o.Size
	}
	for _, f := range l.Files {
		if sizes[f.Name] != f.Bytes {
			return fmt.Errorf("%q is missing or cut: %w", l.location(f), fs.ErrNotExist)
		}
	}
	return nil
}

// altered returns the names of the files whose bytes are no longer those that were listed.
func (l *fileList) altered(files *storage) (names []string, err error) {
	for _, f := range l.Files {
		var sum string
		r, err := files.Open(l.location(f))
		if err == nil {
			sum, _, err = digest.Read(files.ctx, r)
			_ = r.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if sum != f.Digest {
			names = append(names, f.Name)
		}
	}
	return names, nil
}
