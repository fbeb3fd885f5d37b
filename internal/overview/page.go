package overview

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemdata/idem/internal/calendar"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/text"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"count": text.Count[int], "rows": text.Count[int64], "grouped": text.Grouped[int], "command": text.Command, "path": text.PathArgument,
		"split": func(problems []problem) [2][]problem {
			unfolded := min(len(problems), 4)
			return [2][]problem{problems[:unfolded], problems[unfolded:]}
		},
	}).Parse(pageSource))
})

// policy lets the page run its own script and style sheet, and ask only the server that it came from.
var policy = sync.OnceValue(func() string {
	hash := func(source string) string {
		sum := sha256.Sum256([]byte(source))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; connect-src 'self' data:; " +
		"style-src " + hash(style) + "; script-src " + hash(script)
})

// Page is a project's status page.
type Page struct {
	// Program and Paths are how a command names the whole project.
	Program string
	Paths   []string
	// UI is a result of NamespaceURL.
	UI string
	// Pipelines are upstream first.
	Pipelines []Pipeline
	// Broken lists the pipeline files that cannot be loaded.
	Broken []string
}

// NamespaceURL returns the address of a namespace in the Web UI at ui, which may name one already. It keeps "".
func NamespaceURL(ui, namespace string) (string, error) {
	if ui == "" {
		return "", nil
	}
	u, err := url.Parse(ui)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(ui, "?#") {
		return "", fault.Errorf(fault.Settings, "the Web UI's address must be a URL without a login or a query, such as http://temporal.internal:8233")
	}
	if ui = strings.TrimRight(ui, "/"); !strings.Contains(u.Path, "/namespaces/") {
		ui += "/namespaces/" + url.PathEscape(namespace)
	}
	return ui, nil
}

// Standalone returns the page as one file that needs no other, and no server.
func (p Page) Standalone() ([]byte, error) {
	return p.render(false, func(p Pipeline) string {
		return "data:application/gzip;base64," + base64.StdEncoding.EncodeToString(p.dates)
	})
}

// view is what page.html is given.
type view struct {
	Page
	Live     bool
	Headline string
	Tone     tone
	// Looked is the time of the oldest look, leaving out the pipelines that say themselves that theirs is old.
	Looked time.Time
	Totals []tally
	// Wrong needs attention, worst first. Noted has only dates that no monitor reports.
	Wrong, Noted []Pipeline
	Repairs      []calendar.Repair
	Graphs       []graph
	// Dates holds the address of each pipeline's dates.
	Dates map[string]template.URL

	Policy string
	Style  template.CSS
	Script template.JS
}

func (p Page) render(live bool, datesAddress func(Pipeline) string) ([]byte, error) {
	v := view{
		Page: p, Live: live, Totals: Counts{}.tallies(), Graphs: drawGraphs(p.Pipelines), Dates: map[string]template.URL{},
		Policy: policy(), Style: template.CSS(style), Script: template.JS(script),
	}
	var scopes []Scope
	var pending, repairable int
	for _, one := range p.Pipelines {
		for i, t := range one.Counts.tallies() {
			v.Totals[i].Count += t.Count
		}
		if len(one.Tallies) > 0 {
			v.Dates[one.Name] = template.URL(datesAddress(one))
		}
		if one.Wrong() {
			v.Wrong = append(v.Wrong, one)
		} else if len(one.Problems) > 0 {
			v.Noted = append(v.Noted, one)
		}
		if one.File != "" {
			scopes = append(scopes, Scope{Node: one.Node, Dates: one.span, Repairs: one.Repairs})
			repairable += min(len(one.Repairs), 1)
		}
		switch {
		case one.Trouble != "":
		case one.Looked.IsZero():
			pending++
		case v.Looked.IsZero() || one.Looked.Before(v.Looked):
			v.Looked = one.Looked
		}
	}
	slices.SortStableFunc(v.Wrong, func(a, b Pipeline) int { return cmp.Compare(b.Tone(), a.Tone()) })
	if repairable > 1 {
		v.Repairs = JoinRepairs(p.Program, p.Paths, scopes, time.Now())
	}
	v.Headline, v.Tone = v.headline(pending)
	var out bytes.Buffer
	err := pageTemplate().Execute(&out, v)
	return out.Bytes(), err
}

func (v view) headline(pending int) (string, tone) {
	all := len(v.Pipelines)
	switch wrong := len(v.Wrong); {
	case wrong == 1:
		return v.Wrong[0].Name + " needs attention", v.Wrong[0].Tone()
	case wrong > 1:
		return fmt.Sprintf("%d of %d pipelines need attention", wrong, all), v.Wrong[0].Tone()
	case len(v.Broken) > 0:
		return text.Count(len(v.Broken), "pipeline file") + " cannot be loaded", failed
	case pending > 0:
		return fmt.Sprintf("Still looking at %d of %s", pending, text.Count(all, "pipeline")), busy
	case all == 0:
		return "There is no pipeline yet", empty
	case len(v.Noted) > 0:
		return "Nothing is late, failed, stale or damaged", ok
	}
	return "All is well", ok
}
