package extract

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/digest"
)

// Summary is what an extract of some rows would tell, found without making one.
type Summary struct {
	Header
	// Digest changes just when the extract would.
	Digest string
	Bytes  int64
}

// Summarize reads some columns of a table or a named subquery through. It shows each row to visit.
func Summarize(tx *database.Tx, from database.SQL, columns []database.Column, visit func(database.Row)) (s Summary, err error) {
	var sum database.RowSum
	if s.Header, err = scan(tx, from, columns, func(row database.Row) error {
		sum.Add(row)
		s.Bytes += int64(len(row))
		visit(row)
		return nil
	}); err != nil {
		return s, err
	}
	header, err := json.Marshal(s.Header)
	s.Digest = digest.Of(string(header), sum.String())
	return s, err
}

// Empty returns a reader of no rows with these columns.
func Empty(columns []Column) *Reader {
	return &Reader{Header: Header{Format: format, Columns: columns}}
}

// Decoder returns a function, for one goroutine, that gives one of the column's
// values as a batch would hold it. Its caller releases the array.
func (c Column) Decoder() func(database.Cell) arrow.Array {
	builder := array.NewBuilder(memory.DefaultAllocator, c.Field().Type)
	return func(cell database.Cell) arrow.Array {
		appendCell(builder, cell)
		return builder.NewArray()
	}
}
