package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/parquet"
)

// numberColumn carries each row's partition to the Parquet writer, which leaves
// it out of the files. No stored column's name has a space.
const numberColumn = "partition number"

// dataWriter takes the Parquet writer's files, and makes their manifest entries.
type dataWriter struct {
	sink   *Sink
	files  *storage
	prefix string
	// These are the table's, but the schema and the properties spell columns as the files do.
	schema     *iceberg.Schema
	spec       iceberg.PartitionSpec
	properties iceberg.Properties
	version    int

	mu         sync.Mutex
	partitions *partitioner
	written    []listedFile
}

var _ parquet.Index = (*dataWriter)(nil)

// writeFiles writes rows that have the table's columns as its data files, without committing them.
// A file's location is prefix and its name. The same rows give the same names and bytes.
func (s *Sink) writeFiles(
	files *storage, t *table.Table, rows batch.Reader, prefix string,
) (written []listedFile, partitions int, err error) {
	w := &dataWriter{sink: s, files: files, prefix: prefix, spec: t.Spec(), version: t.Metadata().Version()}
	if w.partitions, err = newPartitioner(w.spec, t.Schema()); err != nil {
		return nil, 0, w.unpartitionable(err)
	}
	// Like other engines' files, these spell names as Avro would: Issue_x20Date.
	if w.schema, err = iceberg.SanitizeColumnNames(t.Schema()); err != nil {
		return nil, 0, fault.Errorf(fault.Settings,
			"the columns of %s cannot be told apart in its files: %w: rename one", s.place(), cmp.Or(speltAlike(t.Schema()), err))
	}
	w.properties = metricsModes(t, w.schema)
	stored, err := table.SchemaToArrowSchema(w.schema, nil, true, false)
	if err != nil {
		return nil, 0, err
	}
	layout, err := parquet.Write(files.ctx, w.numbered(renamed(rows, stored.Fields())), []string{numberColumn}, w)
	if err != nil {
		return nil, 0, err
	}
	slices.SortFunc(w.written, func(a, b listedFile) int { return strings.Compare(a.Name, b.Name) })
	return w.written, layout.Partitions, nil
}

// speltAlike names two columns that files would spell the same, if there are any.
func speltAlike(columns *iceberg.Schema) error {
	names := map[string]string{}
	for _, field := range columns.Fields() {
		alone, err := iceberg.SanitizeColumnNames(iceberg.NewSchema(0, field))
		if err != nil {
			return fmt.Errorf("%q has two such fields", field.Name)
		}
		spelt := alone.Field(0).Name
		if other, taken := names[spelt]; taken {
			return fmt.Errorf("%q and %q are both %s there", other, field.Name, spelt)
		}
		names[spelt] = field.Name
	}
	return nil
}

// metricsModes returns the properties that say which statistics manifests keep, for the columns as spelt.
func metricsModes(t *table.Table, spelt *iceberg.Schema) iceberg.Properties {
	const perColumn = table.MetricsModeColumnConfPrefix + "."
	modes := iceberg.Properties{}
	for key, mode := range t.Properties() {
		if key == table.DefaultWriteMetricsModeKey {
			modes[key] = mode
		} else if name, ok := strings.CutPrefix(key, perColumn); ok {
			field, _ := t.Schema().FindFieldByName(name)
			name, _ = spelt.FindColumnName(field.ID)
			modes[perColumn+name] = mode
		}
	}
	return modes
}

func (w *dataWriter) unpartitionable(err error) error {
	return fault.Errorf(fault.Settings, "idem cannot write the partitions of %s: %w: change the table's partitioning", w.sink.place(), err)
}

