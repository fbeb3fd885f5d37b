// Package alert gathers a pipeline's failed and late dates into incidents, and posts each incident
// to a webhook once when it begins and once when it ends. Its caller keeps the State.
package alert

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemdata/idem/internal/period"
)

// Event is what a message tells of.
type Event string

// The events.
const (
	Failed    Event = "failed"
	Late      Event = "late"
	Recovered Event = "recovered"
)

// Limits on a State, which travels in Temporal's history.
const (
	maxIncidents = 30
	maxDates     = 200
	maxOutbox    = 30
	// lateWindow is how many periods are looked at when nothing has been for a while.
	lateWindow = 100
)

const (
	// joinTime is how long an incident takes in failures of its cause, whatever their dates.
	joinTime = time.Hour
	// blindTime is how long the ledger may be unreadable before a date that is due counts as late.
	blindTime = 10 * time.Minute
)

// State is all that is remembered about one pipeline.
type State struct {
	Incidents []Incident `json:"incidents,omitempty"`
	// Outbox holds the messages that the webhook has yet to take, oldest first.
	Outbox []Message `json:"outbox,omitempty"`
	// Through is the last date that has been looked at after it was due.
	Through string `json:"through,omitempty"`
	// Since is when the pipeline was first watched.
	Since time.Time `json:"since,omitzero"`
	// Blind is since when the ledger has been unreadable.
	Blind time.Time `json:"blind,omitzero"`
}

// Incident is some dates that have failed for one cause, or are late together.
type Incident struct {
	Event  Event  `json:"event"`
	Reason string `json:"reason"`
	// Open holds the dates that are still wrong, and Mended those that no longer are.
	Open   []string `json:"open"`
	Mended []string `json:"mended,omitempty"`
	// Backfill and At are those of its latest failure.
	Backfill string    `json:"backfill,omitempty"`
	At       time.Time `json:"at"`

	posted bool
}

// Failure is a run that failed.
type Failure struct {
	Date string `json:"date"`
	// Reason comes from the function Reason.
	Reason   string `json:"reason"`
	Backfill string `json:"backfill,omitempty"`
	// NotArrived says that a firing gave up waiting for the input, which makes the date late rather than failed.
	NotArrived bool `json:"not_arrived,omitempty"`
}

// Message is one post. ID is the same in every try.
type Message struct {
	ID   string `json:"id"`
	Body Body   `json:"body"`
}

// Body is what the webhook gets.
type Body struct {
	Text     string   `json:"text"`
	Event    Event    `json:"event"`
	Pipeline string   `json:"pipeline"`
	Dates    []string `json:"dates"`
	Reason   string   `json:"reason"`
}

// Health is how a date stands.
type Health int

const (
	// Unpublished has no rows.
	Unpublished Health = iota
	// Wrong has rows that a run has failed to replace.
	Wrong
	// Right has the rows that it should.
	Right
	// Void will never be built: it has expired, say.
	Void
)

// Pipeline is what the incidents are about.
type Pipeline interface {
	Calendar() period.Calendar
	Health(ctx context.Context, date period.Period) (Health, error)
	// Presence is Health by the ledger alone, to which every published date is Right. It works while the source is away.
	Presence(ctx context.Context, date period.Period) (Health, error)
	// Due returns when a date has to be published, or the zero time if nothing says.
	Due(date period.Period) time.Time
	// FirstDue returns the first date that has to be published, or the zero Period if it has neither a start nor a run.
	FirstDue(ctx context.Context) (period.Period, error)
}

// check is one update of a State.
type check struct {
	*State
	Pipeline
	name string
	now  time.Time
	// firstDue asks FirstDue once.
	firstDue func() (period.Period, error)
}

// Update takes in some failures, looks for dates that have recovered, and with watch for those that have
// become late. What there is to tell goes to the outbox. It returns when the next date falls due, if one will.
func (s *State) Update(ctx context.Context, name string, p Pipeline, failures []Failure, watch bool, now time.Time) (nextDue time.Time) {
	c := check{s, p, name, now, sync.OnceValues(func() (period.Period, error) { return p.FirstDue(ctx) })}
	for i := range s.Incidents {
		s.Incidents[i].posted = true
	}
	for _, f := range failures {
		date, err := p.Calendar().Parse(f.Date, now)
		if err == nil && f.NotArrived {
			c.add(Late, date, f)
		} else if err == nil {
			c.add(Failed, date, f)
		}
	}
	if watch {
		s.Since = cmp.Or(s.Since, now)
		nextDue = c.findLate(ctx)
	}
	c.findMended(ctx, Late, c.presence)
	c.findMended(ctx, Failed, p.Health)

	for _, in := range s.Incidents {
		if !in.posted && len(in.Open) > 0 {
			c.tell(in.Event, in.Open, in.Reason)
		} else if in.posted && len(in.Open) == 0 && len(in.Mended) > 0 {
			c.tell(Recovered, in.Mended, map[Event]string{Failed: "it had failed: ", Late: "it was late: "}[in.Event]+in.Reason)
		}
	}
	s.Incidents = latest(slices.DeleteFunc(s.Incidents, func(in Incident) bool { return len(in.Open) == 0 }), maxIncidents)
	return nextDue
}

