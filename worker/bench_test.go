//go:build !race

package worker_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/embedded"
	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

// BenchmarkBackfill compares small dates with the least that Temporal can do
// for them: a child of four empty activities each. Run it with -benchtime 1x.
func BenchmarkBackfill(b *testing.B) {
	b.Run("empty/365", func(b *testing.B) { emptyBackfill(b, privateServer(b), 365) })
	for _, dates := range []int{365, 3650} {
		b.Run(fmt.Sprint("small/", dates), func(b *testing.B) {
			p, first, last := smallDates(b, privateServer(b), dates)
			measure(b, func() {
				backfill, err := p.StartBackfill(b.Context(), workflows.BackfillInput{From: first, To: last, Rerun: "all"})
				check(err)
				_, err = backfill.Wait(b.Context(), nil)
				check(err)
			})
		})
	}
}

func BenchmarkRun(b *testing.B) {
	p, date, _ := smallDates(b, privateServer(b), 1)
	measure(b, func() {
		_, err := p.Run(b.Context(), workflows.RunDateInput{Date: date, Force: true}, nil)
		check(err)
	})
}

// privateServer is the server that a command starts for itself.
func privateServer(b *testing.B) client.Client {
	server, err := embedded.Start(b.Context(), embedded.Options{Minimal: true})
	check(err)
	b.Cleanup(func() { check(server.Stop()) })
	c, err := client.Dial(client.Options{HostPort: server.Address(), Logger: quiet})
	check(err)
	b.Cleanup(c.Close)
	return c
}

// measure adds the CPU time of the server, the worker and the starter together.
func measure(b *testing.B, f func()) {
	cpu := func() int64 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := cpu()
	for b.Loop() {
		f()
	}
	b.ReportMetric(float64(cpu()-before)/1e9/float64(b.N), "cpu-s/op")
}

func smallDates(b *testing.B, c client.Client, n int) (p *starter.Pipeline, first, last string) {
	definition := &pipeline.Pipeline{Name: "bench", Dir: b.TempDir(), Source: pipeline.Source{Path: "in/{date}.csv"}, Sink: pipeline.Sink{Path: "out/{date}"}}
	check(os.Mkdir(filepath.Join(definition.Dir, "in"), 0o777))
	for i := range n {
		last = time.Date(2010, 1, 1+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		check(os.WriteFile(filepath.Join(definition.Dir, "in", last+".csv"), []byte("id,item\n"+strings.Repeat("7,tea\n", 10)), 0o666))
	}
	w, err := worker.Start(b.Context(), c, worker.Options{Pipelines: []*pipeline.Pipeline{definition}, Logger: quiet})
	check(err)
	b.Cleanup(func() { check(w.Stop()) })
	p, err = starter.New(c, starter.Options{}).Local(definition)
	check(err)
	return p, "2010-01-01", last
}

func emptyBackfill(b *testing.B, c client.Client, dates int) {
	w := sdk.New(c, "empty", sdk.Options{})
	w.RegisterActivityWithOptions(func(context.Context) error { return nil }, activity.RegisterOptions{Name: "Step"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		for range 4 {
			check(workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), "Step").Get(ctx, nil))
		}
		return nil
	}, workflow.RegisterOptions{Name: "Date"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		window := workflow.NewSelector(ctx)
		for i := range dates + workflows.DefaultParallel {
			if i >= workflows.DefaultParallel {
				window.Select(ctx)
			}
			if i < dates {
				window.AddFuture(workflow.ExecuteChildWorkflow(ctx, "Date"), func(workflow.Future) {})
			}
		}
		return nil
	}, workflow.RegisterOptions{Name: "Dates"})
	check(w.Start())
	defer w.Stop()
	measure(b, func() {
		run, err := c.ExecuteWorkflow(b.Context(), client.StartWorkflowOptions{TaskQueue: "empty"}, "Dates")
		check(err)
		check(run.Get(b.Context(), nil))
	})
}
