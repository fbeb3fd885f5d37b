package parquet

import (
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
)

const batchRows = 4096

// fileReader reads one file's columns, a batch at a time.
type fileReader struct {
	name    string
	fields  []arrow.Field
	left    int64
	records pqarrow.RecordReader
}

func openFile(name string, from io.ReaderAt, size int64) (*fileReader, error) {
	r := &fileReader{name: name}
	f, err := file.NewParquetReader(io.NewSectionReader(from, 0, size))
	if err != nil {
		return nil, r.failure(err)
	}
	columns, err := pqarrow.NewFileReader(f, pqarrow.ArrowReadProperties{BatchSize: batchRows}, memory.DefaultAllocator)
	if err != nil {
		return nil, r.failure(err)
	}
	if r.records, err = columns.GetRecordReader(context.Background(), nil, nil); err != nil {
		return nil, r.failure(err)
	}
	for _, field := range r.records.Schema().Fields() {
		meaning, _ := field.Metadata.GetValue(batch.MeaningKey)
		r.fields = append(r.fields, newField(field.Name, field.Type, meaning))
	}
	r.left = f.NumRows()
	return r, nil
}

func (r *fileReader) failure(err error) error {
	return fault.Errorf(fault.Data, "%s is not a readable Parquet file: %w", r.name, err)
}

// next returns the next rows of the fields with the given indexes.
func (r *fileReader) next(fields []int) (columns []arrow.Array, rows int, err error) {
	if r.left == 0 {
		return nil, 0, io.EOF
	}
	b, err := r.records.Read()
	if err != nil {
		return nil, 0, r.failure(err)
	}
	for _, i := range fields {
		b.Column(i).Retain()
		columns = append(columns, b.Column(i))
	}
	r.left -= b.NumRows()
	return columns, int(b.NumRows()), nil
}

func (r *fileReader) close() { r.records.Release() }

func newField(name string, t arrow.DataType, meaning string) arrow.Field {
	field := arrow.Field{Name: name, Type: t, Nullable: true}
	if meaning != "" {
		field.Metadata = arrow.NewMetadata([]string{batch.MeaningKey}, []string{meaning})
	}
	return field
}

func release(columns []arrow.Array) {
	for _, column := range columns {
		if column != nil {
			column.Release()
		}
	}
}
