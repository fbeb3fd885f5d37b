//go:build linux

package torture

import (
	"encoding/json"
	"strconv"
	"strings"
)

// command is a run, a backfill or a rollback.
type command struct {
	*process
	spans []*span
	// results is set, and the oracle has been told, when judged is closed.
	results []result
	judged  chan struct{}
}

// result holds the fields of idem's JSON that the test reads.
type result struct {
	Date, Outcome, State, Error string
	ErrorKind                   string `json:"error_kind"`
	RowsWritten                 int    `json:"rows_written"`
	Dates                       []result
}

func (a *arena) run(v venue, date int, force bool) *command {
	return a.command(v, date, date, nil, "run", "--date", dateName(date), "--force="+strconv.FormatBool(force))
}

func (a *arena) rollback(v venue, date int) *command {
	if v == onCluster {
		a.cluster.workflows.Store(pipelineName+"/rollback/"+dateName(date), true)
	}
	return a.command(v, date, date, nil, "rollback", "--date", dateName(date))
}

func (a *arena) backfill(v venue, first, last int, rerun string) *command {
	var release func()
	if v == onCluster {
		// A second starter would attach to the first's workflow, and report runs that began before it did.
		id := pipelineName + "/backfill/" + dateName(first) + ".." + dateName(last)
		if _, taken := a.cluster.workflows.LoadOrStore(id, true); taken {
			return a.run(v, first, true)
		}
		release = func() { a.cluster.workflows.Delete(id) }
	}
	return a.command(v, first, last, release, "backfill", "--from", dateName(first), "--to", dateName(last), "--rerun", rerun, "--allow-shrink")
}

// command calls release, if set, once the command's workflows are known to have ended.
func (a *arena) command(v venue, first, last int, release func(), verb string, flags ...string) *command {
	c := &command{judged: make(chan struct{})}
	for date := first; date <= last; date++ {
		c.spans = append(c.spans, a.oracle.begin(date, verb == "rollback"))
	}
	if v == onCluster {
		flags = append(flags, "--address", a.cluster.address)
	}
	a.tally.add("commands", verb, 1)
	c.process = a.start(append([]string{verb, pipelineFile}, flags...)...)
	a.busy.Go(func() {
		defer close(c.judged)
		if <-c.ended; a.ctx.Err() != nil {
			return
		}
		a.judge(c)
		if v == private || c.status() == 0 {
			for _, s := range c.spans {
				a.oracle.end(s)
			}
			if release != nil {
				release()
			}
		}
	})
	return c
}

// judge tells the oracle what the command reported. A fault may fail it, but
// its input and settings are always sound, so it must not blame them.
func (a *arena) judge(c *command) {
	if c.killed.Load() && c.status() < 0 {
		return
	}
	var report result
	if err := json.Unmarshal([]byte(c.stdout.String()), &report); err != nil {
		a.fail(crash, "%s ended with %v and no result: %s", c.name, c.cmd.ProcessState, &c.stderr)
		return
	}
	said := c.stdout.String() + c.stderr.String()
	if c.status() != 0 && c.status() != 1 && !strings.Contains(said, "definition") {
		a.fail(wrongResult, "%s exits with %d: %s", c.name, c.status(), said)
	}
	if c.results = report.Dates; report.Outcome != "" {
		c.results = []result{report}
	}
	for _, r := range c.results {
		a.tally.add("outcomes", r.Outcome, 1)
		switch s := c.spans[dateIn(r.Date)-c.spans[0].date]; {
		case r.ErrorKind == "Data" && !strings.Contains(r.Error, "cannot roll back"), r.ErrorKind == "Settings", r.ErrorKind == "NotArrived":
			a.fail(wrongResult, "%s blames the user: %s: %s", c.name, r.ErrorKind, r.Error)
		case !s.rollback && (r.Outcome == "published" || r.Outcome == "unchanged"):
			a.oracle.succeed(s)
			a.look(s.date)
		}
	}
}
