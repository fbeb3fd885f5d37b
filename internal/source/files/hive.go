package files

import (
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/hive"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// hiveKey is a column's value for a whole file, from a folder named column=value.
type hiveKey struct {
	column, value string
	null          bool
}

func hiveKeys(relative string) []hiveKey {
	var keys []hiveKey
	for folder := range strings.SplitSeq(path.Dir(relative), "/") {
		if column, value, null, ok := hive.Parse(folder); ok {
			keys = append(keys, hiveKey{strings.ToValidUTF8(column, "\uFFFD"), strings.ToValidUTF8(value, "\uFFFD"), null})
		}
	}
	return keys
}

// addKeys appends each key as a column, unless the file has that column itself.
func addKeys(chunk *raw.Chunk, keys []hiveKey) {
	for _, key := range keys {
		if slices.ContainsFunc(chunk.Columns, func(c raw.Column) bool { return schema.Fold(c.Name) == schema.Fold(key.column) }) {
			continue
		}
		values := array.NewStringBuilder(memory.DefaultAllocator)
		if key.null {
			values.AppendNulls(chunk.Rows)
		} else {
			values.AppendValues(slices.Repeat([]string{key.value}, chunk.Rows), nil)
		}
		chunk.Columns = append(slices.Clip(chunk.Columns), raw.Column{Name: key.column, Kind: raw.Untyped, Values: values.NewArray()})
	}
}
