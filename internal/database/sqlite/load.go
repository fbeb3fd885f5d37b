package sqlite

import (
	"iter"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/database"
)

// Load inserts row by row. SQLite converts values as it stores them, so each is checked first.
func (d *dialect) Load(tx *database.Tx, into database.Load, rows iter.Seq2[arrow.RecordBatch, error]) error {
	for b, err := range rows {
		if err != nil {
			return err
		}
		if err := d.insertBatch(tx, into, b); err != nil {
			return err
		}
	}
	return nil
}

func (d *dialect) insertBatch(tx *database.Tx, into database.Load, b arrow.RecordBatch) error {
	columns := b.Columns()
	getters := make([]func(row int) (any, error), len(into.Columns))
	families := make([]database.Family, len(into.Columns))
	for i, c := range into.Columns {
		families[i] = d.Family(c)
		if i < len(columns) {
			getters[i] = getterFor(columns[i], families[i])
		} else {
			getters[i] = func(int) (any, error) { return into.Constants[i-len(columns)], nil }
		}
	}
	args := make([]any, len(into.Columns))
	marks := database.Raw("?" + strings.Repeat(", ?", len(args)-1))
	return tx.Repeat(database.Build("INSERT INTO %s VALUES (%s)", into.Table, marks), int(b.NumRows()), func(row int) ([]any, error) {
		for i, get := range getters {
			if i < len(columns) && isNull(columns[i], row) {
				args[i] = nil
				continue
			}
			value, err := get(row)
			if err != nil {
				return nil, &database.Misfit{Column: i, Err: err}
			}
			kept, fits := stored(value, families[i])
			if !fits {
				return nil, &database.Misfit{Column: i, Err: database.CannotHold(show(value))}
			}
			args[i] = kept
		}
		return args, nil
	})
}

// isNull also knows the null type, whose arrays have no bitmap to say so.
func isNull(values arrow.Array, row int) bool {
	return values.IsNull(row) || values.NullN() == values.Len()
}

// getterFor returns a column's values as int64, float64, []byte or string.
func getterFor(values arrow.Array, to database.Family) func(row int) (any, error) {
	if a, ok := values.(database.BytesArray); ok {
		return func(i int) (any, error) { return append([]byte{}, a.Value(i)...), nil } // nil would be null
	}
	if to != database.Text {
		switch a := values.(type) {
		case *array.Int64:
			return func(i int) (any, error) { return a.Value(i), nil }
		case *array.Int8, *array.Int16, *array.Int32, *array.Uint8, *array.Uint16, *array.Uint32:
			return func(i int) (any, error) { return strconv.ParseInt(a.ValueStr(i), 10, 64) }
		case *array.Float64:
			return func(i int) (any, error) { return a.Value(i), nil }
		case *array.Float32:
			return func(i int) (any, error) { return float64(a.Value(i)), nil }
		case *array.Boolean:
			return func(i int) (any, error) {
				if a.Value(i) {
					return int64(1), nil
				}
				return int64(0), nil
			}
		}
	}
	spell := database.SpellerFor(values, time.Nanosecond)
	var text []byte
	return func(i int) (_ any, err error) {
		text, err = spell(text[:0], i)
		return string(text), err
	}
}

var (
	numberSyntax = regexp.MustCompile(`^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$`)
	leadingZero  = regexp.MustCompile(`^[-+]?0\d`)
)

// stored returns what to store for a value in a column of some affinity, and
// whether the column keeps that as it is.
func stored(value any, to database.Family) (_ any, fits bool) {
	switch v := value.(type) {
	case int64:
		return v, to != database.Float || v != math.MaxInt64 && int64(float64(v)) == v
	case float64: // SQLite stores NaN as null
		return v, !math.IsNaN(v) && (to != database.Integer || v == math.Trunc(v) && math.Abs(v) < 1<<63)
	case string:
		if to.IsNumber() && numberSyntax.MatchString(v) {
			return storedNumber(strings.TrimSpace(v), to)
		}
	}
	// The numeric affinity is also that of such types as DATE.
	return value, to != database.Integer && to != database.Float
}

// storedNumber does the conversion that SQLite would, and checks that no digit is lost.
func storedNumber(text string, to database.Family) (_ any, fits bool) {
	const longest = 100
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || len(text) > longest || leadingZero.MatchString(text) {
		return nil, false
	}
	exact, ok := new(big.Rat).SetString(text)
	if ok && exact.IsInt() && exact.Num().IsInt64() {
		return stored(exact.Num().Int64(), to)
	}
	if kept, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, 64)); !ok || kept.Cmp(exact) != 0 {
		return nil, false
	}
	return stored(f, to)
}

func show(value any) string {
	switch v := value.(type) {
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return string(database.AppendFloat(nil, v, 64))
	case []byte:
		return string(v)
	}
	text, _ := value.(string)
	return text
}
