package extract

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/database"
)

// ErrNeeded says that some rows cannot be staged inside their database, and need an extract.
var ErrNeeded = errors.New("the rows need an extract")

// Held stands in for an extract: rows that a SQLite table holds just as their query gave them.
type Held struct {
	// From is the table, with the ORDER BY that sorts it as an extract is sorted.
	From    database.SQL
	Columns []HeldColumn
}

// HeldColumn is a column as the pipeline reads it.
type HeldColumn struct {
	arrow.Field
	// Value selects it from the table.
	Value database.SQL
	// Cast says that the table's values have another type than the Field.
	Cast bool
	// Read returns a value with the Field's type, or an error if that would change it. The caller releases it.
	Read func(database.Cell) (arrow.Array, error)
}
