package extract

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/database/dialects"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

func write(t *testing.T, address, from string) (header Header, file []byte) {
	t.Helper()
	db, err := dialects.Open(address, time.UTC)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var out bytes.Buffer
	if err := db.Read(t.Context(), func(tx *database.Tx) error {
		columns, err := tx.Describe(database.Raw(from))
		if err == nil {
			header, err = Write(t.Context(), tx, database.Raw(from), columns, &out)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return header, out.Bytes()
}

func TestOrderAndMemoryMakeNoDifference(t *testing.T) {
	db := sqltest.SQLite(t)
	db.Do("CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000) SELECT i % 700 AS a, 'x' || i % 3 AS b FROM n")
	header, want := write(t, db.Address, "t")
	defer func(was int) { runBytes = was }(runBytes)
	for _, runBytes = range []int{1 << 20, 4096, 29 * 2500} {
		if _, got := write(t, db.Address, "(SELECT * FROM t ORDER BY b DESC, a DESC LIMIT 9999)"); header.Rows != 5000 || !bytes.Equal(got, want) {
			t.Errorf("with runs of %d bytes, the extract of %d rows differs", runBytes, header.Rows)
		}
	}
}

func TestATypeHoldsEveryValue(t *testing.T) {
	type typeCase struct{ declared, values, want string }
	postgres := []typeCase{
		{"numeric", "(1.5), (-20.125)", "decimal(38,3)"},
		{"numeric(50,2)", "(1)", "decimal(38,2)"},
		{"numeric(3,-2)", "(100)", "decimal(38,0)"},
		{"numeric", "(1e30), (1e-30)", "text, not a number of 61 digits"},
		{"numeric(5,2)", "('NaN'), (1)", `text, not "NaN"`},
		{"date", "('0044-03-15 BC')", `text, not "0044-03-15 BC"`},
		{"real", "(0.1)", "float32"},
		{"int[]", "('{1}')", "text"},
	}
	sqlite := []typeCase{
		{"", "(1), (NULL)", "int"},
		{"", "(1), (1.5)", "float"},
		{"", "(9007199254740993), (1.5)", "text, mixed"},
		{"integer", "(1), ('')", `text, not "", mixed`},
		{"integer", "(1), (1.5)", "float"},
		{"numeric", "(1)", "float"},
		{"decimal(5,2)", "(1), (2.5)", "decimal(5,2)"},
		{"decimal(5,2)", "(2.125)", "float"},
		{"boolean", "(0), (2)", "int"},
		{"date", "('2024-03-01 10:00')", `text, not "2024-03-01 10:00"`},
		{"datetime", "('2024-03-01'), ('2024-03-01T10:00')", "timestamp"},
		{"datetime", "('2024-03-01 10:00:00.1234560001')", `text, not "2024-03-01 10:00:00.1234560001"`},
		{"text", "(CAST(x'ff' AS text))", "binary"},
	}
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		cases := sqlite
		if db.Postgres {
			cases = postgres
		}
		for _, c := range cases {
			db.Do(fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TABLE t (v %s); INSERT INTO t VALUES %s", c.declared, c.values))
			header, _ := write(t, db.Address, "t")
			column := header.Columns[0]
			got := string(column.Type)
			if column.Misfit != "" {
				got += ", not " + column.Misfit
			}
			if column.Mixed {
				got += ", mixed"
			}
			if got != c.want {
				t.Errorf("%s in a column of type %q is %s, want %s", c.values, c.declared, got, c.want)
			}
		}
	})
}
