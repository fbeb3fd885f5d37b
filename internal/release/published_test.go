package release

import (
	"context"
	"database/sql"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/idemdata/idem/internal/testenv/pgtest"
)

// The sample is a project and a dump of its PostgreSQL schema. Every pipeline has published
// 2024-03-01, and those that write to PostgreSQL have replaced it once.
func TestPublishedDatesStayOK(t *testing.T) {
	eachRelease(t, "published.zip", writePublishedSample, func(t *testing.T, sample []byte) {
		p := unpack(t, sample)
		db := p.usePostgres()
		p.execute(db, string(p.read("postgres.sql")))
		for _, file := range p.pipelines() {
			p.expectOK(file, 1)
		}
		p.expect("rejects csv-to-postgres.yaml --date 2024-03-01", "oops")

		p.serve(". --no-ui")
		for file, table := range map[string]string{"csv-to-postgres.yaml": "loaded", "within-postgres.yaml": "final"} {
			expectIDs := func(want string) {
				t.Helper()
				var got string
				check(t, db.QueryRow(t.Context(), "SELECT string_agg(id::text, ',' ORDER BY id) FROM "+table).Scan(&got))
				if got != want {
					t.Errorf("the table %s holds the ids %s, want %s", table, got, want)
				}
			}
			p.expect("run "+file+" --date 2024-03-01 --json", `"outcome":"unchanged"`)
			expectIDs("1,2,3")
			p.expect("rollback " + file + " --date 2024-03-01")
			expectIDs("1,2")
			p.expect("run "+file+" --date 2024-03-01 --force --json", `"outcome":"published"`)
			expectIDs("1,2,3")
			p.expect("gc " + file)
			p.expectOK(file, 1)
		}
	})
}

// dumpExtras are the lines of a dump that name a version of PostgreSQL, or that only some versions accept.
var dumpExtras = regexp.MustCompile(`(?m)^(--|SET |SELECT pg_catalog\.set_config|\\|CREATE SCHEMA ).*\n`)

func writePublishedSample(t *testing.T) []byte {
	p := &project{T: t, dir: extract(t, "published.txtar")}
	db := p.usePostgres()
	p.execute(db, string(p.read("stage.sql")))
	lite, err := sql.Open("sqlite", filepath.Join(p.dir, "stage.db"))
	check(t, err)
	_, err = lite.ExecContext(t.Context(), string(p.read("stage-sqlite.sql")))
	check(t, err)
	check(t, lite.Close())
	p.write("latin.csv", "id;name;price\r\n1;Caf\xe9 M\xfcller;1.234,50\r\n2;\x80 na\xefve;2,25\r\n")
	p.write("wide.csv", "\xff\xfei\x00d\x00,\x00n\x00\n\x001\x00,\x00\xe9\x00\n\x00")

	p.expect("run csv-to-postgres.yaml --date 2024-03-01")
	p.expect("run within-postgres.yaml --date 2024-03-01")
	p.write("in.csv", string(p.read("in.csv"))+"3,2024-03-01,,,,\noops,2024-03-01,,,,\n")
	p.execute(db, "INSERT INTO stage (id, day) VALUES (3, '2024-03-01')")
	for _, file := range p.pipelines() {
		p.expect("run "+file+" --date 2024-03-01 --json", `"outcome":"published"`)
	}

	address, _, _ := strings.Cut(db.Config().ConnString(), "&search_path=")
	pgDump := filepath.Join(pgtest.Programs(t), "pg_dump")
	dump, err := exec.CommandContext(t.Context(), pgDump, "--schema", "sample", "--inserts", "--no-owner", address).Output()
	check(t, err)
	p.write("postgres.sql", dumpExtras.ReplaceAllString(string(dump), ""))
	return pack(t, p.dir)
}

// usePostgres gives the project an empty schema named sample, as $PG_URL.
func (p *project) usePostgres() *pgx.Conn {
	address, _, _ := strings.Cut(pgtest.New(p.T), "&search_path=")
	address += "&search_path=sample"
	p.env = append(p.env, "PG_URL="+address)
	db, err := pgx.Connect(p.Context(), address)
	check(p.T, err)
	p.Cleanup(func() { check(p.T, db.Close(context.Background())) })
	p.execute(db, "DROP SCHEMA IF EXISTS sample CASCADE; CREATE SCHEMA sample")
	return db
}

func (p *project) execute(db *pgx.Conn, statements string) {
	p.Helper()
	_, err := db.Exec(p.Context(), statements)
	check(p.T, err)
}

func (p *project) pipelines() []string {
	files, err := fs.Glob(os.DirFS(p.dir), "*.yaml")
	if len(files) == 0 {
		p.Fatalf("the sample has no pipeline file: %v", err)
	}
	return files
}
