// Publish builds the dates of some pipelines in its own process, without Temporal, so
// that a benchmark can afford a large project to look at.
//
//	publish FROM TO FILE...
//
// The files are given upstream first.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: publish FROM TO FILE...")
	}
	jobs := map[string]*engine.Job{}
	for _, file := range os.Args[3:] {
		p, err := pipeline.Load(file)
		must(err)
		job, err := engine.New(p, nil)
		must(err)
		jobs[p.Name], job.Upstream = job, func(name string) (*engine.Job, error) {
			if jobs[name] == nil {
				return nil, fmt.Errorf("give the file of %s before %s", name, file)
			}
			return jobs[name], nil
		}
		first, last, err := job.Range(os.Args[1], os.Args[2], time.Now())
		must(err)
		for date := range period.Range(first, last) {
			run(context.Background(), job, date.String())
		}
	}
}

func run(ctx context.Context, job *engine.Job, date string) {
	pinned, err := job.Read(ctx, wire.Request{Date: date, Run: ledger.Run{ID: rand.Text()}})
	if must(err); pinned.Report.Outcome != "" {
		return
	}
	staged, err := job.Transform(ctx, pinned, nil)
	must(err)
	must(job.Clear(ctx, staged))
	_, err = job.Write(ctx, staged.Ref)
	must(err)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
