package overview

import (
	"fmt"
	"slices"

	"github.com/idemdata/idem/internal/text"
)

// The measures of a graph, in pixels.
const (
	boxWidth, boxHeight = 176, 48
	columnStep, rowStep = 232, 62
)

// graph is pipelines that are joined to each other, laid out with readers to the right of what they read.
type graph struct {
	Width, Height int
	Boxes         []box
	// Edges are SVG paths.
	Edges []string
}

type box struct {
	Pipeline
	Label, Detail string
	X, Y          int
}

// drawGraphs returns a graph for each group of pipelines that read each other. pipelines are upstream first.
func drawGraphs(pipelines []Pipeline) (graphs []graph) {
	group := map[string]string{}
	var join func(name, to string)
	byName := map[string]Pipeline{}
	for _, p := range pipelines {
		byName[p.Name] = p
	}
	join = func(name, to string) {
		if p, shown := byName[name]; shown && group[name] == "" {
			group[name] = to
			for _, in := range slices.Concat(p.Inputs, p.Readers) {
				join(in.Upstream.Name, to)
				join(in.Reader.Name, to)
			}
		}
	}
	members := map[string][]Pipeline{}
	for _, p := range pipelines {
		join(p.Name, p.Name)
		members[group[p.Name]] = append(members[group[p.Name]], p)
	}
	for _, p := range pipelines {
		if len(members[p.Name]) > 1 {
			graphs = append(graphs, layOut(members[p.Name]))
		}
	}
	return graphs
}

// layOut puts each pipeline one column after its last input, in the first free row from that input's on.
func layOut(pipelines []Pipeline) (g graph) {
	type place struct{ column, row int }
	places, taken := map[string]place{}, map[place]bool{}
	for _, p := range pipelines {
		var at place
		var inputs []place
		for _, in := range p.Inputs {
			if from, placed := places[in.Upstream.Name]; placed && !slices.Contains(inputs, from) {
				if inputs = append(inputs, from); from.column >= at.column {
					at = place{from.column + 1, from.row}
				}
			}
		}
		for taken[at] {
			at.row++
		}
		places[p.Name], taken[at] = at, true
		x, y := at.column*columnStep, at.row*rowStep
		g.Boxes = append(g.Boxes, box{p, text.ShortenRunes(p.Name, 17), text.ShortenRunes(p.Verdict(), 21), x, y})
		g.Width, g.Height = max(g.Width, x+boxWidth), max(g.Height, y+rowStep)
		for _, from := range inputs {
			g.Edges = append(g.Edges, edge(from.column*columnStep+boxWidth, from.row*rowStep+boxHeight/2, x, y+boxHeight/2))
		}
	}
	return g
}

// edge returns an arrow. One that skips a column runs in the gap below its first box, so that no box hides it.
func edge(x, y, toX, toY int) string {
	const gap = columnStep - boxWidth
	path := fmt.Sprintf("M%d %d", x, y)
	curve := func(endX, endY int) {
		path += fmt.Sprintf("C%d %d %d %d %d %d", endX-gap/2, y, endX-gap/2, endY, endX, endY)
		y = endY
	}
	if toX-x > gap {
		curve(x+gap, y+rowStep/2)
		path += fmt.Sprintf("H%d", toX-gap)
	}
	curve(toX, toY)
	return path + "m-6 -4l5 4l-5 4"
}
