package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemdata/idem/internal/database"
)

// Identity goes by the microsecond at which the server started. Its system
// identifier would not do, since every copy restored from a backup has the same.
func (*dialect) Identity() database.SQL {
	return database.Raw("SELECT extract(epoch FROM pg_postmaster_start_time())::text || ' ' || current_database()")
}

func (*dialect) SearchPath() database.SQL {
	return database.Raw("SELECT coalesce(string_agg(quote_ident(name), ', '), '') FROM unnest(current_schemas(false)) AS name")
}

func (*dialect) SetSearchPath(path string) database.SQL {
	return database.Build("SELECT set_config('search_path', %s, true)", database.Value(path))
}

// RowSecurity turns row security off, which makes the server refuse any query that a policy applies to.
func (*dialect) RowSecurity(tx *database.Tx, from database.SQL) (string, error) {
	err := tx.Aside(func() error {
		return tx.Exec(database.Raw("SET LOCAL row_security = off"), database.Build("SELECT 1 FROM %s LIMIT 0", from))
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42501" {
		return refusal.Message, nil
	}
	return "", err
}
