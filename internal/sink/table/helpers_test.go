package table

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/idemdata/idem/internal/batch"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/pipeline"
)

const (
	d1 = "2024-03-01"
	d2 = "2024-03-02"
)

// rig is a sink whose methods fail the test.
type rig struct {
	testing.TB
	sink     *Sink
	calendar period.Calendar
}

// newRig opens a sink on the table final, by its column day, in New York.
func newRig(t testing.TB, address string, changes ...func(*pipeline.Pipeline)) *rig {
	p := &pipeline.Pipeline{Name: "test", Timezone: "America/New_York", Sink: pipeline.Sink{Database: address, Table: "final", DateColumn: "day"}}
	for _, change := range changes {
		change(p)
	}
	r := &rig{TB: t}
	var err error
	r.calendar, err = period.NewCalendar(p.Period, p.Timezone)
	r.must(err)
	r.sink, err = New(p, r.calendar)
	r.must(err)
	t.Cleanup(func() { r.must(r.sink.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err error, kind fault.Kind, mentions ...string) {
	r.Helper()
	if err == nil || fault.KindOf(err) != kind {
		r.Fatalf("got the error %v of kind %q, want kind %q", err, fault.KindOf(err), kind)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			r.Fatalf("the error %q does not mention %q", err, mention)
		}
	}
}

func (r *rig) date(name string) period.Period {
	date, err := r.calendar.Parse(name, time.Time{})
	r.must(err)
	return date
}

// rows makes a stream from columns such as "id int; note text", and a JSON array of objects.
func (r *rig) rows(columns, values string) batch.Reader {
	var fields []arrow.Field
	for column := range strings.SplitSeq(columns, "; ") {
		at := strings.LastIndexByte(column, ' ')
		fields = append(fields, arrow.Field{Name: column[:at], Type: batch.ArrowType(schema.Type(column[at+1:])), Nullable: true})
	}
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(values))
	r.must(err)
	return batch.Of(b.Schema(), b)
}

// stage takes a run up to Clear.
func (r *rig) stage(day string, rows batch.Reader) (plan ledger.Plan, err error) {
	ctx := r.Context()
	if err := r.sink.UpdateHead(ctx, func(*ledger.Head) error { return nil }); err != nil {
		return plan, err
	}
	if plan, err = r.plan(day); err == nil {
		plan.Next.Output, err = r.sink.Stage(ctx, r.date(day), plan.Next.Home, sink.Content{Rows: rows})
	}
	return plan, err
}

func (r *rig) plan(day string) (plan ledger.Plan, err error) {
	_, err = r.sink.Update(r.Context(), r.date(day), func(e *ledger.Entry) error {
		plan.Fence = e.Issue(rand.Text())
		return nil
	})
	plan.Keep, plan.Next = 1, ledger.Version{Fence: plan.Fence, Home: plan.Fence.NewStaging()}
	return plan, err
}

func (r *rig) commit(ctx context.Context, day string, plan ledger.Plan) error {
	if err := r.sink.Clear(ctx, r.date(day), plan); err != nil {
		return err
	}
	_, err := r.sink.Write(ctx, r.date(day), plan.Fence)
	return err
}

func (r *rig) run(day string, rows batch.Reader) error {
	plan, err := r.stage(day, rows)
	if err != nil {
		return err
	}
	return r.commit(r.Context(), day, plan)
}

// ids are rows with one column.
func (r *rig) ids(ids ...string) batch.Reader {
	return r.rows("id int", `[{"id":`+strings.Join(ids, `},{"id":`)+`}]`)
}

func (r *rig) entry(day string) ledger.Entry {
	entry, err := r.sink.Entry(r.Context(), r.date(day))
	r.must(err)
	return entry
}

func (r *rig) damage(day string) []string {
	found, err := r.sink.Inspect(r.Context(), r.date(day), r.entry(day).Current, sink.Trust)
	r.must(err)
	return found.Damage
}

func (r *rig) rollBack(day string) error {
	plan, err := r.plan(day)
	r.must(err)
	old := r.entry(day).Retired[0]
	plan.Restores = old.Home
	if plan.Next.Output, err = r.sink.Restage(r.Context(), r.date(day), plan.Next.Home, old); err != nil {
		return err
	}
	return r.commit(r.Context(), day, plan)
}
