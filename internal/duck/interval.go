package duck

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// interval is a slot of an INTERVAL, which is how DuckDB holds durations too.
type interval struct {
	months, days int32
	micros       int64
}

func isInterval(t arrow.DataType) bool {
	return t.ID() == arrow.DURATION || t.ID() == arrow.INTERVAL_MONTH_DAY_NANO
}

func (w *writer) intervals(out []interval, a arrow.Array, from int) error {
	for i := range out {
		if out[i] = (interval{}); a.IsNull(from + i) {
			continue
		}
		var ticks int64
		unit := arrow.Nanosecond
		switch a := a.(type) {
		case *array.Duration:
			ticks, unit = int64(a.Value(from+i)), a.DataType().(*arrow.DurationType).Unit
		case *array.MonthDayNanoInterval:
			v := a.Value(from + i)
			ticks, out[i].months, out[i].days = v.Nanoseconds, v.Months, v.Days
		}
		var exact bool
		if out[i].micros, exact = rescale(ticks, unit, arrow.Microsecond); !exact && unit != arrow.Nanosecond {
			return fmt.Errorf("%s is longer than DuckDB's intervals can be; leave the column out", a.ValueStr(from+i))
		}
		w.cut = w.cut || !exact
	}
	return nil
}

// readIntervals gives back a column that came as a duration or an interval.
func readIntervals(r *vectorCopy, to arrow.DataType) error {
	if t, ok := to.(*arrow.DurationType); ok {
		return convert(r, changed, func(v *interval) (int64, bool) {
			days, fits := rescale(int64(v.days)*86_400, arrow.Second, arrow.Microsecond)
			sum := days + v.micros
			ticks, exact := rescale(sum, arrow.Microsecond, t.Unit)
			return ticks, fits && (sum > days) == (v.micros > 0) && exact && v.months == 0
		})
	}
	return convert(r, changed, func(v *interval) (arrow.MonthDayNanoInterval, bool) {
		nanos, exact := rescale(v.micros, arrow.Microsecond, arrow.Nanosecond)
		return arrow.MonthDayNanoInterval{Months: v.months, Days: v.days, Nanoseconds: nanos}, exact
	})
}
