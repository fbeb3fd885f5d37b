package postgres

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/sqltest"
)

func TestMain(m *testing.M) {
	defer testenv.Isolate()()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheServerAgreesOnWhatisISO(t *testing.T) {
	texts := []string{"2000-02-29", "1900-02-29", "0000-01-01", "2024-04-31", "2024-03-01T24:00", "2024-03-01 10:00:00."}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := []byte("2024-02-29T23:59:59.25+15:30"[:[]int{10, 16, 19, 22, 25, 28}[random.IntN(6)]])
		const alphabet = "0123456789012345 -:.TZ+"
		text[random.IntN(len(text))] = alphabet[random.IntN(len(alphabet))]
		texts = append(texts, string(text))
	}
	d, err := Open(sqltest.Postgres(t).Address, time.UTC)
	must(t, err)
	db := database.New(d)
	defer db.Close()
	var text string
	var micros *int64
	query := database.Build("SELECT t, CASE WHEN %s THEN (extract(epoch FROM t::timestamptz) * 1000000)::bigint END FROM unnest(string_to_array(%s, '|')) t",
		isISO(database.Raw("t")), database.Value(strings.Join(texts, "|")))
	must(t, db.Read(t.Context(), func(tx *database.Tx) error {
		return tx.Each(query, []any{&text, &micros}, func() error {
			if at, family := database.ParseISO([]byte(text)); (family != database.Other) != (micros != nil) || micros != nil && *micros != at.Round(time.Microsecond).UnixMicro() {
				t.Errorf("%q is %v here, and PostgreSQL disagrees", text, at)
			}
			return nil
		})
	}))
}
