//go:build linux

package torture

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
)

const marker = "_SUCCESS"

// partitioning changes with the definition, so that reruns change the layout.
func partitioning(definition int64) string {
	if definition%3 == 0 {
		return ""
	}
	return ", partition_by: [region]"
}

var decoded sync.Map

// decodeOnce spares the reader from decoding the same bytes at every look.
func decodeOnce[T any](data []byte, decode func([]byte) ([]T, error)) ([]T, error) {
	type key struct{ data string } // a type of its own for each T
	if known, ok := decoded.Load(key{string(data)}); ok {
		return slices.Clone(known.([]T)), nil
	}
	all, err := decode(data)
	if err == nil {
		decoded.Store(key{string(data)}, slices.Clone(all))
	}
	return all, err
}

func decodeParquet[T any](data []byte) ([]T, error) {
	return parquet.Read[T](bytes.NewReader(data), int64(len(data)))
}

var partName = regexp.MustCompile(`^(?:region=(\w+)/)?part-\d+\.parquet$`)

// readFolder decodes a date's files, given by relative name.
func readFolder(files map[string][]byte) (r reading, err error) {
	for name, data := range files {
		if name == marker {
			continue
		}
		m := partName.FindStringSubmatch(name)
		if m == nil {
			return r, fmt.Errorf("the folder holds %q", name)
		}
		rows, err := decodeOnce(data, decodeParquet[row])
		if err != nil {
			return r, fmt.Errorf("%s: %w", name, err)
		}
		for i := range rows {
			rows[i].Region += m[1]
		}
		r.rows, r.files = append(r.rows, rows...), append(r.files, rows)
	}
	return r, nil
}

var (
	folderLedger = regexp.MustCompile(`^out/2024030[1-4](/|$)|^out\.idem/(head\.json|lock|probe|dates/[-\d]+/(entry\.json|published\.json|lock))$`)
	folderHandle = regexp.MustCompile(`^out\.idem/dates/[-\d]+/(\w+)($|/|\.json$)`)
)

// isLeftover judges a path below the parent of a folder sink's root.
func isLeftover(name string, handles map[string]bool) bool {
	m := folderHandle.FindStringSubmatch(name)
	return !folderLedger.MatchString(name) && (m == nil || !handles[m[1]])
}

func entryPath(date int) string { return path.Join("out.idem/dates", dateName(date), "entry.json") }
