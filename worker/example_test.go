package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

// A worker with a step written in Go, and a starter that runs a date, backfills and sets the schedule.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "orders")
	check(err)
	defer os.RemoveAll(dir)
	const orders = "day,item,card\n2021-05-19,tea,4111\n2021-05-19,jam,4222\n2021-05-20,tea,4333\n"
	check(os.WriteFile(filepath.Join(dir, "orders.csv"), []byte(orders), 0o666))

	c, err := client.Dial(client.Options{HostPort: address, Logger: quiet})
	check(err)
	defer c.Close()

	definition := &pipeline.Pipeline{
		Name:      "orders",
		Dir:       dir,
		Source:    pipeline.Source{Path: "orders.csv", DateColumn: "day"},
		Transform: []pipeline.Step{{Go: "drop_card"}},
		Sink:      pipeline.Sink{Path: "out/{run_id}"},
		Schedule:  &pipeline.Schedule{Cron: "0 2 * * *"},
	}
	dropCard := worker.Step{Name: "drop_card", Version: "1", Run: func(_ context.Context, _ worker.Date, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
		kept := arrow.NewSchema(rows.Schema().Fields()[:2], nil)
		return array.NewRecordBatch(kept, rows.Columns()[:2], rows.NumRows()), nil
	}}
	w, err := worker.Start(ctx, c, worker.Options{Pipelines: []*pipeline.Pipeline{definition}, Steps: []worker.Step{dropCard}, Logger: quiet})
	check(err)
	defer func() { check(w.Stop()) }()

	// A starter may as well be in another program. It needs only the pipeline's name.
	s := starter.New(c, starter.Options{})
	p, err := s.Find(ctx, "orders")
	check(err)
	result, err := p.Run(ctx, workflows.RunDateInput{Date: "20210519"}, nil)
	check(err)
	fmt.Println("run:", result.Date, result.Outcome)

	backfill, err := p.StartBackfill(ctx, workflows.BackfillInput{From: "2021-05-19", To: "2021-05-21"})
	check(err)
	results, err := backfill.Wait(ctx, nil)
	check(err)
	for _, date := range results.Dates {
		fmt.Println("backfill:", date.Date, date.Outcome, date.RowsWritten)
	}

	for range 2 {
		change, err := s.SetSchedule(ctx, definition)
		check(err)
		fmt.Println("schedule:", change)
	}
	// Output:
	// run: 2021-05-19 published
	// backfill: 2021-05-19 unchanged 2
	// backfill: 2021-05-20 published 1
	// backfill: 2021-05-21 published 0
	// schedule: created
	// schedule: unchanged
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
