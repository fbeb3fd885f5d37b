package sink

import (
	"context"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/pipeline"
)

// InPlacer is a Sink that can take rows from some sources without their passing
// through idem, as from another table of its own database.
type InPlacer interface {
	// InPlace joins the sink to a source, if it can take that one's rows so.
	InPlace(from source.Source) (InPlace, bool)
}

// InPlace is a source that is joined to a sink, with no transform between them. It
// takes the source's place, since its pins have digests of their own. Its Open
// gives the rows as they are now, whatever was pinned.
type InPlace interface {
	source.Source
	// KeepsTypes reports whether the rows keep their database's types. The pipeline then has no schema.
	KeepsTypes() bool
	// Infer returns the schema that a date's rows get if there is none yet, and counts them.
	Infer(ctx context.Context, date period.Period) (schema.Schema, int64, error)
	// Stage is Sink.Stage for the date's rows as they are now. bound is as in source.Request.
	Stage(ctx context.Context, date period.Period, to ledger.Handle, bound schema.Schema) (Transfer, error)
}

// Transfer is what InPlace.Stage has done.
type Transfer struct {
	// Staged is false if these rows have to go through Open and Sink.Stage after all. Nothing is stored then.
	Staged bool
	// Input has the digest and sizes of the rows that were read. Unless they were staged, it may be nil.
	Input *ledger.Input
	// Columns is the schema that the rows were given, unless they keep their types.
	Columns schema.Schema
	Output  ledger.Output
}

// FeedbackGuard is a Sink that the pipeline's own inputs might read.
type FeedbackGuard interface {
	// Watch has commits refuse to replace rows that an input depends on. It must be called before the sink is used.
	Watch(name string, input source.Source)
	// FeedsItself reports whether a date's inputs read the sink, so that the order of dates may matter.
	FeedsItself(ctx context.Context, date period.Period) (bool, error)
}

// Checker is a Sink that can run some checks where the rows are.
type Checker interface {
	// Passes reports whether staged rows are known to pass a check. False proves
	// nothing: the check may be one that only package check can judge.
	Passes(ctx context.Context, date period.Period, staging ledger.Handle, check pipeline.Check) (bool, error)
}
