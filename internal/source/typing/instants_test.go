package typing

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/source/raw"
	"github.com/idemdata/idem/pipeline"
)

func TestInstants(t *testing.T) {
	const march1, march4 = "2024-03-01T05:00:00Z", "2024-03-04T05:00:00Z"
	for _, c := range []struct {
		values  raw.Column
		formats []string
		source  pipeline.Source
		want    string
	}{
		{values: untyped("d", "2024-03-01", "2024-03-01", "", "soon", "soon", "20240301"), want: march1 + "|" + march1 + "|∅|∅|∅|" + march1},
		{values: untyped("d", "2024-03-01T23:59:59.9999999Z", "2024-07-01 00:00:00"), want: "2024-03-01T23:59:59.999999Z|2024-07-01T04:00:00Z"},
		{values: untyped("d", "04/03/2024", "03/25/2024"), formats: []string{"%d/%m/%Y"}, want: march4 + "|∅"},
		{values: untyped("d", "03.04.2024", "03.25.2024"), formats: []string{"%d/%m/%Y"}, want: march4 + "|2024-03-25T04:00:00Z"},
		{values: untyped("d", "2024|04|03", "2024-03-01"), source: declaring("D", "date", "%Y|%d|%m"), want: march4 + "|∅"},
		{values: typed("d", int32s, `[20240301, 7, null]`), want: march1 + "|∅|∅"},
		{values: typed("d", int64s, `[1709269200]`), source: declaring("d", "timestamptz", "%s"), want: march1},
		{values: typed("d", dates, `["2024-03-01", null]`), want: march1 + "|∅"},
		{values: typed("d", nanos, `[-1]`), want: "1970-01-01T04:59:59.999999Z"},
		{values: typed("d", arrow.FixedWidthTypes.Timestamp_s, `[1709269200, 9000000000000000000]`), want: march1 + "|∅"},
	} {
		micros, ok, err := Instants(c.values, schema.Column{Name: "d", Formats: c.formats}, Options{Source: c.source, Zone: zoneNamed(t, "America/New_York")})
		got := make([]string, len(micros))
		for i := range got {
			got[i] = pick(ok[i], time.UnixMicro(micros[i]).UTC().Format(time.RFC3339Nano), null)
		}
		if err != nil || strings.Join(got, "|") != c.want {
			t.Errorf("%s: got %q, %v; want %s", c.values.Values, got, err, c.want)
		}
	}
	_, _, err := Instants(untyped("d", "04/03/2024"), schema.Column{Type: "date"}, Options{})
	outcome{err: err}.fails(t, fault.Data, "ambiguous", `d: {type: date, formats: ["%d/%m/%Y"]}`)
	_, _, err = Instants(typed("d", arrow.FixedWidthTypes.Boolean, `[true]`), schema.Column{}, Options{})
	outcome{err: err}.fails(t, fault.Settings, "date_column", "bool")
}

// Sao Paulo's clocks skipped midnight, Havana's repeat it, and Lord Howe's move by half an hour.
func TestAClockReadingStaysInItsDay(t *testing.T) {
	for _, name := range []string{"America/New_York", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Europe/Berlin", "Asia/Kolkata"} {
		zone := zoneNamed(t, name)
		forward, backward := zoneClock{zone: zone}, zoneClock{zone: zone}
		for _, year := range []int{2017, 2040} {
			start := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
			const steps = 367 * 48
			for step := range steps {
				for clock, wall := range map[*zoneClock]time.Time{&forward: start.Add(time.Duration(step) * 30 * time.Minute), &backward: start.Add(time.Duration(steps-step) * 30 * time.Minute)} {
					got := time.UnixMicro(clock.fromWall(wall.UnixMicro())).In(zone)
					reads := func(at time.Time) bool { return at.Format(time.DateTime) == wall.Format(time.DateTime) }
					exists := reads(time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), 0, 0, zone))
					if got.Day() != wall.Day() || reads(got) != exists || reads(got.Add(-time.Hour)) || reads(got.Add(-30*time.Minute)) {
						t.Fatalf("%s in %s became %s", wall.Format(time.DateTime), name, got)
					}
				}
			}
		}
	}
}
