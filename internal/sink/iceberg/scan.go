package iceberg

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/parquet"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/typing"
	"github.com/idemdata/idem/internal/store"
)

// scan reads a version's files, or some of their columns.
func (s *fileList) scan(files *storage, columns []string) (batch.Reader, error) {
	if len(s.Files) == 0 {
		return batch.Of(arrow.NewSchema(nil, nil)), nil
	}
	// Data files spell names as Avro would: Issue_x20Date.
	spelt, err := iceberg.SanitizeColumnNames(s.Schema)
	if err != nil {
		return nil, err
	}
	all, err := table.SchemaToArrowSchema(s.Schema, nil, false, false)
	if err != nil {
		return nil, err
	}
	var wanted []int
	for _, name := range columns {
		i, err := schema.Find(batch.Names(all), name)
		if err != nil {
			return nil, fault.Errorf(fault.Settings, "%w", err)
		}
		wanted = append(wanted, i)
	}
	var fields []arrow.Field
	var names []string
	for i, field := range all.Fields() {
		if len(wanted) == 0 || slices.Contains(wanted, i) {
			fields, names = append(fields, field), append(names, spelt.Field(i).Name)
		}
	}
	// The files hold every column, so the reader must not find more in their paths.
	var layout parquet.Listing
	locations := map[string]string{}
	for i, f := range s.Files {
		file := f.File
		file.Name = "file " + strconv.Itoa(i+1)
		layout.Files, locations[file.Name] = append(layout.Files, file), s.location(f)
	}
	rows, err := parquet.Scan(files.ctx, layout, func(_ context.Context, name string) (store.File, error) {
		f, err := files.Open(locations[name])
		return f, asMoved(err)
	}, names)
	if err != nil {
		return nil, err
	}
	return renamed(rows, fields), nil
}

// renamed gives rows the names of fields, at every depth. Other than in names they keep their types.
func renamed(rows batch.Reader, fields []arrow.Field) batch.Reader {
	for i, read := range rows.Schema().Fields() {
		if !arrow.IsNested(read.Type.ID()) {
			fields[i].Type = read.Type
		}
	}
	columns := arrow.NewSchema(fields, nil)
	return funcReader{schema: columns, stop: func() { _ = rows.Close() }, next: func() (arrow.RecordBatch, error) {
		b, err := rows.Next()
		if err != nil {
			return nil, err
		}
		defer b.Release()
		arrays := make([]arrow.Array, len(fields))
		defer batch.Release(arrays)
		for i, column := range b.Columns() {
			data := typing.Relabel(column.Data(), fields[i].Type)
			arrays[i] = array.MakeFromData(data)
			data.Release()
		}
		return array.NewRecordBatch(columns, arrays, b.NumRows()), nil
	}}
}
