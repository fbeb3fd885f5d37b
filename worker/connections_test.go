package worker_test

import (
	"fmt"
	"strings"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/idemdata/idem/internal/database"
	"github.com/idemdata/idem/internal/testenv/pgtest"
	"github.com/idemdata/idem/internal/testenv/sqltest"
	"github.com/idemdata/idem/worker"
	"github.com/idemdata/idem/workflows"
)

func TestTwoHundredPipelinesShareAServersConnections(t *testing.T) {
	const pipelines = 200
	db, s := sqltest.Postgres(t), newSite(t)
	proxy := pgtest.NewProxy(t, db.Address)
	db.Do("CREATE TABLE days (n bigint, day date); INSERT INTO days VALUES (1, '" + d1 + "')")
	var runs []client.WorkflowRun
	var targets []string
	for i := range pipelines {
		// Most rows stay in the database. The others come from another address, and some meet a lookup.
		from, to, extra := proxy.Address, proxy.Address, ""
		if i%4 == 0 {
			from += fmt.Sprint("&application_name=reader", i)
		}
		if i%20 == 0 {
			extra = fmt.Sprintf("lookups: {known: {database: %q, table: days}}\n", to) +
				"transform: [{sql: 'SELECT input.* FROM input JOIN known USING (day)'}]"
		}
		name := fmt.Sprint(s.name, "_", i)
		s.write(name+".yaml", fmt.Sprintf("source: {database: %q, query: 'SELECT n * %d AS n, day FROM days'}\n"+
			"sink: {database: %q, table: %s, date_column: day}\n%s", from, i, to, name, extra))
		targets = append(targets, "SELECT n FROM "+name)
		runs = append(runs, s.execute(name, workflows.RunDate, workflows.RunDateInput{Pipeline: name, Date: d1}))
	}
	s.startWorker(func(o *worker.Options) { o.MaxTransforms = 2 * database.MaxSessions })
	for _, run := range runs {
		s.must(run.Get(s.ctx, nil))
	}
	db.Want("SELECT count(*), sum(n) FROM ("+strings.Join(targets, " UNION ALL ")+") AS published", fmt.Sprint(pipelines, "|", pipelines*(pipelines-1)/2))
	if peak := proxy.Peak(); peak > database.MaxSessions {
		t.Errorf("%d sessions were open at once", peak)
	}
	t.Log("the peak of sessions:", proxy.Peak())
}
