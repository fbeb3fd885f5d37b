//go:build linux

package torture

import (
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"
)

// The downstream pipeline copies the tortured one's dates to a folder that no fault touches.
const (
	downstreamFile       = "downstream.yaml"
	downstreamDefinition = "source: {pipeline: " + pipelineName + "}\nsink: {path: 'downstream/out/{run_id}'}\n"
)

// cue offers a step of a commit, which is held until goOn is closed.
type cue struct {
	date int
	goOn chan struct{}
}

// offer holds a commit at a step, if a downstream run is waiting for one.
func (a *arena) offer(s step) {
	c := cue{s.date, make(chan struct{})}
	if c.date == noDate { // most steps in a table name no date, but their command may
		c.date = dateIn(strings.Join(s.process.cmd.Args[1:], " "))
	}
	if c.date == noDate {
		return
	}
	select {
	case a.cues <- c:
		<-c.goOn
	default:
	}
}

// runDownstream starts runs in the middle of commits until played is closed. Half
// of the commits stand still for the whole run, and the others go on at some time during it.
func (a *arena) runDownstream(random *rand.Rand, played <-chan struct{}) {
	const longestHold = 5 * time.Second
	for oneRun := time.Second; a.ctx.Err() == nil; {
		var c cue
		select {
		case c = <-a.cues:
		case <-played:
			return
		}
		if random.IntN(3) > 0 {
			close(c.goOn)
			continue
		}
		hold, began := longestHold, time.Now()
		if random.IntN(2) == 0 {
			hold = min(hold, time.Duration(random.Int64N(int64(oneRun))))
		}
		p := a.startDownstream(c.date)
		a.waitFor(p.ended, hold)
		close(c.goOn)
		a.tally.add("downstream runs begun in a commit", a.judgeDownstream(p, c.date), 1)
		oneRun = time.Since(began)
		a.waitFor(played, 2*time.Second)
	}
}

func (a *arena) startDownstream(date int) *process {
	return a.start("run", downstreamFile, "--date", dateName(date), "--force")
}

// judgeDownstream waits for a run, and returns its outcome. It may fail or have to wait, but what it publishes is one whole version.
func (a *arena) judgeDownstream(p *process, date int) (outcome string) {
	<-p.ended
	var r result
	if err := json.Unmarshal([]byte(p.stdout.String()), &r); err != nil {
		a.fail(crash, "%s ended with %v and no result: %s", p.name, p.cmd.ProcessState, &p.stderr)
	} else if r.ErrorKind == "Data" || r.ErrorKind == "Settings" {
		a.fail(wrongResult, "%s blames the user: %s: %s", p.name, r.ErrorKind, r.Error)
	} else if r.Outcome == "published" {
		copied, err := disk{filepath.Join(a.dir, "downstream")}.read(a.ctx, date)
		if err == nil {
			// Any version will do, as after a rollback: others can see a commit before the ledger has it.
			err = a.oracle.judge(date, dateState{floor: version{input: 1}, rollbacks: -1}, copied)
		}
		if err != nil {
			a.fail(notWhole, "downstream, after %s: %v", p.name, err)
		}
	}
	return strings.TrimSpace(r.Outcome + " " + r.ErrorKind)
}

// settleDownstream requires that a run works once the faults are over.
func (a *arena) settleDownstream() {
	if p := a.startDownstream(0); a.judgeDownstream(p, 0) != "published" {
		a.fail(wrongResult, "a downstream run without faults fails: %s", &p.stderr)
	}
}
