package period

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"
)

// Add returns the period that is n later, or earlier for a negative n.
func (p Period) Add(n int) Period {
	// Aiming at the middle of the period makes up for changes of the clock.
	switch p.Unit {
	case Month:
		return p.Calendar().At(p.Start.AddDate(0, n, 14))
	case Day:
		return p.Calendar().At(p.Start.Add(12*time.Hour).AddDate(0, 0, n))
	case Hour:
	}
	return p.Calendar().At(p.Start.Add(time.Duration(n) * time.Hour))
}

// Span is the periods from First to Last, both included. The zero Span has none.
type Span struct{ First, Last Period }

// Empty reports whether the span has no period.
func (s Span) Empty() bool { return s.First.Unit == "" || s.First.Start.After(s.Last.Start) }

// Has reports whether p is one of the span's periods.
func (s Span) Has(p Period) bool {
	return !s.Empty() && !p.Start.Before(s.First.Start) && !p.Start.After(s.Last.Start)
}

// All yields the periods in order.
func (s Span) All() iter.Seq[Period] {
	if s.Empty() {
		return func(func(Period) bool) {}
	}
	return Range(s.First, s.Last)
}

// Join returns the shortest span that has the periods of both.
func (s Span) Join(other Span) Span {
	if s.Empty() {
		return other
	}
	if !other.Empty() && other.First.Start.Before(s.First.Start) {
		s.First = other.First
	}
	if !other.Empty() && other.Last.Start.After(s.Last.Start) {
		s.Last = other.Last
	}
	return s
}

// From leaves out the periods before first, which may be zero.
func (s Span) From(first Period) Span {
	if !s.Empty() && first.Unit != "" && s.First.Start.Before(first.Start) {
		s.First = first
	}
	return s
}

// Until leaves out the periods after last.
func (s Span) Until(last Period) Span {
	if !s.Empty() && s.Last.Start.After(last.Start) {
		s.Last = last
	}
	return s
}

// Overlapping returns the calendar's periods that share an instant with the span.
func (c Calendar) Overlapping(s Span) Span {
	if s.Empty() {
		return Span{}
	}
	return Span{c.At(s.First.Start), c.At(s.Last.End.Add(-time.Nanosecond))}
}

// Window counts periods from a date, both ends included. The zero Window is the date itself.
type Window struct{ First, Last int }

// maxWindow limits how far from its date a window reaches.
const maxWindow = 10_000

// ParseWindow reads a window such as "-6..0". One number is both ends, and "" is the zero Window.
func ParseWindow(text string) (Window, error) {
	if text == "" {
		return Window{}, nil
	}
	from, to, both := strings.Cut(text, "..")
	if !both {
		to = from
	}
	first, firstErr := strconv.Atoi(strings.TrimSpace(from))
	last, lastErr := strconv.Atoi(strings.TrimSpace(to))
	switch {
	case firstErr != nil || lastErr != nil:
		return Window{}, fmt.Errorf("%q is not a window: write two numbers of periods, such as -6..0 for a date and the six before it", text)
	case first > last:
		return Window{}, fmt.Errorf("%q ends before it begins: write %d..%d", text, last, first)
	case first < -maxWindow || last > maxWindow:
		return Window{}, fmt.Errorf("%q reaches further than %d periods: narrow it", text, maxWindow)
	}
	return Window{first, last}, nil
}

// Around returns the periods in the windows of a span's dates.
func (w Window) Around(s Span) Span {
	if s.Empty() {
		return Span{}
	}
	return Span{s.First.Add(w.First), s.Last.Add(w.Last)}
}

func (w Window) String() string { return fmt.Sprintf("%d..%d", w.First, w.Last) }
