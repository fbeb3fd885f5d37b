package calendar

import (
	"bytes"
	_ "embed"
	"html/template"
)

//go:embed page.html
var pageSource string

// bar is one column of the chart, in percent of the chart's height.
type bar struct {
	Date   int
	Height float64
}

// HTML returns one page that needs no other file: calendar, chart, and details on click.
func (r Report) HTML() ([]byte, error) {
	page, err := template.New("page").Funcs(template.FuncMap{"style": styleOf}).Parse(pageSource)
	if err != nil {
		return nil, err
	}
	var most int64
	for _, d := range r.Dates {
		if d.Rows != nil {
			most = max(most, *d.Rows)
		}
	}
	var bars []bar
	for i, d := range r.Dates {
		if d.Rows != nil && *d.Rows > 0 {
			bars = append(bars, bar{i, float64(max(*d.Rows*1000/most, 5)) / 10})
		}
	}
	view := struct {
		Report
		Grid        grid
		StateCounts []stateCount
		Bars        []bar
		Most        int64
		First, Last string
	}{Report: r, Grid: r.grid(), StateCounts: r.stateCounts(), Bars: bars, Most: most}
	if len(r.Dates) > 0 {
		view.First, view.Last = r.Dates[0].Name, r.Dates[len(r.Dates)-1].Name
	}
	var out bytes.Buffer
	err = page.Execute(&out, view)
	return out.Bytes(), err
}
