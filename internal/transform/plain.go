package transform

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

func plainBatch(_ context.Context, b arrow.RecordBatch) (arrow.RecordBatch, error) {
	b.Retain()
	return b, nil
}
