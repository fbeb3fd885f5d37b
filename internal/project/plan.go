package project

import (
	"maps"
	"time"

	"github.com/idemdata/idem/internal/period"
)

// Request says which dates a command is about.
type Request struct {
	// Asked holds the range of each pipeline that was named.
	Asked map[string]period.Span
	// Upstream adds what those dates need, and Downstream what needs them.
	Upstream, Downstream bool
	// ReadersOnly leaves out the asked dates themselves.
	ReadersOnly bool
	// Follow goes only to the pipelines that follow, and wants every date that it reaches there.
	Follow bool
	Now    time.Time
	// Chains holds all the dates of each pipeline whose dates need the earlier ones.
	Chains map[*Node]period.Span
}

// Part is one pipeline's share of a command.
type Part struct {
	*Node
	// Asked takes the command's own options.
	Asked period.Span
	// Needed must be built: one of these dates that lacks its input fails.
	Needed period.Span
	// Wanted is built where the input is whole.
	Wanted period.Span
	// All is kept up to date where it is published.
	All period.Span
}

// Plan returns the parts of a request, upstream first.
func (g *Graph) Plan(r Request) []Part {
	needed := maps.Clone(r.Asked)
	if r.ReadersOnly {
		clear(needed)
	}
	for i := len(g.Nodes) - 1; i >= 0 && r.Upstream; i-- {
		n := g.Nodes[i]
		if chain, ok := r.Chains[n]; ok && !needed[n.Name].Empty() {
			needed[n.Name] = needed[n.Name].Join(period.Span{First: chain.First, Last: needed[n.Name].Last})
		}
		for _, in := range n.Inputs {
			needed[in.Upstream.Name] = needed[in.Upstream.Name].Join(in.Needs(needed[n.Name]))
		}
	}

	// changed holds the dates whose readers are taken along, and inRange those of them that lie in the asked time.
	changed, inRange := map[string]period.Span{}, maps.Clone(r.Asked)
	var parts []Part
	for _, n := range g.Nodes {
		part := Part{Node: n, Needed: needed[n.Name]}
		asked, named := r.Asked[n.Name]
		if named {
			changed[n.Name] = asked.Join(part.Needed)
		}
		if !r.ReadersOnly {
			part.Asked = asked
		}
		var reached period.Span
		if r.Downstream && (!r.Follow || named || n.Follows()) {
			for _, in := range n.Inputs {
				reached = reached.Join(in.Affects(changed[in.Upstream.Name]))
				inRange[n.Name] = inRange[n.Name].Join(n.Calendar.Overlapping(inRange[in.Upstream.Name]).From(n.First))
			}
			// A date that reads only earlier ones may be whole before it has ended, and no later firing would come back to it.
			if ended := n.Calendar.At(r.Now).Prev(); r.Follow && !named && !reached.Empty() && reached.First.Start.After(ended.Start) {
				reached = reached.Join(period.Span{First: ended, Last: ended}).From(n.First)
			}
			if own := reached.Join(changed[n.Name]); r.Chains[n].Last.Unit != "" && !own.Empty() {
				reached = reached.Join(period.Span{First: own.First.Next(), Last: r.Chains[n].Last})
			}
			changed[n.Name] = changed[n.Name].Join(reached)
		}
		switch {
		case r.Follow && !named:
			part.Wanted = reached
		case r.ReadersOnly || reached.Empty():
			part.Wanted = part.Needed
		default:
			part.Wanted = part.Needed.Join(inRange[n.Name])
		}
		if named && asked.Empty() && !r.ReadersOnly {
			part.Asked = part.Wanted // a reader without a range of its own has that of what it reads
		}
		if part.All = part.Wanted.Join(reached); !part.All.Empty() {
			parts = append(parts, part)
		}
	}
	return parts
}
