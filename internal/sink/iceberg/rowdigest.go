package iceberg

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/idemdata/idem/internal/digest"
)

// rowDigest digests rows by their values. Their order, their files, and columns
// that hold only nulls make no difference, so neither compaction nor a new column does.
type rowDigest struct {
	rows      int64
	high, low uint64
}

func (s *rowDigest) merge(other rowDigest) {
	s.rows, s.high, s.low = s.rows+other.rows, s.high+other.high, s.low+other.low
}

func (s rowDigest) String() string { return digest.Of(fmt.Sprint(s.rows, s.high, s.low)) }

func (s *rowDigest) add(b arrow.RecordBatch) {
	rows := make([]uint64, b.NumRows())
	for i, column := range b.Columns() {
		if column.NullN() == column.Len() {
			continue
		}
		hash, seed, full := valueHash(column), xxh3.HashString(b.ColumnName(i)), column.NullN() == 0
		for row := range rows {
			if full || column.IsValid(row) {
				rows[row] += scramble(scramble(hash(row)) ^ seed)
			}
		}
	}
	for _, row := range rows {
		s.high, s.low = s.high+scramble(row), s.low+scramble(bits.RotateLeft64(^row, 29))
	}
	s.rows += b.NumRows()
}

// scramble is a one-to-one mix in which every bit changes every other.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// valueHash gives a value the same hash in each type that Iceberg may promote it to.
func valueHash(column arrow.Array) func(row int) uint64 {
	switch a := column.(type) {
	case *array.String:
		return func(row int) uint64 { return xxh3.HashString(a.Value(row)) }
	case *array.LargeString:
		return func(row int) uint64 { return xxh3.HashString(a.Value(row)) }
	case *array.Int32:
		return func(row int) uint64 { return uint64(a.Value(row)) }
	case *array.Int64:
		return func(row int) uint64 { return uint64(a.Value(row)) }
	case *array.Date32:
		return func(row int) uint64 { return uint64(a.Value(row)) }
	case *array.Timestamp:
		return func(row int) uint64 { return uint64(a.Value(row)) }
	case *array.Time64:
		return func(row int) uint64 { return uint64(a.Value(row)) }
	case *array.Float32:
		return func(row int) uint64 { return math.Float64bits(float64(a.Value(row))) }
	case *array.Float64:
		return func(row int) uint64 { return math.Float64bits(a.Value(row)) }
	case *array.Decimal128:
		return func(row int) uint64 { return scramble(uint64(a.Value(row).HighBits())) ^ a.Value(row).LowBits() }
	case *array.Struct:
		return structHash(a)
	case array.ListLike:
		items := nullableHash(a.ListValues())
		return func(row int) (hash uint64) {
			for from, to := a.ValueOffsets(row); from < to; from++ {
				hash = scramble(hash + 1 + scramble(items(int(from))))
			}
			return hash
		}
	}
	return func(row int) uint64 { return xxh3.HashString(column.ValueStr(row)) }
}

func structHash(a *array.Struct) func(row int) uint64 {
	fields := make([]func(int) uint64, a.NumField())
	for i := range fields {
		fields[i] = nullableHash(a.Field(i))
	}
	return func(row int) (hash uint64) {
		for i, field := range fields {
			if a.Field(i).IsValid(row) {
				hash += scramble(scramble(field(row)) + uint64(i) + 1)
			}
		}
		return hash
	}
}

func nullableHash(column arrow.Array) func(row int) uint64 {
	hash := valueHash(column)
	return func(row int) uint64 {
		if column.IsNull(row) {
			return 0x9e3779b97f4a7c15
		}
		return hash(row)
	}
}
