// Command gostep is idem with one more step, which pipelines name as "go: mask_plates".
//
//	go run ./examples/gostep run examples/gostep/masked.yaml --date 2021-05-19
package main

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem"
)

func main() {
	idem.Main(idem.Options{Steps: []idem.Step{{Name: "mask_plates", Version: "1", Run: maskPlates}}})
}

func maskPlates(_ context.Context, _ idem.Date, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
	at := rows.Schema().FieldIndices("Plate ID")
	if len(at) == 0 {
		return nil, errors.New(`there is no column "Plate ID"`)
	}
	plates, masked := rows.Column(at[0]), array.NewStringBuilder(memory.DefaultAllocator)
	for i := range plates.Len() {
		if plates.IsNull(i) {
			masked.AppendNull()
		} else {
			plate := []rune(plates.ValueStr(i))
			masked.Append("***" + string(plate[max(len(plate)-2, 0):]))
		}
	}
	return rows.SetColumn(at[0], masked.NewArray())
}
