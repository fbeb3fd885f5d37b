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
	sealName    = "_idem.json"
	rejectsName = "rejects.jsonl"
)

// seal describes the files of a staged or retired version. It lies among them, and
// is written last, so a version without one is not whole.
type seal struct {
	Format int           `json:"format"`
	Output ledger.Output `json:"output"`
	// Schema and Spec are the table's, as the files assume them.
	Schema *iceberg.Schema        `json:"schema,omitempty"`
	Spec   *iceberg.PartitionSpec `json:"spec,omitempty"`
	Files  []sealedFile           `json:"files"`

	folder string
}

type sealedFile struct {
	parquet.File
	// Entry is the file's entry for a manifest, with its partition and statistics. A retired file has none.
	Entry []byte `json:"entry,omitempty"`
}

func (s *seal) location(f sealedFile) string { return s.folder + "/" + f.Name }

func (s *seal) save(files *storage) error {
	s.Format = ledger.Format
	encoded, err := json.Marshal(s)
	if err == nil {
		err = files.WriteFile(s.folder+"/"+sealName, encoded)
	}
	if err == nil {
		err = sink.Checkpoint(files.ctx, "sealed")
	}
	return err
}

// openSeal fails with fs.ErrNotExist if the content is gone or was never whole.
func (st *state) openSeal(h ledger.Handle) (*seal, error) {
	if _, ok := h.Fence(); ok && st.table != nil {
		for _, folder := range []string{st.dataOf(h), st.sideOf(h)} {
			data, err := st.files.read(folder + "/" + sealName)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err == nil {
				err = ledger.CheckFormat(data, folder)
			}
			if err != nil {
				return nil, err
			}
			if s := (&seal{folder: folder}); json.Unmarshal(data, s) == nil && (len(s.Files) == 0 || s.Schema != nil && s.Spec != nil) {
				return s, nil
			}
		}
	}
	return nil, fmt.Errorf("the version %q of %s: %w", h, st.Place(st.date), fs.ErrNotExist)
}

func (st *state) holds(h ledger.Handle) bool {
	s, err := st.openSeal(h)
	return err == nil && s.checkSizes(st.files) == nil
}

// checkSizes fails with fs.ErrNotExist if a file is missing or cut.
func (s *seal) checkSizes(files *storage) error {
	objects, err := files.list(s.folder)
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, o := range objects {
		sizes[o.Path] = o.Size
	}
	for _, f := range s.Files {
		if sizes[f.Name] != f.Bytes {
			return fmt.Errorf("%q is missing or cut: %w", s.location(f), fs.ErrNotExist)
		}
	}
	return nil
}

// altered returns the names of the files whose bytes are no longer those that were listed.
func (s *seal) altered(files *storage) (names []string, err error) {
	for _, f := range s.Files {
		var sum string
		r, err := files.Open(s.location(f))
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
