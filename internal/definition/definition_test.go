package definition

import (
	"maps"
	"testing"

	"github.com/idemdata/idem/pipeline"
)

func sample() *pipeline.Pipeline {
	return &pipeline.Pipeline{
		Name:      "parking",
		Source:    pipeline.Source{Database: "postgres://app:one@db/city", Table: "stage", Columns: map[string]pipeline.Column{"n": {Type: "decimal(9,2)"}}},
		Transform: []pipeline.Step{{Filter: `state <> 'a  b'`}, {Go: "clean"}},
		Checks:    []pipeline.Check{{Unique: []string{"id"}}},
		Sink:      pipeline.Sink{Path: "out/{run_id}", PartitionBy: []string{"state"}},
	}
}

func TestOnlyMeaningChangesAPart(t *testing.T) {
	for name, tc := range map[string]struct {
		edit      func(*pipeline.Pipeline)
		part      string
		otherHash bool
	}{
		"password":        {edit: func(p *pipeline.Pipeline) { p.Source.Database = "postgres://app:two@db/city?password=x" }},
		"stated defaults": {edit: func(p *pipeline.Pipeline) { p.Period, p.Timezone, p.Sink.Keep = "day", "UTC", new(1) }},
		"type's spelling": {edit: func(p *pipeline.Pipeline) { p.Source.Columns["n"] = pipeline.Column{Type: "DECIMAL(9, 2)"} }},
		"SQL's layout":    {edit: func(p *pipeline.Pipeline) { p.Transform[0].Filter = "state -- it's odd\n  <> /* x */ 'a  b'\n" }},
		"file's place":    {edit: func(p *pipeline.Pipeline) { p.Dir = "elsewhere" }},
		"timeout, alerts": {edit: func(p *pipeline.Pipeline) { p.Timeout, p.Alerts = 1, pipeline.Alerts{Webhook: "x", Deadline: 1} }},
		"input's place":   {edit: func(p *pipeline.Pipeline) { p.Source.Table = "moved" }, otherHash: true},
		"early rows":      {edit: func(p *pipeline.Pipeline) { p.Source.Early = 1 }, otherHash: true},
		"space in text":   {func(p *pipeline.Pipeline) { p.Transform[0].Filter = `state <> 'a b'` }, "transform", true},
		"zone":            {func(p *pipeline.Pipeline) { p.Timezone = "Asia/Tokyo" }, "period", true},
		"null words":      {func(p *pipeline.Pipeline) { p.Source.NullValues = []string{"NA"} }, "source", true},
		"partitions":      {func(p *pipeline.Pipeline) { p.Sink.PartitionBy = nil }, "sink", true},
	} {
		edited := sample()
		tc.edit(edited)
		after := Parts(edited, nil)
		for part, before := range Parts(sample(), nil) {
			if changed := before != after[part]; changed != (part == tc.part) {
				t.Errorf("%s: part %s changed: %v", name, part, changed)
			}
		}
		if differs := Hash(edited) != Hash(sample()); differs != tc.otherHash {
			t.Errorf("%s: hash changed: %v", name, differs)
		}
	}
	if maps.Equal(Parts(sample(), map[string]string{"clean": "1"}), Parts(sample(), map[string]string{"clean": "2"})) {
		t.Error("a Go step's version does not count")
	}
}

func TestTheHashTellsPlacesApart(t *testing.T) {
	for setting, set := range map[string]func(*pipeline.Pipeline, string){
		"source":  func(p *pipeline.Pipeline, url string) { p.Source.Database = url },
		"lookup":  func(p *pipeline.Pipeline, url string) { p.Lookups = map[string]pipeline.Source{"l": {Database: url}} },
		"sink":    func(p *pipeline.Pipeline, url string) { p.Sink.Database = url },
		"catalog": func(p *pipeline.Pipeline, url string) { p.Sink.Catalog = url },
	} {
		with := func(query string) *pipeline.Pipeline {
			p := sample()
			set(p, "postgres:///db?"+query)
			return p
		}
		seen := map[string]string{}
		for _, query := range []string{
			"", "host=a", "host=b", "host=a,b", "host=/run/a", "hostaddr=a", "hostaddr=b", "port=1", "port=2", "host=a&port=1",
			"dbname=a", "dbname=b", "database=c", "service=a", "service=b", "search_path=a", "search_path=b", "SEARCH_PATH=c",
			"options=-csearch_path=d", "options=-c%20search_path%3De", "options=--search-path=f",
			`options=-csearch_path=g,\+a`, `options=-csearch_path=g,\+b`,
		} {
			hash := Hash(with(query))
			if other, taken := seen[hash]; taken {
				t.Errorf("%s: ?%s and ?%s have one hash", setting, query, other)
			}
			seen[hash] = query
			if Hash(with("password=x&"+query+"&sslpassword=y&user=z&sslmode=require")) != hash {
				t.Errorf("%s: the login changes the hash of ?%s", setting, query)
			}
			if !maps.Equal(Parts(with(query), nil), Parts(with(""), nil)) {
				t.Errorf("%s: ?%s would make dates stale", setting, query)
			}
		}
	}
}

// Workflows in flight carry the hash, so an upgrade must not change it.
func TestTheHashOfAnAddressWithoutPlaceParametersStays(t *testing.T) {
	for _, query := range []string{"", "?sslmode=require&user=other", "?options=-cstatement_timeout%3D5s"} {
		p := sample()
		p.Source.Database += query
		if got := Hash(p); got != "167d04563dd65ec8" {
			t.Errorf("%q: got %s", query, got)
		}
	}
}
