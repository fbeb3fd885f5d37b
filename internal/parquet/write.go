package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/hive"
	"github.com/idemdata/idem/internal/schema"
)

// Write stores rows in a folder for each value of the partition columns. It
// reads rows to their end, and leaves closing them to the caller.
func Write(ctx context.Context, rows batch.Reader, partitionBy []string, to Target) (Layout, error) {
	var layout Layout
	if rows.Schema().NumFields() == 0 {
		partitionBy = nil
	}
	for _, name := range partitionBy {
		i, err := schema.Find(batch.Names(rows.Schema()), name)
		if err != nil {
			return Layout{}, fault.Errorf(fault.Settings, "partition_by: %w", err)
		}
		field := rows.Schema().Field(i)
		meaning, _ := field.Metadata.GetValue(batch.MeaningKey)
		layout.Keys = append(layout.Keys, Key{field.Name, batch.TypeOf(field.Type), i, meaning})
	}
	folders := map[string][]arrow.RecordBatch{}
	for b, err := range batch.All(rows) {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return Layout{}, fmt.Errorf("%w", err)
		}
		for row := range b.NumRows() {
			folder := ""
			for _, key := range layout.Keys {
				text := ""
				if values := b.Column(key.Place); values.IsValid(int(row)) {
					if text, err = keyText(values, int(row)); err != nil {
						return Layout{}, fault.Errorf(fault.Data, "column %q: %w", key.Name, err)
					}
				}
				folder += hive.Folder(key.Name, text, false) + "/"
			}
			folders[folder] = append(folders[folder], b.NewSlice(row, row+1))
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		content, err := encodeRows(folders[folder], layout.Keys)
		if err != nil {
			return Layout{}, err
		}
		sum := digest.New()
		_, _ = sum.Write(content)
		file := File{folder + "part-00000.parquet", int64(len(content)), int64(len(folders[folder])), sum.String()}
		w, err := to.Create(ctx, file.Name)
		if err == nil {
			_, err = w.Write(content)
			err = errors.Join(err, w.Close())
		}
		if err != nil {
			return Layout{}, fmt.Errorf("writing %q: %w", file.Name, err)
		}
		layout.Files = append(layout.Files, file)
	}
	layout.Partitions = len(folders)
	return layout, nil
}

func encodeRows(rows []arrow.RecordBatch, keys []Key) ([]byte, error) {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, field := range rows[0].Schema().Fields() {
		if slices.ContainsFunc(keys, func(k Key) bool { return k.Place == i }) {
			continue
		}
		var parts []arrow.Array
		for _, row := range rows {
			parts = append(parts, row.Column(i))
		}
		column, err := array.Concatenate(parts, memory.DefaultAllocator)
		if err != nil {
			return nil, err
		}
		field.Nullable = true
		fields, columns = append(fields, field), append(columns, column)
	}
	var out bytes.Buffer
	stored := arrow.NewSchema(fields, nil)
	w, err := pqarrow.NewFileWriter(stored, &out,
		arrowparquet.NewWriterProperties(arrowparquet.WithCompression(compress.Codecs.Snappy)),
		pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.Write(array.NewRecordBatch(stored, columns, int64(len(rows)))), w.Close())
	return out.Bytes(), err
}
