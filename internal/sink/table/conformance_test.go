package table

import (
	"fmt"
	"testing"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/pipeline"
)

func TestMain(m *testing.M) {
	sinktest.Main(func(p *pipeline.Pipeline, calendar period.Calendar) (sink.Sink, error) { return New(p, calendar) })
	defer testenv.Isolate()()
	m.Run()
}

func TestConformance(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *sqltest.DB{"PostgreSQL": sqltest.Postgres, "SQLite": sqltest.SQLite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sinktest.Run(t, func(t *testing.T) sinktest.Place { return place(t, open(t)) })
		})
	}
}

func place(t *testing.T, db *sqltest.DB) sinktest.Place {
	return sinktest.Place{
		Sink: pipeline.Sink{Database: db.Address, Table: "final", DateColumn: sinktest.DateColumn},
		Read: func(date period.Period) (rows []sinktest.Row) {
			if len(db.Tables("final")) == 0 {
				return nil
			}
			for _, text := range db.Rows("SELECT id, state FROM final WHERE day = $1", date.String()) {
				var row sinktest.Row
				if _, err := fmt.Sscanf(text, "%d|%s", &row.ID, &row.State); err != nil {
					t.Error(err)
				}
				rows = append(rows, row)
			}
			return rows
		},
		Plant: func(date period.Period, rows []sinktest.Row) {
			for _, row := range rows {
				db.Do("INSERT INTO final (id, state, day) VALUES ($1, $2, $3)", row.ID, row.State, date.String())
			}
		},
		Damage: func(date period.Period) {
			db.Do("DELETE FROM final WHERE day = $1 AND id = (SELECT min(id) FROM final WHERE day = $1)", date.String())
		},
		SetEntry: func(date period.Period, stored []byte) {
			db.Do("DELETE FROM idem_ledger_dates WHERE date = $1", date.String())
			if stored != nil {
				db.Do("INSERT INTO idem_ledger_dates VALUES ('final', '{}', $1, $2)", date.String(), string(stored))
			}
		},
		Fingerprint: func(date period.Period) string {
			query := "SELECT rowid, id FROM final WHERE day = $1"
			if db.Postgres {
				query = "SELECT xmin::text, id FROM final WHERE day = $1"
			}
			return fmt.Sprint(db.Rows(query, date.String()))
		},
	}
}
