package sinktest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/period"
)

// The columns of the suite's rows.
const (
	IDColumn    = "id"
	StateColumn = "state"
	DateColumn  = "day"
)

// Schema is that of the rows that the suite stages.
var Schema = arrow.NewSchema([]arrow.Field{
	{Name: IDColumn, Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: StateColumn, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: DateColumn, Type: arrow.FixedWidthTypes.Date32, Nullable: true},
}, nil)

// Row is a row without its date. State is two capital letters.
type Row struct {
	ID    int64
	State string
}

// The three contents share some rows and partitions, and differ in others.
var (
	rowsA = []Row{{1, "NY"}, {2, "NJ"}, {3, "NY"}}
	rowsB = []Row{{1, "NY"}, {3, "NY"}, {4, "PA"}, {5, "PA"}}
	rowsC = []Row{{1, "NY"}, {6, "NJ"}}
)

// Batches returns rows as a stream with the columns of [Schema].
func Batches(date period.Period, rows []Row) batch.Reader {
	if len(rows) == 0 {
		return batch.Of(Schema)
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, Schema)
	defer b.Release()
	for _, row := range rows {
		b.Field(0).(*array.Int64Builder).Append(row.ID)
		b.Field(1).(*array.StringBuilder).Append(row.State)
		b.Field(2).(*array.Date32Builder).Append(arrow.Date32FromTime(date.Start))
	}
	return batch.Of(Schema, b.NewRecordBatch())
}

// Collect reads the rows of a stream that has IDColumn and StateColumn, and closes it.
func Collect(r batch.Reader) ([]Row, error) {
	defer r.Close()
	var rows []Row
	for b, err := range batch.All(r) {
		if err != nil {
			return nil, err
		}
		ids, okIDs := column(b, IDColumn).(*array.Int64)
		states, okStates := column(b, StateColumn).(*array.String)
		if !okIDs || !okStates {
			return nil, fmt.Errorf("the rows lack a whole-number id or a text state: %v", b.Schema())
		}
		for i := range ids.Len() {
			rows = append(rows, Row{ids.Value(i), strings.Clone(states.Value(i))})
		}
	}
	return rows, nil
}

func column(b arrow.RecordBatch, name string) arrow.Array {
	if at := b.Schema().FieldIndices(name); len(at) == 1 {
		return b.Column(at[0])
	}
	return nil
}

func sameRows(a, b []Row) bool {
	order := func(a, b Row) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.State, b.State)) }
	return slices.Equal(slices.SortedFunc(slices.Values(a), order), slices.SortedFunc(slices.Values(b), order))
}
