// Package upstream is the source that reads the published rows of another
// pipeline, or of the reader's own earlier dates, from any kind of sink.
package upstream

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/project"
	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/drift"
	"github.com/idemdata/idem/pipeline"
)

// Pipeline is what a reader needs of the pipeline that it reads.
type Pipeline struct {
	*pipeline.Pipeline
	Sink sink.Viewer
	// Expired reports whether it is too late for a date that is not published: it is older than the pipeline retains, or a past snapshot.
	Expired func(period.Period) bool
}

// Finder returns the present definition of a pipeline.
type Finder func(name string) (Pipeline, error)

// Source reads the dates that a window needs.
type Source struct {
	key      string
	reader   *project.Node
	settings pipeline.Source
	find     Finder
	// input is the edge to the definition that was found last.
	input atomic.Pointer[project.Input]
}

var _ source.Source = (*Source)(nil)

// New returns the source under a key of the reader.
func New(reader *pipeline.Pipeline, key string, settings pipeline.Source, find Finder) *Source {
	return &Source{key: key, reader: project.NewNode(reader), settings: settings, find: find}
}

// Close implements source.Source. The upstream's sink belongs to its own job.
func (*Source) Close() error { return nil }

// listing is the versions that one date of the reader needs.
type listing struct {
	Pipeline
	window   period.Span
	versions []version
	// stamp covers the content of all of them, also of those that have expired.
	stamp string
}

type version struct {
	date period.Period
	*ledger.Version
}

// list fails with source.ErrWaiting, or with source.ErrExpired and a stamp, unless all the dates can be read.
func (s *Source) list(ctx context.Context, date period.Period) (listing, error) {
	up, err := s.find(s.settings.Pipeline)
	if err != nil {
		return listing{}, err
	}
	in := s.input.Load()
	if in == nil || in.Upstream.Pipeline != up.Pipeline {
		in = project.NewInput(s.key, s.settings, s.reader, project.NewNode(up.Pipeline))
		s.input.Store(in)
	}
	if outside, ok := in.Straddles(date); ok {
		return listing{}, fault.Errorf(fault.Settings, "%s", in.Straddling(date, outside))
	}
	own := period.Span{First: date, Last: date}
	l, stamp := listing{Pipeline: up, window: in.Window.Around(own)}, digest.New()
	if err := checkStart(ctx, in, up, l.window); err != nil {
		return listing{}, err
	}
	var waiting, expired []string
	for needed := range in.Needs(own).All() {
		entry, err := Entry(ctx, up.Sink, needed)
		switch {
		case err != nil:
			return listing{}, err
		case entry.Live() != nil:
			l.versions = append(l.versions, version{needed, entry.Current})
		case up.Expired(needed):
			expired = append(expired, needed.String())
		default:
			waiting = append(waiting, needed.String())
		}
		if entry.Current != nil {
			stamp.Add(needed.String(), entry.Current.Content())
		}
	}
	l.stamp = drift.Stamp(stamp.String()[:16], s.settings)
	switch {
	case len(expired) > 0:
		return l, fault.Errorf(fault.NotArrived, "it needs %s, which %w", nameDates(up.Name, expired), source.ErrExpired)
	case len(waiting) > 0:
		return l, fault.Errorf(fault.NotArrived, "%w for %s to be published", source.ErrWaiting, nameDates(up.Name, waiting))
	}
	return l, nil
}

// checkStart refuses a window that lies wholly before the upstream's start, although that pipeline has published there.
// Leaving those dates out would give the reader no rows, which nobody can have meant.
func checkStart(ctx context.Context, in *project.Input, up Pipeline, window period.Span) error {
	overlapping := in.Upstream.Calendar.Overlapping(window)
	if in.IsSelf() || !overlapping.From(in.Upstream.First).Empty() {
		return nil
	}
	entry, err := Entry(ctx, up.Sink, overlapping.Last)
	if err != nil || entry.Live() == nil {
		return err
	}
	return fault.Errorf(fault.Settings, "%s: %s %s is published, but lies before that pipeline's start, %s, and so is not read: make that start earlier",
		in.Key, up.Name, overlapping.Last, up.Start)
}

func nameDates(pipeline string, dates []string) string {
	const shown = 8
	text := pipeline + " " + strings.Join(dates[:min(len(dates), shown)], ", ")
	if more := len(dates) - shown; more > 0 {
		text += fmt.Sprintf(" and %d more up to %s", more, dates[len(dates)-1])
	}
	return text
}

// Stamp implements source.Source.
func (s *Source) Stamp(ctx context.Context, date period.Period) (string, error) {
	l, err := s.list(ctx, date)
	return l.stamp, err
}

// Pin implements source.Source. It reads rows only of the dates that the window
// cuts, so that a change outside the window is none.
func (s *Source) Pin(ctx context.Context, date period.Period, _ schema.Schema) (source.Pin, error) {
	l, err := s.list(ctx, date)
	if err != nil {
		return source.Pin{}, err
	}
	pin := source.Pin{Token: l.stamp, Whole: true, Input: ledger.Input{Stamp: l.stamp, Files: len(l.versions)}}
	all := digest.New()
	for _, v := range l.versions {
		content, rows := v.Content(), v.Output.Rows
		if s.settings.DateColumn != "" && (v.date.Start.Before(l.window.First.Start) || v.date.End.After(l.window.Last.End)) {
			if content, rows, err = s.digestInside(ctx, l, v); err != nil {
				return source.Pin{}, err
			}
		}
		if definition.Drift(s.settings) != "" {
			needs, err := s.needsOf(ctx, l, v)
			if err != nil {
				return source.Pin{}, err
			}
			content = drift.Digest(content, needs)
		}
		all.Add(v.date.String(), content)
		if pin.Rows += rows; rows < 0 || pin.Rows < rows {
			pin.Rows = -1
		}
		if len(pin.Parts) < ledger.MaxParts {
			pin.Parts = append(pin.Parts, ledger.Part{Name: l.Name + " " + v.date.String(), Digest: digest.Of(content)[:16]})
		}
	}
	pin.Digest = all.String()
	return pin, nil
}

type cacheKey struct{}

type entryKey struct {
	sink  sink.Viewer
	start int64
}

// WithCache makes Entry read each date once. It is for looking at many dates, whose windows overlap, and never for a run.
func WithCache(ctx context.Context) context.Context {
	if ctx.Value(cacheKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, cacheKey{}, new(sync.Map))
}

// Entry returns a date's entry, which the caller must not change.
func Entry(ctx context.Context, from sink.Viewer, date period.Period) (ledger.Entry, error) {
	read := func() (ledger.Entry, error) { return from.Entry(ctx, date) }
	cache, ok := ctx.Value(cacheKey{}).(*sync.Map)
	if !ok {
		return read()
	}
	once, _ := cache.LoadOrStore(entryKey{from, date.Start.Unix()}, sync.OnceValues(read))
	return once.(func() (ledger.Entry, error))()
}
