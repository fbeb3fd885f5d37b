// Package gostep adapts a program's Go steps to the functions that the engine runs.
//
// The public types, activities.Step and activities.Date, are matched by their
// fields, because package activities declares them and imports this one.
package gostep

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/transform"
)

type date = struct {
	Name, RunID string
	Start, End  time.Time
}

type step[Date any] = struct {
	Name, Version string
	Run           func(context.Context, Date, arrow.RecordBatch) (arrow.RecordBatch, error)
}

// Funcs returns the steps by name. It does not check them: activities.New does.
func Funcs[Step ~step[Date], Date ~date](steps []Step) map[string]transform.Func {
	funcs := map[string]transform.Func{}
	for _, public := range steps {
		s := step[Date](public)
		run := func(ctx context.Context, p period.Period, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
			return s.Run(ctx, Date{Name: p.String(), RunID: p.RunID(), Start: p.Start, End: p.End}, rows)
		}
		funcs[s.Name] = transform.Func{Version: s.Version, Run: run}
	}
	return funcs
}
