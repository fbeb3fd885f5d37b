// Command floor is the least that a backfill can cost: on idem's private
// server, a child workflow a date, each of four activities that do nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/idemdata/idem/internal/embedded"
	"github.com/idemdata/idem/workflows"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: floor DATES")
	}
	dates, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	server, err := embedded.Start(ctx, embedded.Options{Minimal: true})
	if err != nil {
		return err
	}
	c, err := client.Dial(client.Options{HostPort: server.Address(), Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		return err
	}
	w := worker.New(c, "floor", worker.Options{})
	w.RegisterWorkflow(backfill)
	w.RegisterWorkflow(date)
	w.RegisterActivity(nothing)
	if err := w.Start(); err != nil {
		return err
	}
	started, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "floor"}, backfill, dates)
	if err != nil {
		return err
	}
	return started.Get(ctx, nil)
}

func backfill(ctx workflow.Context, dates int) (err error) {
	running := workflow.NewSelector(ctx)
	for i := range dates + workflows.DefaultParallel {
		if i >= workflows.DefaultParallel {
			running.Select(ctx)
		}
		if i < dates {
			running.AddFuture(workflow.ExecuteChildWorkflow(ctx, date), func(f workflow.Future) { err = errors.Join(err, f.Get(ctx, nil)) })
		}
	}
	return err
}

func date(ctx workflow.Context) error {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for range 4 {
		if err := workflow.ExecuteActivity(ctx, nothing).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func nothing(context.Context) error { return nil }
