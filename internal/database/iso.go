package database

import (
	"time"

	"github.com/idemdata/idem/internal/iso8601"
)

// isoPattern matches just the texts that ParseISO reads, for PostgreSQL, where a
// cast of any other would fail the whole statement or guess at its meaning.
const (
	isoLeapYear = `(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)`
	isoDate     = `(?!0000)(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)|` + isoLeapYear + `-02-29)`
	isoClock    = `[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?`
	isoOffset   = `(?:Z|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9]){0,2})`
	isoPattern  = `^` + isoDate + `(?:` + isoClock + isoOffset + `?)?$`
)

// IsISO is the condition that PostgreSQL text is an ISO 8601 date or timestamp.
func IsISO(text SQL) SQL { return Build(`%s COLLATE "C" ~ '`+isoPattern+`'`, text) }

// ParseISO reads an ISO 8601 date or timestamp. The family says which it is, and
// is Other for anything else. A time without an offset comes back as UTC.
func ParseISO(text []byte) (time.Time, Family) {
	d, ok := iso8601.Parse(text)
	switch {
	case !ok:
		return time.Time{}, Other
	case d.HasZone:
		return d.UTC(), TimestampTZ
	case d.HasTime:
		return d.UTC(), Timestamp
	}
	return d.UTC(), Date
}
