package iso8601

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"0001-01-01":                      "0001-01-01T00:00:00Z",
		"2000-02-29 23:59":                "2000-02-29T23:59:00Z",
		"2024-03-01T10:00-03":             "2024-03-01T13:00:00Z",
		"2024-03-01T10:00:01.5+0530":      "2024-03-01T04:30:01.5Z",
		"2024-03-01T10:00:00+15:00:01":    "2024-02-29T18:59:59Z",
		"1969-12-31T23:59:59.123456789Z":  "1969-12-31T23:59:59.123456789Z",
		"2024-03-01T10:00:00.00000000004": "2024-03-01T10:00:00.000000001Z",
	} {
		if d, ok := Parse([]byte(text)); !ok || d.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%s is %v, %v", text, d.UTC(), ok)
		}
	}
	for _, text := range []string{
		"", "0000-01-01", "1900-02-29", "2024-3-1", "20x4-03-01", "2024-03-01Z", "2024-03-01T10", "2024-03-01T24:00",
		"2024-03-01T10:00:", "2024-03-01T10:00.5", "2024-03-01T10:00:60", "2024-03-01T10:00:00.", "2024-03-01T10:00z",
		"2024-03-01T10:00+16", "2024-03-01T10:00+05:", "2024-03-01T10:00+05:60", "2024-03-01T10:00+05:00:00:00",
	} {
		if d, ok := Parse([]byte(text)); ok {
			t.Errorf("%q is taken as %v", text, d.UTC())
		}
	}
}

func TestParseAllocatesNothing(t *testing.T) {
	text := []byte("2024-03-01T10:00:00.123456789+05:30")
	if n := testing.AllocsPerRun(10, func() { Parse(text) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestDays(t *testing.T) {
	for year := 1; year <= 9999; year += 3 {
		for month := 1; month <= 12; month++ {
			for _, day := range []int{1, 28, 29, 30, 31} {
				want := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
				if got, ok := Days(year, month, day); ok != (want.Day() == day) || ok && int64(got)*secondsPerDay != want.Unix() {
					t.Fatalf("%d-%d-%d is day %d, %v", year, month, day, got, ok)
				}
			}
		}
	}
}
