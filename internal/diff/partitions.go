package diff

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/parquet"
	"github.com/idemdata/idem/internal/schema"
)

// partitions keeps one row of each partition of a version.
type partitions struct {
	columns []int // none if the version lacks one of them
	names   []string
	schema  *arrow.Schema // the partition columns, and one for a file to hold
	seen    map[string]bool
	rows    []arrow.RecordBatch
}

func newPartitions(of *arrow.Schema, partitionBy []string) *partitions {
	p := &partitions{seen: map[string]bool{}}
	var fields []arrow.Field
	for _, name := range partitionBy {
		i, err := schema.Find(batch.Names(of), name)
		if err != nil {
			return &partitions{}
		}
		p.columns, p.names, fields = append(p.columns, i), append(p.names, of.Field(i).Name), append(fields, of.Field(i))
	}
	filler := arrow.Field{Name: strings.Join(p.names, "") + "_", Type: arrow.FixedWidthTypes.Boolean, Nullable: true}
	p.schema = arrow.NewSchema(append(fields, filler), nil)
	return p
}

func (p *partitions) add(b arrow.RecordBatch) error {
	if len(p.columns) == 0 {
		return nil
	}
	encoders := make([]encoder, len(p.columns))
	for i, column := range p.columns {
		encoders[i] = newEncoder(b.Column(column), false)
	}
	var key []byte
	for row := range int(b.NumRows()) {
		key = key[:0]
		for _, encode := range encoders {
			key = encode(key, row)
		}
		if !p.seen[string(key)] {
			p.seen[string(key)] = true
			if err := p.keep(b, int64(row)); err != nil {
				return err
			}
		}
	}
	return nil
}

// keep copies a row, so as not to hold its whole batch.
func (p *partitions) keep(b arrow.RecordBatch, row int64) error {
	var values []arrow.Array
	for _, column := range p.columns {
		slice := array.NewSlice(b.Column(column), row, row+1)
		defer slice.Release()
		value, err := array.Concatenate([]arrow.Array{slice}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		defer value.Release()
		values = append(values, value)
	}
	filler := array.MakeArrayOfNull(memory.DefaultAllocator, arrow.FixedWidthTypes.Boolean, 1)
	defer filler.Release()
	p.rows = append(p.rows, array.NewRecordBatch(p.schema, append(values, filler), 1))
	return nil
}

// folders asks the Parquet writer where it would put the rows, so that the names are the real ones.
func (p *partitions) folders(ctx context.Context) ([]string, error) {
	if len(p.rows) == 0 {
		return nil, nil
	}
	layout, err := parquet.Write(ctx, batch.Of(p.schema, p.rows...), p.names, discard{})
	if err != nil {
		return nil, err
	}
	folders := make([]string, len(layout.Files))
	for i, file := range layout.Files {
		folders[i] = path.Dir(file.Name)
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

func (p *partitions) release() {
	for _, b := range p.rows {
		b.Release()
	}
}

// discard is a parquet.Target that keeps nothing.
type discard struct{}

func (discard) Create(context.Context, string) (io.WriteCloser, error) { return discard{}, nil }
func (discard) Write(b []byte) (int, error)                            { return len(b), nil }
func (discard) Close() error                                           { return nil }
