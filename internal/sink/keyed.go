package sink

import (
	"context"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
)

// Keyed is a Sink with unique keys that span dates. A row that has moved to
// another date cannot be published there while its old date still holds it.
type Keyed interface {
	// Holders returns the other dates whose published rows have a key that staged rows have.
	Holders(ctx context.Context, staged Staging) ([]period.Period, error)
	// AllMoved reports whether every published row of a date has its key among staged rows.
	AllMoved(ctx context.Context, date period.Period, to []Staging) (bool, error)
	// WriteTogether publishes the open intents of several dates, or none of them.
	// It deletes all their old rows before it inserts any.
	WriteTogether(ctx context.Context, staged []Staging) error
}

// Staging is a version that a run has staged for a date.
type Staging struct {
	Date period.Period
	Plan ledger.Plan
}
