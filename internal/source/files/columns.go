package files

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
)

// reshape gives a file's chunk the columns that its path and the settings make of it.
func (s *Source) reshape(chunk *raw.Chunk, keys []hiveKey) error {
	addKeys(chunk, keys)
	for _, name := range slices.Sorted(maps.Keys(s.settings.Columns)) {
		for _, alias := range s.settings.Columns[name].Aliases {
			if err := rename(chunk, alias, name); err != nil {
				return err
			}
		}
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

// rename gives a column its name in place of an alias. If the chunk has both, each row takes the value that it has.
func rename(chunk *raw.Chunk, alias, name string) error {
	from, to := chunk.Find(alias), chunk.Find(name)
	switch {
	case from < 0 || schema.Fold(alias) == schema.Fold(name):
		return nil
	case to < 0:
		chunk.Columns[from].Name = name
		return nil
	}
	a, b := &chunk.Columns[to], chunk.Columns[from]
	const advice = "take the alias out, declare both columns optional, and join them in a sql step"
	if !arrow.TypeEqual(a.Values.DataType(), b.Values.DataType()) {
		return fault.Errorf(fault.Data, "%s has both %q and its alias %q, in two types: %s", chunk.File, name, alias, advice)
	}
	runs := []arrow.Array{array.NewSlice(a.Values, 0, 0)}
	defer func() { batch.Release(runs) }()
	for start, row := int64(0), int64(0); row < int64(chunk.Rows); row++ {
		own := a.Values.IsValid(int(row))
		if own && b.Values.IsValid(int(row)) && !array.SliceEqual(a.Values, row, row+1, b.Values, row, row+1) {
			return fault.Errorf(fault.Data, "%s, line %d: %q and its alias %q hold different values: %s",
				chunk.File, chunk.Line(int(row)), name, alias, advice)
		}
		if end := row + 1; end == int64(chunk.Rows) || a.Values.IsValid(int(end)) != own {
			values := b.Values
			if own {
				values = a.Values
			}
			runs, start = append(runs, array.NewSlice(values, start, end)), end
		}
	}
	joined, err := array.Concatenate(runs, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	if a.Values.NullN() == chunk.Rows {
		a.Kind = b.Kind
	} else if b.Values.NullN() < chunk.Rows && a.Kind != b.Kind {
		a.Kind = raw.String
	}
	a.Values.Release()
	b.Values.Release()
	a.Values = joined
	chunk.Columns = slices.Delete(chunk.Columns, from, from+1)
	return nil
}
