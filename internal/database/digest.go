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
	if tx.Dialect == Postgres {
		_, err = tx.One(postgresDigest(from, columns), &rows, &sum)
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

// RowSum is a hash of rows, to which their order makes no difference.
type RowSum struct{ high, low uint64 }

// Add takes one more row.
func (s *RowSum) Add(row Row) {
	hash := xxh3.Hash128(row)
	s.high, s.low = s.high+hash.Hi, s.low+hash.Lo
}

func (s *RowSum) String() string { return fmt.Sprintf("%x %x", s.high, s.low) }

// postgresDigest hashes in the server, with the functions behind hash
// partitioning, which therefore never change. It hashes the text of most types,
// because their own hashes ignore such things as the sign of a numeric.
func postgresDigest(from SQL, columns []Column) SQL {
	hashes := make([]SQL, len(columns))
	for i, c := range columns {
		seed := Raw(strconv.Itoa(i + 1))
		switch {
		case Postgres.Family(c) == Integer:
			// The function folds the high half into the low, so the seed carries it too.
			hashes[i] = Build("hashint8extended(%s, (%s::int8 & -4294967296) | %s)", c.SQL(), c.SQL(), seed)
		case c.Base == "TIMESTAMPTZ":
			hashes[i] = Build(`hashtextextended((%s AT TIME ZONE 'UTC')::text COLLATE "C", %s)`, c.SQL(), seed)
		default:
			hashes[i] = Build(`hashtextextended(%s::text COLLATE "C", %s)`, c.SQL(), seed)
		}
		hashes[i] = Build("coalesce(%s, 0)", hashes[i])
	}
	return Build(`SELECT count(*), coalesce(sum(hashtextextended((%s)::text COLLATE "C", 0)), 0)::text FROM %s`, Join(hashes, " # "), from)
}
