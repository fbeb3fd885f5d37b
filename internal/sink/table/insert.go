package table

import (
	"context"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
)

// insertRows is how many rows are gathered for one SQLite transaction.
const insertRows = 20_000

// insertAll loads SQLite's staging table. It holds no lock while it waits for rows.
func (s *Sink) insertAll(ctx context.Context, date period.Period, l *layout, rows batch.Reader) error {
	var gathered []arrow.RecordBatch
	var count int64
	release := func() {
		for _, b := range gathered {
			b.Release()
		}
		gathered, count = nil, 0
	}
	defer release()
	flush := func() error {
		if count == 0 {
			return nil
		}
		defer release()
		err := s.extend(ctx, date, l.Handle, func(t *session) (err error) {
			err = t.refuseStrangers(l.strangers)
			for i := 0; err == nil && i < len(gathered); i++ {
				err = t.insertBatch(l, gathered[i])
			}
			return err
		})
		if err == nil {
			sink.Checkpoint(ctx, "staged some rows")
		}
		return err
	}
	for b, err := range batch.All(rows) {
		if err != nil {
			return err
		}
		b.Retain()
		if gathered, count = append(gathered, b), count+b.NumRows(); count >= insertRows {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

func (t *session) insertBatch(l *layout, b arrow.RecordBatch) error {
	columns := b.Columns()
	getters := make([]func(row int) (any, error), len(l.Written))
	families := make([]database.Family, len(l.Written))
	for i, s := range l.Written {
		if families[i] = database.SQLite.Family(s.Column); i < len(columns) {
			getters[i] = getterFor(columns[i], families[i])
		} else {
			getters[i] = func(int) (any, error) { return l.constants[i-len(columns)], nil }
		}
	}
	args := make([]any, len(l.Written))
	marks := database.Raw("?" + strings.Repeat(", ?", len(args)-1))
	return t.Repeat(database.Build("INSERT INTO %s VALUES (%s)", t.own(l.Table), marks), int(b.NumRows()), func(row int) ([]any, error) {
		for i, get := range getters {
			if args[i] = nil; i < len(columns) && isNull(columns[i], row) {
				continue
			}
			value, err := get(row)
			if err != nil {
				return nil, t.misfitBecause(l.Written[i], err)
			}
			var fits bool
			if args[i], fits = stored(value, families[i]); !fits {
				return nil, t.misfit(l.Written[i], show(value))
			}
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
	if a, ok := values.(bytesArray); ok {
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
	spell := spellerFor(values, database.SQLite)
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
		return string(appendFloat(nil, v, 64))
	case []byte:
		return string(v)
	}
	text, _ := value.(string)
	return text
}
