package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/hive"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// hiveKey is a column's value for a whole file, from a folder named column=value.
type hiveKey struct {
	column, value string
	null          bool
	// stated is the column's type in the pipeline that wrote the folder, if one did.
	stated schema.Type
}

func hiveKeys(relative string) []hiveKey {
	var keys []hiveKey
	for folder := range strings.SplitSeq(path.Dir(relative), "/") {
		if column, value, null, ok := hive.Parse(folder); ok {
			keys = append(keys, hiveKey{column: strings.ToValidUTF8(column, "\uFFFD"), value: strings.ToValidUTF8(value, "\uFFFD"), null: null})
		}
	}
	return keys
}

// addKeys appends each key as a column, unless the file has that column itself.
func addKeys(chunk *raw.Chunk, keys []hiveKey) {
	for _, key := range keys {
		if chunk.Find(key.column) >= 0 {
			continue
		}
		column := raw.Column{Name: key.column, Kind: raw.Untyped, Folder: true, Stated: key.stated}
		if key.null {
			column.Values = batch.Nulls(arrow.BinaryTypes.String, chunk.Rows)
		} else {
			column.Values = repeat(key.value, chunk.Rows)
		}
		chunk.Columns = append(slices.Clip(chunk.Columns), column)
	}
}

// ownFile matches the end of the path of a file that idem has written into partition folders.
var ownFile = regexp.MustCompile(`(/[^/]+=[^/]*)+/part-\d{5}\.parquet$`)

// keysOf returns a file's keys. A path has no types, so those of idem's own output come from its ledger.
func (s *stream) keysOf(f file) ([]hiveKey, error) {
	keys, folder := hiveKeys(f.relative), ownFile.ReplaceAllString(f.Path, "")
	if len(keys) == 0 || folder == f.Path {
		return keys, nil
	}
	if listed := strings.TrimSuffix(f.Path, "/"+f.relative); len(listed) > len(folder) {
		folder = listed
	}
	columns, known := s.written[folder]
	if !known {
		var err error
		if columns, err = s.source.writtenColumns(s.ctx, folder); err != nil {
			return nil, err
		}
		s.written[folder] = columns
	}
	for i, key := range keys {
		if at := slices.Index(columns.Names(), key.column); at >= 0 {
			keys[i].stated = columns[at].Type
		}
	}
	return keys, nil
}

// writtenColumns returns the columns of the pipeline in whose output a folder lies, if its ledger can be read.
func (s *Source) writtenColumns(ctx context.Context, folder string) (schema.Schema, error) {
	for folder != "" && !strings.HasSuffix(folder, ":/") {
		parent := folder[:max(strings.LastIndexByte(folder, '/'), 0)]
		places := []string{folder + ".idem/head.json", folder + "/.idem/head.json"}
		if strings.HasSuffix(parent, ":/") {
			places = places[1:] // the first would be another bucket
		}
		for _, place := range places {
			stored, _, err := s.stores(place).Get(ctx, place)
			if err == nil {
				head, _ := ledger.DecodeHead(stored, place) // one that cannot be decoded tells no types
				return head.Written(), nil
			}
			if fault.KindOf(err) == fault.Transient && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
		}
		folder = parent
	}
	return nil, nil
}
