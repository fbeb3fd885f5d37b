package table

import (
	"context"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source"
)

// InPlace is a source whose rows go to a sink in the same database without leaving it.
type InPlace struct{ *Source }

// In returns the source as InPlace, if it lies in the PostgreSQL database at
// this place and its values need none of idem's conversions.
func (s *Source) In(place string) (InPlace, bool) {
	return InPlace{s}, s.db.Dialect == database.Postgres && s.db.Place == place && len(s.settings.Columns) == 0
}

// Pin implements source.Source. The digest is that of database.Tx.Digest.
func (s InPlace) Pin(ctx context.Context, date period.Period, _ schema.Schema) (source.Pin, error) {
	return s.pin(ctx, date, func(tx *database.Tx, from selection, pin *source.Pin) (err error) {
		pin.Digest, pin.Rows, err = tx.Digest(from.rows, from.columns)
		return err
	})
}

// Select returns the date's rows as a named subquery, for a transaction of the sink's.
func (s InPlace) Select(tx *database.Tx, date period.Period) (database.SQL, error) {
	from, err := s.selection(tx, date)
	return from.rows, err
}

// Open implements source.Source, for previews. It gives the rows as they are now.
func (s InPlace) Open(ctx context.Context, date period.Period, req source.Request) (source.Reader, error) {
	now, err := s.extractAgain(ctx, date)
	if err != nil {
		return nil, err
	}
	return s.typed(ctx, date, now.file, req)
}