func (w *dataWriter) numbered(rows batch.Reader) batch.Reader {
	columns := arrow.NewSchema(append(rows.Schema().Fields(), arrow.Field{Name: numberColumn, Type: arrow.PrimitiveTypes.Int32}), nil)
	return funcReader{schema: columns, next: func() (arrow.RecordBatch, error) {
		b, err := rows.Next()
		if err != nil {
			return nil, err
		}
		defer b.Release()
		w.mu.Lock()
		defer w.mu.Unlock()
		numbers, err := w.partitions.number(b)
		if err != nil {
			return nil, w.unpartitionable(err)
		}
		defer numbers.Release()
		return array.NewRecordBatch(columns, append(slices.Clip(b.Columns()), numbers), b.NumRows()), nil
	}}
}

// flatName turns the writer's name for a file into the table's. Readers take partition values from
// manifests, so the name leaves them out, and a value need not be fit to name a folder.
func flatName(name string) (flat string, partition int, err error) {
	var part int
	_, err = fmt.Sscanf(name, numberColumn+"=%d/part-%d.parquet", &partition, &part)
	return fmt.Sprintf("part-%05d-%05d.parquet", partition, part), partition, err
}

// Create implements parquet.Target.
func (w *dataWriter) Create(_ context.Context, name string) (io.WriteCloser, error) {
	name, _, err := flatName(name)
	if err != nil {
		return nil, err
	}
	return w.files.Create(w.prefix + name)
}

// Record implements parquet.Index.
func (w *dataWriter) Record(file parquet.File, footer []byte) error {
	name, partition, err := flatName(file.Name)
	if err != nil {
		return err
	}
	meta, err := metadata.NewFileMetaData(footer, nil)
	if err != nil {
		return fmt.Errorf("reading the footer of %q: %w", w.prefix+name, err)
	}
	dropPartialBounds(meta)
	w.mu.Lock()
	defer w.mu.Unlock()
	described, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema: w.schema, Spec: w.spec, Properties: w.properties, FormatVersion: w.version, PartitionValues: w.partitions.tuples[partition],
		Content: iceberg.EntryContentData, Format: iceberg.ParquetFile, Metadata: meta, FilePath: w.prefix + name, FileSize: file.Bytes,
	})
	if err != nil {
		return fault.Errorf(fault.Settings, "describing a file of %s: %w", w.sink.place(), err)
	}
	entry, err := codec.EncodeDataFile(described, w.spec, w.schema, w.version)
	if err != nil {
		return fault.Errorf(fault.Settings,
			"the partitions of %s cannot be written; their fields need names of ASCII letters, digits and underscores: %w",
			w.sink.place(), err)
	}
	file.Name = name
	w.written = append(w.written, listedFile{file, entry})
	return nil
}

// dropPartialBounds takes the bounds from each column that has values in a row group without them,
// such as a NaN or a long text. The library would give the file the other groups' bounds, and readers would skip rows.
func dropPartialBounds(meta *metadata.FileMetaData) {
	for leaf := range meta.Schema.NumColumns() {
		partial := false
		for _, group := range meta.RowGroups {
			chunk := group.Columns[leaf].MetaData
			stats := chunk.GetStatistics()
			partial = partial || stats == nil || stats.GetNullCount() < chunk.NumValues && (stats.MinValue == nil || stats.MaxValue == nil)
		}
		for _, group := range meta.RowGroups {
			if stats := group.Columns[leaf].MetaData.Statistics; partial && stats != nil {
				stats.MinValue, stats.MaxValue = nil, nil
			}
		}
	}
}

// dataFiles returns written files as the table's.
func (s *Sink) dataFiles(t *table.Table, written []listedFile) (files []iceberg.DataFile, err error) {
	spec, columns := t.Spec(), t.Schema()
	files = make([]iceberg.DataFile, len(written))
	for i, file := range written {
		if files[i], err = codec.DecodeDataFile(file.Entry, spec, columns, t.Metadata().Version()); err != nil {
			return nil, fault.Errorf(fault.Moved, "the staged file %q no longer suits %s: %w", file.Name, s.place(), err)
		}
	}
	return files, nil
}
