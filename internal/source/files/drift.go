package files

import (
	"context"
	"maps"
	"slices"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/schema"
)

// Aliases and optional columns are no part of the definition. A date's digest
// covers those that apply to its files, so an edit makes only those dates stale.

// withDrift adds to a digest what the settings do to the columns of some files. It returns the digest itself if that is nothing.
func (s *Source) withDrift(ctx context.Context, sum string, files []file) (string, error) {
	if definition.Drift(s.settings) == "" {
		return sum, nil
	}
	applied := map[string]bool{}
	for _, f := range files {
		has, err := s.columnsOf(ctx, f)
		if err != nil {
			return "", err
		}
		for name, column := range s.settings.Columns {
			found := has[schema.Fold(name)]
			for _, alias := range column.Aliases {
				// The digest of a date's own rows covers their columns' names already.
				if found = found || has[schema.Fold(alias)]; has[schema.Fold(alias)] && s.settings.DateColumn == "" {
					applied[alias+"\x00"+name] = true
				}
			}
			if column.Optional && !found {
				applied[name] = true
			}
		}
	}
	if len(applied) == 0 {
		return sum, nil
	}
	return digest.Of(append(slices.Sorted(maps.Keys(applied)), sum)...), nil
}

// columnsOf returns the folded names of a file's own columns. A format without a header is read on,
// for as long as a name that the settings give may still come.
func (s *Source) columnsOf(ctx context.Context, f file) (map[string]bool, error) {
	return s.headers.get(ctx, f.name+"\x00"+f.digest, func() (map[string]bool, error) {
		has := map[string]bool{}
		for _, key := range hiveKeys(f.relative) {
			has[schema.Fold(key.column)] = true
		}
		if f.Size == 0 {
			return has, nil
		}
		d, err := s.decode(ctx, f, func(int64) {})
		if err != nil {
			return nil, err
		}
		defer d.close()
		for sparse := true; sparse && !s.hasAllNames(has); {
			piece, err := d.Next()
			if batch.IsEnd(err) {
				break
			} else if err != nil {
				return nil, err
			}
			chunk, err := piece()
			if err != nil {
				return nil, err
			}
			for _, column := range chunk.Columns {
				has[schema.Fold(column.Name)] = true
			}
			sparse = chunk.Sparse
			chunk.Release()
		}
		return has, nil
	})
}

func (s *Source) hasAllNames(has map[string]bool) bool {
	for name, column := range s.settings.Columns {
		lacks := func(name string) bool { return !has[schema.Fold(name)] }
		if column.Optional && lacks(name) || slices.ContainsFunc(column.Aliases, lacks) {
			return false
		}
	}
	return true
}

// stamp is a listing's, and differs too when the settings that withDrift applies do.
func (s *Source) stamp(in listing) string {
	stamp, drift := in.stamp(), definition.Drift(s.settings)
	if stamp == "" || drift == "" {
		return stamp
	}
	return digest.Of(stamp, drift)[:16]
}
