package starter_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/pipeline"
	"github.com/idemdata/idem/starter"
	"github.com/idemdata/idem/workflows"
)

// Backfill a pipeline that a cluster's workers hold. The example of package
// worker does the same from end to end, on a server of its own.
func Example() {
	ctx := context.Background()
	c, err := client.Dial(client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	parking, err := starter.New(c, starter.Options{}).Find(ctx, "parking")
	if err != nil {
		log.Fatal(err)
	}
	backfill, err := parking.StartBackfill(ctx, workflows.BackfillInput{From: "2021-05-01", To: "2021-05-31"})
	if err != nil {
		log.Fatal(err)
	}
	results, err := backfill.Wait(ctx, func(e starter.Event) {
		if e.Date != nil {
			fmt.Printf("%d of %d: %s %s\n", e.Report.Done, e.Report.Total, e.Date.Date, e.Date.Outcome)
		}
	})
	fmt.Println(results.RowsWritten, "rows", err)
}

// Errors say what to do next. A wrong request is refused before it reaches Temporal.
func ExamplePipeline_Run() {
	var c client.Client // from client.Dial
	hourly, err := starter.New(c, starter.Options{}).Local(&pipeline.Pipeline{Name: "clicks", Period: "hour", Timezone: "America/New_York"})
	if err != nil {
		log.Fatal(err)
	}
	switch result, err := hourly.Run(context.Background(), workflows.RunDateInput{Date: "2024-03-10T02"}, nil); {
	case errors.Is(err, starter.ErrSettings):
		fmt.Println("mend the request:", err)
	case errors.Is(err, starter.ErrNotArrived):
		fmt.Println("try again later:", err)
	case err != nil:
		fmt.Println("failed:", err)
	default:
		fmt.Println(result.Outcome)
	}
	// Output:
	// mend the request: "2024-03-10T02" does not exist in America/New_York, where the clocks skip it: the next hour is 2024-03-10T03
}
