package files

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/source/drift"
	"github.com/idemdata/idem/internal/source/raw"
)

// reshape gives a file's chunk the columns that its path and the settings make of it.
func (s *Source) reshape(chunk *raw.Chunk, keys []hiveKey) error {
	addKeys(chunk, keys)
	if _, err := drift.Rename(chunk, s.settings.Columns); err != nil {
		return err
	}
	if name := s.settings.FileColumn; name != "" {
		if chunk.Find(name) >= 0 {
			return fault.Errorf(fault.Data, "%s has a column %q of its own: give file_column another name", chunk.File, name)
		}
		path := repeat(strings.ToValidUTF8(chunk.File, "\uFFFD"), chunk.Rows)
		chunk.Columns = append(slices.Clip(chunk.Columns), raw.Column{Name: name, Kind: raw.Typed, Values: path})
	}
	return nil
}

func repeat(value string, rows int) arrow.Array {
	values := array.NewStringBuilder(memory.DefaultAllocator)
	defer values.Release()
	values.AppendValues(slices.Repeat([]string{value}, rows), nil)
	return values.NewArray()
}
