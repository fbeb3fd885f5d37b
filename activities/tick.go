package activities

import (
	"cmp"
	"slices"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

func (s *Set) planTick(a *attempt, in wire.TickRequest) (wire.Tick, error) {
	job, err := s.fresh(a, wire.Named{Pipeline: in.Pipeline})
	if err != nil {
		return wire.Tick{}, err
	}
	tick, err := tickOf(job.Pipeline(), job.Calendar(), in)
	if err != nil {
		return tick, fault.Errorf(fault.Settings, "%w", err)
	}
	tick.Late = !job.Calendar().At(tick.Nominal).End.After(time.Now())
	tick.Indexed = s.index.present(a.ctx)
	// If the sink cannot tell now, the runs will report why. Running in order is never wrong.
	feeds, err := job.FeedsItself(a.ctx, job.Calendar().At(tick.Nominal).Prev())
	tick.InOrder = feeds || err != nil
	if n := s.project(a).Node(in.Pipeline); n != nil {
		tick.Followed = slices.ContainsFunc(n.Readers, func(in *project.Input) bool { return in.Reader.Follows() && !in.IsSelf() })
		if before := n.Calendar.At(tick.Nominal).Add(-2); n.ReadsItself() && !before.Start.Before(n.First.Start) {
			tick.Earlier = wire.Span{First: n.First.String(), Last: before.String(), Count: period.Between(n.First, before) + 1}
			tick.CatchUp, tick.Lookback = wire.Span{}, wire.Span{}
		}
	}
	tick.Expires = job.Pipeline().Sink.Retain != nil
	return tick, nil
}

// expireDates removes the dates that are older than the pipeline retains.
func (s *Set) expireDates(a *attempt, in wire.Named) (wire.Expiry, error) {
	job, err := s.fresh(a, in)
	if err != nil {
		return wire.Expiry{}, err
	}
	a.report(wire.Progress{Stage: "removing expired dates"})
	return job.Expire(a.ctx)
}

// tickOf gives a firing every period that has ended since the firing before
// it. So none is lost where cron fires less often than the period, or daylight
// saving skips its time.
func tickOf(p *pipeline.Pipeline, calendar period.Calendar, in wire.TickRequest) (wire.Tick, error) {
	nominal, previous, err := firings(p, calendar.Zone, in)
	if err != nil {
		return wire.Tick{}, err
	}
	date := calendar.At(nominal).Prev()
	tick := wire.Tick{Nominal: nominal.UTC(), Date: date.String(), Wait: p.Source.Wait}

	var start time.Time
	if p.Start != "" {
		first, _, err := calendar.ParseRange(p.Start, p.Start, nominal)
		if err != nil {
			return tick, err
		}
		start = first.Start
	}
	// back moves date back by up to limit periods, not past floor, and returns the periods that it passed.
	back := func(limit int, floor time.Time) (span wire.Span) {
		for ; span.Count < limit && !date.Prev().Start.Before(floor); span.Count++ {
			date = date.Prev()
			span.First = date.String()
			span.Last = cmp.Or(span.Last, span.First)
		}
		return span
	}
	if owed := calendar.At(previous).Start; owed.After(start) {
		tick.CatchUp = back(period.MaxRange, owed)
	} else {
		tick.CatchUp = back(period.MaxRange, start)
	}
	switch {
	case p.Schedule == nil:
	case p.Schedule.Lookback != pipeline.LookbackStale:
		tick.Lookback = back(min(int(p.Schedule.Lookback), period.MaxRange), start)
	case p.Start != "":
		tick.Lookback = back(period.MaxRange, start)
		tick.Lookback.OnlyStale = true
	}
	return tick, nil
}

// firings returns the nominal time of this firing and of the one before it.
func firings(p *pipeline.Pipeline, zone *time.Location, in wire.TickRequest) (nominal, previous time.Time, err error) {
	if in.Cron != "" {
		schedule, err := cron.ParseStandard(in.Cron)
		if err != nil {
			return nominal, previous, err
		}
		// The run may be late, and then stands for all the ticks that it has missed.
		return lastFiring(schedule, time.UTC, in.At), lastFiring(schedule, time.UTC, cmp.Or(in.Covered, in.Created)), nil
	}
	if p.Schedule == nil || p.Schedule.Cron == "" {
		return in.At, in.At, nil
	}
	schedule, err := cron.ParseStandard(p.Schedule.Cron)
	if err != nil {
		return nominal, previous, err
	}
	return in.At, lastFiring(schedule, zone, in.At.Add(-time.Nanosecond)), nil
}

// lastFiring returns the last minute up to t at which the clocks matched the
// schedule. An interval such as "@every 1h" has no fixed times, and gives t.
func lastFiring(schedule cron.Schedule, zone *time.Location, t time.Time) time.Time {
	spec, ok := schedule.(*cron.SpecSchedule)
	if !ok {
		return t
	}
	if spec.Location != time.Local { // the expression names its own zone
		zone = spec.Location
	}
	const star = 1 << 63
	has := func(bits uint64, n int) bool { return bits&(1<<n) != 0 }
	// A 29 February can be eight years back.
	for at, limit := t.Truncate(time.Minute).In(zone), t.AddDate(-9, 0, 0); at.After(limit); at = at.Add(-time.Minute) {
		day, weekday := has(spec.Dom, at.Day()), has(spec.Dow, int(at.Weekday()))
		today := day && weekday || (day || weekday) && (spec.Dom|spec.Dow)&star == 0
		if !today || !has(spec.Month, int(at.Month())) || !has(spec.Hour, at.Hour()) {
			at = at.Add(-time.Duration(at.Minute()%15) * time.Minute) // offsets are whole quarters of an hour
		} else if has(spec.Minute, at.Minute()) {
			return at
		}
	}
	return t
}
