package engine

import (
	"archive/zip"
	"os"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/internal/wire"
	"github.com/idemdata/idem/pipeline"
)

// released opens one pipeline of a project in which the release 29d4422 has run d1, d2 and d3, in that order.
// In in/, d1 has columns without values. In days/, d1 has only a header and d2 has 0 bytes.
func released(t *testing.T, name string) *fixture { return stored(t, "untyped", name) }

func stored(t *testing.T, archive, name string) *fixture {
	t.Parallel()
	p := &fixture{T: t, dir: t.TempDir()}
	sample, err := zip.OpenReader("testdata/" + archive + "-29d4422.zip")
	p.must(err)
	defer sample.Close()
	p.must(os.CopyFS(p.dir, sample))
	p.load(name)
	return p
}

// load is a new process, which knows only what is stored.
func (p *fixture) load(name string) {
	loaded, err := pipeline.Load(p.path(name + ".yaml"))
	p.must(err)
	job, err := New(loaded, nil)
	p.must(err)
	p.job = job
	p.Cleanup(func() { p.must(job.Close()) })
}

func TestWhatTheReleaseLeftWrongIsStale(t *testing.T) {
	const skipped, text = "skipped the steps", "taken for text"
	for name, c := range map[string]struct {
		reasons     [3]string
		rows, types string
	}{
		"biggest": {[3]string{text, text, text}, "10.25,5", "float,float"},
		"table":   {[3]string{text, text, text}, "2,9.5," + d2 + " | 3,10.25," + d2, "int,float,date"},
		"total":   {[3]string{skipped, skipped}, "0", "float"},
		"joined":  {[3]string{text, skipped}, "1,(null)", "int,float"},
		"right":   {rows: "2,(null),4,1 | 3,(null),5,2", types: "int,text,text,text"},
		"rows":    {},
		"having":  {},
	} {
		t.Run(name, func(t *testing.T) {
			p := released(t, name)
			before, err := p.job.sink.Head(t.Context())
			p.must(err)
			for i, date := range []string{d1, d2, d3} {
				if c.reasons[i] != "" {
					p.is(date, DefinitionChanged, c.reasons[i])
				} else {
					p.is(date, OK)
				}
			}
			if after, err := p.job.sink.Head(t.Context()); err != nil || after.Schemas[0].Rules != before.Schemas[0].Rules {
				t.Fatalf("status has changed the ledger, or it cannot be read: %v", err)
			}
			for i, date := range []string{d1, d2, d3} {
				if c.reasons[i] == "" {
					p.expect(request(date), wire.Unchanged)
				}
			}
			p.backfillBackwards(d3)
			p.load(name)
			p.holds(d2, c.rows)
			for _, date := range []string{d1, d2, d3} {
				if p.is(date, OK); c.types != "" {
					p.hasTypes(c.types, date)
				}
			}
		})
	}
}

// The release has backfilled d1 and d2 of each of these pipelines.
func TestWhatTheReleaseMisreadIsStale(t *testing.T) {
	for name, c := range map[string]struct{ reason, rows string }{
		"dashes":   {"no row", ""},
		"counted":  {"no row", "ann,Rome"},
		"comments": {"no row", "1,a,5 | 2,b,6"},
		"chained":  {"partition folders", "1,1.10 | 2,1.1"},
		"int96":    {"source changed", "1," + d2 + "T02:00:00Z"},
		"words":    {},
		"numbered": {},
		"local":    {},
	} {
		t.Run(name, func(t *testing.T) {
			p := stored(t, "misread", name)
			if c.reason == "" {
				p.backfillBoth(wire.Unchanged, wire.Unchanged)
				return
			}
			if name == "int96" { // the copy has new stamps, so its rows are sorted by date again, and the one row moves
				p.is(d1, InputChanged, c.reason)
				p.is(d2, InputGone)
				p.publish(d2)
				p.backfillBoth(wire.Published, wire.Unchanged)
				p.holds(d1, c.rows)
				return
			}
			p.is(d1, DefinitionChanged, c.reason)
			p.is(d2, DefinitionChanged, c.reason)
			if c.rows == "" {
				p.fails(d1, fault.Data, "underlines")
				return
			}
			p.backfillBoth(wire.Published, wire.Published)
			p.holds(d1, c.rows)
		})
	}
}

func TestAColumnThatTheReleaseNeverSawFilledGetsItsType(t *testing.T) {
	p := released(t, "biggest")
	for _, date := range []string{d2, d3} {
		p.write("in/"+date+".csv", "id,refund,never,note,mixed,grows | 1,,,,,")
	}
	p.publish(d2)
	p.is(d1, OK)
	p.write("in/"+d3+".csv", "id,refund,never,note,mixed,grows | 1,9.5,,,,")
	p.publish(d3)
	p.is(d1, DefinitionChanged, "refund")
}

// misbuild leaves d1 and d2 as the release did, with numbers in a text column.
func (p *fixture) misbuild() {
	setRules := func(rules int) {
		p.must(p.job.sink.UpdateHead(p.Context(), func(h *ledger.Head) error {
			h.Schemas[0].Columns[1].Untyped, h.Schemas[0].Rules = false, rules
			return nil
		}))
	}
	p.publish(d1)
	setRules(ledger.Rules)
	p.publish(d2)
	setRules(0)
	for _, date := range []string{d1, d2} {
		_, err := p.job.sink.Update(p.Context(), p.date(date), func(e *ledger.Entry) error {
			e.Current.Rules, e.Current.Assumed = 0, nil
			return nil
		})
		p.must(err)
	}
	p.is(d2, DefinitionChanged, "taken for text")
}

func TestNumbersThatTheReleaseStoredAsText(t *testing.T) {
	start := func(t *testing.T, sink string) *fixture {
		p := newProject(t, between("{path: 'in/{date}.csv'}", sink))
		p.write("in/"+d1+".csv", "id,refund | 1,")
		p.write("in/"+d2+".csv", "id,refund | 2,9.50 | 3,10.25")
		p.misbuild()
		return p
	}
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		p := start(t, tableAt(db.Address, "final"))
		p.publish(d1)
		db.Want("SELECT max(refund), count(refund) FROM final", "10.25|2")
		p.backfillBackwards(d2)
		db.Want("SELECT max(refund), count(refund) FROM final", "10.25|2")
	})
	t.Run("iceberg", func(t *testing.T) {
		const sink = "{catalog: 'sqlite:catalog.db', warehouse: w, table: old, date_column: day}"
		p := start(t, sink)
		p.fails(d2, fault.Data, "new table", "keep it as text")
		p.define(between("{path: 'in/{date}.csv', columns: {refund: text}}", sink))
		p.backfillBackwards(d2)
		p.define(between("{path: 'in/{date}.csv'}", strings.Replace(sink, "old", "new", 1)))
		p.backfillBackwards(d2)
		p.hasTypes("int,float,date", d1, d2)
	})
}
