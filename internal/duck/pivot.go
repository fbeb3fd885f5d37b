package duck

import (
	"strings"
)

// listPivotValues gives a made-up list of values to each PIVOT column that has
// none. DuckDB shows no parse tree for a query whose columns depend on the data.
func listPivotValues(text string) string {
	tokens := syntax.Significant(text + "\n;")
	needsList := map[int]bool{}
	for i, pivot := range tokens {
		if !pivot.Is("pivot", "pivot_wider") {
			continue
		}
		inColumns, listed, joins := false, false, 0
		for _, t := range tokens[i+1:] {
			if t.Depth > pivot.Depth {
				continue
			}
			last := t.Depth < pivot.Depth || t.Is(";", "group", "order", "limit", "offset", "union", "except", "intersect", "where") ||
				t.Is("using") && joins == 0
			if inColumns && !listed && (last || t.Is(",")) {
				needsList[t.Start] = true
			}
			if last {
				break
			}
			switch {
			case t.Is("join"):
				joins++
			case t.Is("on", "using") && joins > 0:
				joins--
			case t.Is("on"):
				inColumns = true
			case t.Is("in", ","):
				listed = t.Is("in")
			}
		}
	}
	var edited strings.Builder
	for at, b := range []byte(text + "\n;") {
		if needsList[at] {
			edited.WriteString(" IN (0) ")
		}
		edited.WriteByte(b)
	}
	return edited.String()
}
