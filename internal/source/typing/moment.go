package typing

import "time"

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond
)

// moment is a date, perhaps with a time of day and an offset from UTC.
type moment struct {
	days   int32 // since 1970
	micros int64 // since midnight
	offset int32 // seconds east of UTC
	timed  bool
	zoned  bool
	finer  bool // it has digits beyond microseconds, which micros lacks
}

// wall is the reading of the clock, as microseconds since 1970.
func (m moment) wall() int64 { return int64(m.days)*microsPerDay + m.micros }

// civilDays returns the days from 1970 to a date, if there is such a date.
func civilDays(year, month, day int) (int32, bool) {
	if year < 1 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	length := [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]
	if day > length && (month != 2 || day != 29 || year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// Years that begin in March have their leap day last.
	y, m := uint32(year), uint32(month)
	if m < 3 {
		y, m = y-1, m+12
	}
	const epoch = 719_469
	return int32(y*365+y/4-y/100+y/400+(153*(m-3)+2)/5) + int32(day) - epoch, true
}

func (m *moment) setTime(hour, minute, second int) bool {
	m.timed = true
	m.micros += int64(hour*3600+minute*60+second) * microsPerSecond
	return uint(hour) < 24 && uint(minute) < 60 && uint(second) < 60
}

// takeFraction adds the digits at the start of s as a fraction of a second, and returns the rest.
func (m *moment) takeFraction(s string) string {
	i, micros := 0, 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		if i < 6 {
			micros = micros*10 + int(s[i]-'0')
		} else if s[i] != '0' {
			m.finer = true
		}
	}
	m.micros += int64(micros * [...]int{0, 100_000, 10_000, 1000, 100, 10, 1}[min(i, 6)])
	return s[i:]
}

// pair reads two digits, or returns a number that stays negative in any year.
func pair(a, b byte) int {
	if !isDigit(a) || !isDigit(b) {
		return -1 << 20
	}
	return int(a-'0')*10 + int(b-'0')
}

// scanISO reads the spellings of ISO 8601 that programs write. It is the quick way to what spelt.scan finds.
func (m *moment) scanISO(s string) bool {
	if len(s) < 10 || s[4] != '-' || s[7] != '-' {
		return false
	}
	days, ok := civilDays(pair(s[0], s[1])*100+pair(s[2], s[3]), pair(s[5], s[6]), pair(s[8], s[9]))
	*m = moment{days: days}
	if !ok || len(s) == 10 {
		return ok
	}
	if len(s) < 19 || s[10] != 'T' && s[10] != ' ' || s[13] != ':' || s[16] != ':' ||
		!m.setTime(pair(s[11], s[12]), pair(s[14], s[15]), pair(s[17], s[18])) {
		return false
	}
	if s = s[19:]; len(s) > 1 && s[0] == '.' && isDigit(s[1]) {
		s = m.takeFraction(s[1:])
	}
	if s == "" {
		return true
	}
	c := cursor{s}
	return c.zone(m) && c.rest == ""
}

// zoneClock turns readings of a zone's clocks into instants. It remembers a
// span of readings that share an offset, so it belongs to one goroutine.
type zoneClock struct {
	zone             *time.Location
	from, to, offset int64 // seconds
}

// instant returns a moment as Unix microseconds. A reading that occurs twice is
// the earlier instant, and one that the clocks skip lies after the gap.
func (z *zoneClock) instant(m moment) int64 {
	if m.zoned {
		return m.wall() - int64(m.offset)*microsPerSecond
	}
	return z.fromWall(m.wall())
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

func (z *zoneClock) seek(wall int64) {
	const horizon = 400 * secondsPerDay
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
	_, next := end.Zone()
	if z.to = end.Unix() + int64(max(offset, next)); wall >= z.to {
		z.offset, z.from, z.to = int64(next), wall, wall+1
	}
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
