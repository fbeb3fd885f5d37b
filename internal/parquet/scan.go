package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/hive"
	"github.com/idemdata/idem/internal/schema"
)

// Scan reads a folder's files in order, with the partition columns in their
// types and places. Given columns, it reads only those, still in the folder's
// order. A listing without files has no columns.
//
// If the listing has no Keys, as for a folder that another tool wrote, the first
// file's folders give partition columns of text, which come last.
func Scan(ctx context.Context, listing Listing, open Opener, columns []string) (batch.Reader, error) {
	if len(listing.Files) == 0 {
		return batch.Of(arrow.NewSchema(nil, nil)), nil
	}
	s := &scanner{ctx: ctx, open: open, files: listing.Files}
	err := s.openNext()
	if err == nil {
		err = s.chooseColumns(listing.Keys, columns)
	}
	if err == nil {
		err = s.matchColumns()
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

type scanner struct {
	ctx    context.Context
	open   Opener
	files  []File // those not yet opened
	schema *arrow.Schema
	known  []string // every column's name, wanted or not

	handle io.Closer
	file   *fileReader
	// fields are the indexes of the wanted fields in the current file.
	fields []int
	// constants has the values of each column that the current file does not
	// hold, for as many rows as a batch can have, and nil for the others.
	constants []arrow.Array
}

// folderValue is what one of a file's folders says.
type folderValue struct {
	column, text string
	null         bool
}

func folderValues(name string) []folderValue {
	var values []folderValue
	for folder := range strings.SplitSeq(path.Dir(name), "/") {
		if column, text, null, ok := hive.Parse(folder); ok {
			values = append(values, folderValue{column, text, null})
		}
	}
	return values
}

func fieldIndex(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
}

func (s *scanner) openNext() error {
	next := s.files[0]
	s.files = s.files[1:]
	handle, err := s.open(s.ctx, next.Name)
	if err != nil {
		return fmt.Errorf("opening %q: %w", next.Name, err)
	}
	s.handle = handle
	s.file, err = openFile(next.Name, handle, next.Bytes, asStored)
	return err
}

func (s *scanner) chooseColumns(keys []Key, columns []string) error {
	fields := slices.Clone(s.file.fields)
	for _, key := range slices.SortedFunc(slices.Values(keys), func(a, b Key) int { return cmp.Compare(a.Place, b.Place) }) {
		t := keyType(key.Type)
		if t == nil || key.Place < 0 || key.Place > len(fields) {
			return fault.Errorf(fault.Data, "%q does not fit its manifest, which has a partition column %q of type %s in place %d",
				s.file.name, key.Name, key.Type, key.Place+1)
		}
		fields = slices.Insert(fields, key.Place, newField(key.Name, t, key.Meaning))
	}
	for _, value := range folderValues(s.file.name) {
		if fieldIndex(fields, value.column) < 0 {
			fields = append(fields, newField(value.column, arrow.BinaryTypes.String, ""))
		}
	}
	s.schema = arrow.NewSchema(fields, nil)
	s.known = batch.Names(s.schema)
	if len(columns) == 0 {
		return nil
	}
	var places []int
	for _, name := range columns {
		i, err := schema.Find(s.known, name)
		if err != nil {
			return fault.Errorf(fault.Settings, "%w", err)
		}
		places = append(places, i)
	}
	slices.Sort(places)
	var wanted []arrow.Field
	for _, i := range slices.Compact(places) {
		wanted = append(wanted, fields[i])
	}
	s.schema = arrow.NewSchema(wanted, nil)
	return nil
}

// matchColumns finds each wanted column in the current file or in its path. One that is in neither is null.
func (s *scanner) matchColumns() error {
	const advice = "a folder's files must agree on their columns"
	s.fields, s.constants = nil, make([]arrow.Array, s.schema.NumFields())
	for _, field := range s.file.fields {
		if !slices.Contains(s.known, field.Name) {
			return fault.Errorf(fault.Data, "%q has a column %q that the first file lacks: %s", s.file.name, field.Name, advice)
		}
	}
	folders := folderValues(s.file.name)
	rows := int(min(s.file.left, batchRows))
	for place, want := range s.schema.Fields() {
		if i := fieldIndex(s.file.fields, want.Name); i >= 0 {
			if got := s.file.fields[i].Type; !arrow.TypeEqual(got, want.Type) {
				return fault.Errorf(fault.Data, "column %q is %s in %q, and %s in the first file: %s",
					want.Name, batch.TypeOf(got), s.file.name, batch.TypeOf(want.Type), advice)
			}
			s.fields = append(s.fields, i)
			continue
		}
		i := slices.IndexFunc(folders, func(v folderValue) bool { return v.column == want.Name })
		if i < 0 {
			s.constants[place] = array.MakeArrayOfNull(memory.DefaultAllocator, want.Type, rows)
			continue
		}
		var err error
		if s.constants[place], err = keyColumn(want.Type, folders[i].text, folders[i].null, rows); err != nil {
			return fault.Errorf(fault.Data, "the path %q gives column %q a value that is no %s: %w",
				s.file.name, want.Name, batch.TypeOf(want.Type), err)
		}
	}
	return nil
}

func (s *scanner) Schema() *arrow.Schema { return s.schema }

func (s *scanner) Next() (arrow.RecordBatch, error) {
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	for s.file == nil || s.file.left == 0 {
		if err := s.closeFile(); err != nil {
			return nil, err
		}
		if len(s.files) == 0 {
			return nil, io.EOF
		}
		err := s.openNext()
		if err == nil {
			err = s.matchColumns()
		}
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	stored, rows, err := s.file.next(s.fields)
	if err != nil {
		return nil, err
	}
	columns := make([]arrow.Array, len(s.constants))
	defer batch.Release(columns)
	for place, constant := range s.constants {
		if constant != nil {
			columns[place] = array.NewSlice(constant, 0, int64(rows))
		} else {
			columns[place], stored = stored[0], stored[1:]
		}
	}
	return array.NewRecordBatch(s.schema, columns, int64(rows)), nil
}

func (s *scanner) Close() error {
	s.files = nil
	return s.closeFile()
}

func (s *scanner) closeFile() (err error) {
	batch.Release(s.constants)
	if s.file != nil {
		s.file.close()
	}
	if s.handle != nil {
		err = s.handle.Close()
	}
	s.constants, s.file, s.handle = nil, nil, nil
	return err
}
