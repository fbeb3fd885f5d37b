package database

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/idemdata/idem/internal/digest"
)

// NoRows is the digest of no rows, whatever their columns.
var NoRows = digest.Of("no rows")

// Digest counts the rows of a table or a named subquery, and digests their
// values in some columns. The order of rows and of columns makes no difference.
func (tx *Tx) Digest(from SQL, columns []Column) (sum string, rows int64, err error) {
	columns = slices.SortedFunc(slices.Values(columns), func(a, b Column) int { return strings.Compare(a.Name, b.Name) })
	if hasher, ok := tx.Dialect.(Hasher); ok {
		_, err = tx.One(Build("SELECT count(*), %s FROM %s", hasher.Hash(columns), from), &rows, &sum)
	} else {
		var total RowSum
		err = tx.Stream(from, columns, func(row Row) error {
			total.Add(row)
			rows++
			return nil
		})
		sum = total.String()
	}
	if err != nil || rows == 0 {
		return NoRows, 0, err
	}
	return digest.Of(append(Names(columns), strconv.FormatInt(rows, 10), sum)...), rows, nil
}

// Facets describes the rows of a table or a named subquery in ways that can change
// apart: their number, a hash of them all, and a hash of each column's values.
func (tx *Tx) Facets(from SQL, columns []Column) ([]string, error) {
	facets := make([]string, 2+len(columns))
	if hasher, ok := tx.Dialect.(Hasher); ok {
		sums, into := []SQL{Raw("count(*)::text"), hasher.Hash(columns)}, []any{&facets[0], &facets[1]}
		for i := range columns {
			sums, into = append(sums, hasher.Hash(columns[i:i+1])), append(into, &facets[2+i])
		}
		_, err := tx.One(Build("SELECT %s FROM %s", Join(sums, ", "), from), into...)
		return facets, err
	}
	rows, sums := 0, make([]RowSum, 1+len(columns))
	err := tx.Stream(from, columns, func(row Row) error {
		rows++
		sums[0].Add(row)
		for i := range columns {
			_, rest := row.Next()
			sums[1+i].Add(row[:len(row)-len(rest)])
			row = rest
		}
		return nil
	})
	facets[0] = strconv.Itoa(rows)
	for i := range sums {
		facets[1+i] = sums[i].String()
	}
	return facets, err
}

// RowSum is a hash of rows, to which their order makes no difference.
type RowSum struct{ high, low uint64 }

// Add takes one more row.
func (s *RowSum) Add(row Row) {
	hash := xxh3.Hash128(row)
	s.high, s.low = s.high+hash.Hi, s.low+hash.Lo
}

func (s *RowSum) String() string { return fmt.Sprintf("%x %x", s.high, s.low) }
