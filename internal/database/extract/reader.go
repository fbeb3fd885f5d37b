package extract

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/database"
)

const blockBytes = 1 << 20

// Reader reads an extract.
type Reader struct {
	// Header describes the extract. Before the first row is read, the type of
	// any column but one of bytes may be changed to text.
	Header
	file *os.File
	rest *bufio.Reader
	read int64
}

// Open reads an intact extract from its start. The file stays the caller's, and may have other readers.
func Open(file *os.File) (*Reader, error) {
	r := &Reader{file: file, rest: bufio.NewReaderSize(io.NewSectionReader(file, 0, 1<<62), bufferBytes)}
	header, err := readRecord(r.rest, nil)
	if err == nil {
		err = json.Unmarshal(header, &r.Header)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the extract %s: %w", file.Name(), err)
	}
	return r, nil
}

// Schema returns the batches' schema.
func (r *Reader) Schema() *arrow.Schema {
	fields := make([]arrow.Field, len(r.Columns))
	for i, c := range r.Columns {
		fields[i] = c.Field()
	}
	return arrow.NewSchema(fields, nil)
}

// Block is a run of rows that have not been decoded yet.
type Block struct {
	// First counts the rows before this block.
	First int64
	Rows  int
	Data  database.Row
}

// NextBlock returns the next rows, or io.EOF after the last.
func (r *Reader) NextBlock() (b Block, err error) {
	b.First = r.read
	if r.read == r.Rows {
		return b, io.EOF
	}
	for ; r.read < r.Rows && len(b.Data) < blockBytes; r.read, b.Rows = r.read+1, b.Rows+1 {
		if b.Data, err = readRecord(r.rest, b.Data); err != nil {
			return b, fmt.Errorf("reading the extract %s: %w", r.file.Name(), err)
		}
	}
	return b, nil
}

// Next returns the next batch.
func (r *Reader) Next() (arrow.RecordBatch, error) {
	block, err := r.NextBlock()
	if err != nil {
		return nil, err
	}
	return r.Decode(block), nil
}

// Decode turns a block into a batch. It may run on any goroutine.
func (r *Reader) Decode(block Block) arrow.RecordBatch {
	record := array.NewRecordBuilder(memory.DefaultAllocator, r.Schema())
	defer record.Release()
	record.Reserve(block.Rows)
	rest := block.Data
	for range block.Rows {
		for _, builder := range record.Fields() {
			var cell database.Cell
			cell, rest = rest.Next()
			appendCell(builder, cell)
		}
	}
	return record.NewRecordBatch()
}

// appendCell relies on columnStats, which has found that the value fits.
func appendCell(builder array.Builder, cell database.Cell) {
	if cell.Class == database.Null {
		builder.AppendNull()
		return
	}
	switch b := builder.(type) {
	case *array.StringBuilder:
		b.BinaryBuilder.Append(spell(cell))
	case *array.BinaryBuilder:
		b.Append(spell(cell))
	case *array.Int64Builder:
		b.Append(cell.Int)
	case *array.BooleanBuilder:
		b.Append(cell.Int != 0)
	case *array.Float64Builder:
		if cell.Class == database.Int {
			cell.Real = float64(cell.Int)
		}
		b.Append(cell.Real)
	case *array.Float32Builder:
		b.Append(float32(cell.Real))
	case *array.Decimal128Builder:
		b.Append(parseDecimal(spell(cell), int(b.Type().(*arrow.Decimal128Type).Scale)))
	case *array.Date32Builder:
		t, _ := database.ParseISO(cell.Data)
		b.Append(arrow.Date32FromTime(t))
	case *array.TimestampBuilder:
		t, _ := database.ParseISO(cell.Data)
		b.Append(arrow.Timestamp(t.UnixMicro()))
	}
}
