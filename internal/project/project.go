// Package project knows which pipeline reads which, and which dates need which. It does no I/O.
package project

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/pipeline"
)

// Node is a pipeline in a Graph.
type Node struct {
	*pipeline.Pipeline
	Calendar period.Calendar
	// First is the date of the key start. It is zero without one.
	First period.Period
	// Inputs are the pipelines that this one reads, and Readers those that read it. Both include itself, if it does.
	Inputs, Readers []*Input
}

// NewNode returns a valid pipeline as a node without edges.
func NewNode(p *pipeline.Pipeline) *Node {
	n := &Node{Pipeline: p}
	n.Calendar, _ = period.NewCalendar(p.Period, p.Timezone)
	if p.Start != "" {
		n.First, _, _ = n.Calendar.ParseRange(p.Start, p.Start, time.Time{})
	}
	return n
}

// ReadsItself reports whether the pipeline's dates need its earlier ones.
func (n *Node) ReadsItself() bool { return slices.ContainsFunc(n.Inputs, (*Input).IsSelf) }

// Follows reports whether the pipeline runs when a schedule has changed what it reads.
func (n *Node) Follows() bool { return n.Schedule != nil && n.Schedule.Follow }

// Input is a source or lookup that names a pipeline.
type Input struct {
	// Key is "source" or "lookups.NAME".
	Key              string
	Reader, Upstream *Node
	Window           period.Window
	DateColumn       string
}

// NewInput returns the edge for a reader's valid settings.
func NewInput(key string, settings pipeline.Source, reader, upstream *Node) *Input {
	window, _ := period.ParseWindow(settings.Window)
	return &Input{Key: key, Reader: reader, Upstream: upstream, Window: window, DateColumn: settings.DateColumn}
}

// IsSelf reports whether the reader reads its own dates.
func (in *Input) IsSelf() bool { return in.Reader.Name == in.Upstream.Name }

// Needs returns the upstream dates that some dates of the reader need.
func (in *Input) Needs(dates period.Span) period.Span {
	return in.Upstream.Calendar.Overlapping(in.Window.Around(dates)).From(in.Upstream.First)
}

// Affects returns the dates of the reader that need some upstream dates.
func (in *Input) Affects(dates period.Span) period.Span {
	reverse := period.Window{First: -in.Window.Last, Last: -in.Window.First}
	return reverse.Around(in.Reader.Calendar.Overlapping(dates.From(in.Upstream.First))).From(in.Reader.First)
}

// Straddles returns an upstream date that lies partly outside a date's window, if that is
// an error: no date column cuts its rows, and it does not hold the whole window.
func (in *Input) Straddles(date period.Period) (period.Period, bool) {
	window := in.Window.Around(period.Span{First: date, Last: date})
	needed := in.Upstream.Calendar.Overlapping(window)
	switch {
	case in.DateColumn != "" || needed.First.Start.Equal(needed.Last.Start):
		return period.Period{}, false
	case !needed.First.Start.Equal(window.First.Start):
		return needed.First, true
	}
	return needed.Last, !needed.Last.End.Equal(window.Last.End)
}

// Sources returns a pipeline's source and lookups by their keys.
func Sources(p *pipeline.Pipeline) map[string]pipeline.Source {
	all := map[string]pipeline.Source{"source": p.Source}
	for name, lookup := range p.Lookups {
		all["lookups."+name] = lookup
	}
	return all
}

// Graph is a project.
type Graph struct {
	// Nodes are upstream first, and otherwise by name.
	Nodes  []*Node
	byName map[string]*Node
}

// New joins valid pipelines with distinct names. An input that names none of them gets no edge: Check reports it.
func New(pipelines []*pipeline.Pipeline) *Graph {
	g := &Graph{byName: map[string]*Node{}}
	for _, p := range pipelines {
		g.byName[p.Name] = NewNode(p)
	}
	visited := map[*Node]bool{}
	var visit func(*Node)
	visit = func(n *Node) {
		if visited[n] {
			return
		}
		visited[n] = true
		sources := Sources(n.Pipeline)
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(sources))) { // the source, then its lookups
			if upstream := g.byName[sources[key].Pipeline]; upstream != nil {
				in := NewInput(key, sources[key], n, upstream)
				n.Inputs, upstream.Readers = append(n.Inputs, in), append(upstream.Readers, in)
				visit(upstream)
			}
		}
		g.Nodes = append(g.Nodes, n)
	}
	for _, name := range slices.Sorted(maps.Keys(g.byName)) {
		visit(g.byName[name])
	}
	return g
}

// Node returns the pipeline with a name, or nil.
func (g *Graph) Node(name string) *Node { return g.byName[name] }

// Reach returns some pipelines in the graph's order, with all that are upstream or downstream of them if asked.
func (g *Graph) Reach(names []string, upstream, downstream bool) []*Node {
	reached := map[string]bool{}
	var visit func(string)
	visit = func(name string) {
		if reached[name] || g.byName[name] == nil {
			return
		}
		reached[name] = true
		for _, in := range slices.Concat(g.byName[name].Inputs, g.byName[name].Readers) {
			if upstream {
				visit(in.Upstream.Name)
			}
			if downstream {
				visit(in.Reader.Name)
			}
		}
	}
	for _, name := range names {
		visit(name)
	}
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !reached[n.Name] })
}

// Names returns the names of some nodes.
func Names(nodes []*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// Text draws the graph as a list of what each pipeline reads.
func Text(nodes []*Node) string {
	var out strings.Builder
	for _, n := range nodes {
		out.WriteString(n.Name + " (" + n.describe() + ")\n")
		for _, in := range n.Inputs {
			out.WriteString("  <- " + in.Upstream.Name + " (" + in.describe() + ")\n")
		}
	}
	return out.String()
}

// Mermaid draws the graph as a flowchart. Names are labels, since some are words of that language.
func Mermaid(nodes []*Node) string {
	id := func(n *Node) string {
		return "p_" + strings.NewReplacer("_", "__", "-", "_h", ".", "_d").Replace(n.Name)
	}
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for _, n := range nodes {
		out.WriteString("  " + id(n) + `["` + n.Name + "<br>" + n.describe() + `"]` + "\n")
	}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			out.WriteString("  " + id(in.Upstream) + ` -->|"` + in.describe() + `"| ` + id(n) + "\n")
		}
	}
	return out.String()
}

func (n *Node) describe() string { return string(n.Calendar.Unit) + ", " + cmp.Or(n.Timezone, "UTC") }

func (in *Input) describe() string {
	if in.Window == (period.Window{}) {
		return in.Key
	}
	return in.Key + ", window " + in.Window.String()
}
