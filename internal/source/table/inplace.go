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

// InPlace returns the source as InPlace, if it lies in the sink's database and
// no setting has idem parse its values or set rows aside.
func (s *Source) InPlace() (InPlace, bool) {
	direct := InPlace{s}
	return direct, s.BesideSink() && len(s.settings.Columns) == 0 && (direct.KeepsTypes() || s.settings.BadRows.Max == "")
}

// KeepsTypes reports whether the rows keep their database's types, and so need
// only Select. Dynamic types promise nothing, so such rows get idem's, from Copy.
func (s InPlace) KeepsTypes() bool {
	_, dynamic := s.db.Dialect.(database.DynamicTyper)
	return !dynamic
}

// Pin implements source.Source. The digest is that of database.Tx.Digest, or of Copy.
func (s InPlace) Pin(ctx context.Context, date period.Period, _ schema.Schema) (source.Pin, error) {
	return s.pin(ctx, date, func(tx *database.Tx, from selection, pin *source.Pin) (err error) {
		if s.KeepsTypes() {
			pin.Digest, pin.Rows, err = tx.Digest(from.rows, from.columns)
			return err
		}
		found, err := s.summarize(tx, from.rows, from.columns)
		pin.Digest, pin.Rows, pin.Bytes = found.Digest, found.Rows, found.Bytes
		pin.Warnings = append(pin.Warnings, s.readAsText(found.Columns)...)
		return err
	})
}

// Select returns the date's rows as a named subquery, for a transaction of the sink's.
func (s *Source) Select(tx *database.Tx, date period.Period) (database.SQL, error) {
	from, err := s.selection(tx, date)
	return from.rows, err
}

// Open implements source.Source, for previews and rows that cannot stay in place.
// It gives the rows as they are now.
func (s InPlace) Open(ctx context.Context, date period.Period, req source.Request) (source.Reader, error) {
	now, err := s.extractAgain(ctx, date)
	if err != nil {
		return nil, err
	}
	return s.typed(ctx, date, now.file, req)
}
