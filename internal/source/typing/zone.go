package typing

import (
	"time"

	"github.com/idemdata/idem/internal/iso8601"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond
)

// zoneClock turns readings of a zone's clocks into instants. It remembers a
// span of readings that share an offset, so it belongs to one goroutine.
type zoneClock struct {
	zone             *time.Location
	from, to, offset int64 // seconds
}

// instant returns a date or timestamp as Unix microseconds. A reading that occurs twice is
// the earlier instant, and one that the clocks skip lies after the gap.
func (z *zoneClock) instant(m iso8601.DateTime) int64 {
	if m.HasZone {
		return m.WallMicros() - int64(m.Offset)*microsPerSecond
	}
	return z.fromWall(m.WallMicros())
}

func (z *zoneClock) fromWall(micros int64) int64 {
	if z.zone == nil || z.zone == time.UTC {
		return micros
	}
	if wall := floorDiv(micros, microsPerSecond); wall < z.from || wall >= z.to {
		z.seek(wall)
	}
	return micros - z.offset*microsPerSecond
}

// seek finds the offset for a reading of the clock, in seconds, and the span of readings that share it.
func (z *zoneClock) seek(wall int64) {
	const horizon = 400 * secondsPerDay
	// No offset reaches a day, so the instant a day earlier lies before any change of offset that could affect the reading.
	before := time.Unix(wall-secondsPerDay, 0).In(z.zone)
	_, offset := before.Zone()
	start, end := before.ZoneBounds()
	z.offset, z.from, z.to = int64(offset), wall-horizon, wall+horizon
	if !start.IsZero() {
		z.from = min(start.Unix()+secondsPerDay, wall)
	}
	if end.IsZero() {
		return
	}
	// The old offset holds through the readings that the next change repeats or skips.
	_, next := end.Zone()
	z.to = end.Unix() + int64(max(offset, next))
	if wall >= z.to {
		z.offset, z.from, z.to = int64(next), wall, wall+1
	}
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
