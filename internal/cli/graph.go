package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/project"
)

func (a *app) graphCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "graph PATH...",
		Short: "Show which pipeline reads which",
		Long: `Lists the pipelines of a folder, upstream first, each with those that it reads.
For a file it shows the pipelines that are joined to it. It reads no data.`,
		Example:           "  idem graph pipelines/\n  idem graph pipelines/ --format mermaid",
		Args:              minArgs("the folder"),
		ValidArgsFunction: completePipelines,
		RunE: a.withWorkspace(func(_ *cobra.Command, w *workspace) error {
			draw := map[string]func([]*project.Node) string{"text": project.Text, "mermaid": project.Mermaid}[format]
			nodes := w.Reach(w.named, true, true)
			switch {
			case draw == nil:
				return usagef("unknown --format %q: use text or mermaid", format)
			case a.json:
				printProject(a, describeNodes(nodes))
			default:
				a.printf("%s", strings.TrimSuffix(draw(nodes), "\n"))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&format, "format", "text", "draw it as `text` or mermaid")
	suggest(cmd, "format", "text", "mermaid")
	return cmd
}

type graphNode struct {
	Pipeline string      `json:"pipeline"`
	Reads    []graphEdge `json:"reads"`
}

type graphEdge struct {
	Key      string `json:"key"`
	Pipeline string `json:"pipeline"`
	Window   string `json:"window"`
}

func describeNodes(nodes []*project.Node) (described []graphNode) {
	for _, n := range nodes {
		node := graphNode{Pipeline: n.Name, Reads: []graphEdge{}}
		for _, in := range n.Inputs {
			node.Reads = append(node.Reads, graphEdge{in.Key, in.Upstream.Name, in.Window.String()})
		}
		described = append(described, node)
	}
	return described
}
