package calendar

import (
	"fmt"
	"strings"
)

// Draw returns the calendar and its legend as text, within 80 columns.
func (r Report) Draw(colour bool) string {
	g := r.grid()
	if len(g.Lines) == 0 {
		return ""
	}
	mark := func(l style) string {
		if colour {
			return "\x1b[" + l.colour + "m" + l.Mark + "\x1b[0m"
		}
		return l.Mark
	}
	var out strings.Builder
	text := strings.Repeat(" ", len(g.Lines[0].Label)+2)
	for i := 0; i < len(g.Headings); i += 2 {
		text += fmt.Sprintf("%-4s", g.Headings[i])
	}
	fmt.Fprintln(&out, strings.TrimRight(text, " "))
	for _, l := range g.Lines {
		text = l.Label + " "
		for _, cell := range l.Cells {
			if cell < 0 {
				text += "  "
			} else {
				text += " " + mark(styleOf(r.Dates[cell].State))
			}
		}
		fmt.Fprintln(&out, strings.TrimRight(text, " "))
	}
	for i, t := range r.stateCounts() {
		gap := "   "
		if i%4 == 0 {
			gap = "\n"
		}
		fmt.Fprint(&out, gap, mark(t.style), " ", t.State)
	}
	return out.String() + "\n"
}