// add puts a date into the incident that it belongs to, or into a new one.
func (c check) add(event Event, date period.Period, f Failure) {
	name := date.String()
	for i := range c.Incidents {
		in := &c.Incidents[i]
		if at := slices.Index(in.Open, name); at >= 0 {
			if in.Event == Failed || event == Late {
				return
			}
			in.Open = slices.Delete(in.Open, at, at+1) // its input has come, and is bad
		}
	}
	i := slices.IndexFunc(c.Incidents, func(in Incident) bool {
		beside := slices.Contains(in.Open, date.Prev().String()) || slices.Contains(in.Open, date.Next().String())
		switch {
		case in.Event != event:
			return false
		case event == Late:
			return beside || !in.posted
		}
		return f.Backfill != "" && f.Backfill == in.Backfill || f.Reason == in.Reason && (beside || c.now.Sub(in.At) < joinTime)
	})
	if i < 0 {
		i, c.Incidents = len(c.Incidents), append(c.Incidents, Incident{Event: event, Reason: f.Reason})
	}
	in := &c.Incidents[i]
	in.Open, in.Backfill, in.At = withDate(in.Open, name), f.Backfill, c.now
	in.Mended = slices.DeleteFunc(in.Mended, func(mended string) bool { return mended == name })
}

// findLate looks at the dates that have fallen due since the last time.
func (c check) findLate(ctx context.Context) (nextDue time.Time) {
	last := c.Calendar().At(c.now)
	if c.Due(last).IsZero() {
		return nextDue
	}
	for ; c.Due(last).After(c.now); last = last.Prev() {
		nextDue = c.Due(last)
	}
	dates := period.Span{First: last.Add(1 - lateWindow), Last: last}
	if through, err := c.Calendar().Parse(c.Through, c.now); err == nil {
		dates = dates.From(through.Next())
	}
	if dates.Empty() {
		return nextDue
	}
	if err := c.addLate(ctx, dates); err == nil {
		c.Through, c.Blind = last.String(), time.Time{}
	} else if c.Blind.IsZero() {
		c.Blind = c.now
	} else if c.now.Sub(c.Blind) >= blindTime {
		c.add(Late, last, Failure{Reason: "it is due, and its ledger cannot be read" + causeIn(err.Error())})
	}
	return nextDue
}

func (c check) addLate(ctx context.Context, dates period.Span) error {
	first, err := c.firstDue()
	if err != nil {
		return err
	} else if first.Unit == "" { // no firing was meant to cover the dates that had ended before
		first = c.Calendar().At(c.Since)
	}
	for date := range dates.From(first).All() {
		if health, err := c.Presence(ctx, date); err != nil {
			return err
		} else if health == Unpublished {
			c.add(Late, date, Failure{Reason: "it was not published by " + c.Due(date).Format("2006-01-02 15:04 MST")})
		}
	}
	return nil
}

// presence is Presence, but for the dates that have turned out to precede the pipeline's first. Those are Void.
func (c check) presence(ctx context.Context, date period.Period) (Health, error) {
	health, err := c.Presence(ctx, date)
	if err != nil || health != Unpublished {
		return health, err
	}
	if first, err := c.firstDue(); err == nil && first.Unit != "" && period.Compare(date, first) < 0 {
		return Void, nil
	}
	return health, nil
}

// findMended leaves an incident at the first date that cannot be looked at. The next update goes on.
func (c check) findMended(ctx context.Context, event Event, look func(context.Context, period.Period) (Health, error)) {
	for i := range c.Incidents {
		in := &c.Incidents[i]
		if in.Event != event {
			continue
		}
		var err error
		in.Open = slices.DeleteFunc(in.Open, func(name string) bool {
			date, otherPeriod := c.Calendar().Parse(name, c.now)
			if otherPeriod != nil || err != nil {
				return otherPeriod != nil
			}
			var health Health
			if health, err = look(ctx, date); err != nil {
				return false
			}
			if health == Right {
				in.Mended = withDate(in.Mended, name)
				return true
			}
			return health == Void
		})
	}
}

func (c check) tell(event Event, dates []string, reason string) {
	which, verb := strings.Join(dates, ", "), map[Event]string{Failed: "failed", Late: "is late", Recovered: "has recovered"}[event]
	if len(dates) == maxDates {
		which = fmt.Sprintf("%d or more dates from %s to %s", len(dates), dates[0], dates[len(dates)-1])
	} else if len(dates) > 3 {
		which = fmt.Sprintf("%d dates from %s to %s", len(dates), dates[0], dates[len(dates)-1])
	}
	text := fmt.Sprintf("idem: %s %s for %s", c.name, verb, which)
	if event != Recovered {
		text += ": " + reason + ". See idem status."
	}
	body := Body{Text: text, Event: event, Pipeline: c.name, Dates: dates, Reason: reason}
	c.Outbox = latest(append(c.Outbox, Message{ID: rand.Text(), Body: body}), maxOutbox)
}

// withDate adds a date to a sorted list. A full list loses one from its middle, and so still has both ends of its range.
func withDate(dates []string, date string) []string {
	at, _ := slices.BinarySearch(dates, date)
	if dates = slices.Insert(dates, at, date); len(dates) > maxDates {
		return slices.Delete(dates, maxDates/2, maxDates/2+1)
	}
	return dates
}

func latest[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }
