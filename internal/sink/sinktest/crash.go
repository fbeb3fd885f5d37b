package sinktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/pipeline"
)

const victimVariable = "IDEM_SINKTEST_VICTIM"

var open Opener

// victim is the work of a process that dies at a Checkpoint.
type victim struct {
	Sink    pipeline.Sink
	Attempt *Attempt
	DieAt   int64
}

// Main tells the suite how to make the sink. Call it first in TestMain, before
// the environment is changed or a server started: in a process that the suite
// has started in order to kill it, Main does not return.
func Main(opener Opener) {
	open = opener
	orders := os.Getenv(victimVariable)
	if orders == "" {
		return
	}
	var v victim
	err := json.Unmarshal([]byte(orders), &v)
	if err == nil {
		err = v.run()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (v victim) run() error {
	s, err := open(&pipeline.Pipeline{Name: pipelineName, Sink: v.Sink}, calendar)
	if err != nil {
		return err
	}
	var passed atomic.Int64
	ctx := sink.Observe(context.Background(), func(step string) {
		if passed.Add(1) == v.DieAt {
			fmt.Print(step)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // a process may always signal itself
			select {}
		}
	})
	return errors.Join(v.Attempt.Run(ctx, s), s.Close())
}

// Kill runs an attempt in a process of its own, which gets SIGKILL at its nth
// Checkpoint. It returns that step's name, or false if the attempt finished first.
func Kill(t *testing.T, settings pipeline.Sink, a *Attempt, n int64) (step string, killed bool) {
	t.Helper()
	orders, err := json.Marshal(victim{settings, a, n})
	self, selfErr := os.Executable()
	if err = errors.Join(err, selfErr); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), self, "-test.run=^$")
	child.Env = append(os.Environ(), victimVariable+"="+string(orders))
	output, err := child.CombinedOutput()
	if err == nil {
		return "", false
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		t.Fatalf("the attempt failed by itself: %v: %s", err, output)
	}
	return string(output), true
}

// atEveryCheckpoint calls test with 1, 2, 3… until it reports that the attempt had no such Checkpoint.
func atEveryCheckpoint(t *testing.T, test func(t *testing.T, n int64) (reached bool)) {
	n := int64(0)
	for reached := true; reached && !t.Failed(); {
		n++
		reached = false
		ran := false
		t.Run(fmt.Sprint(n), func(t *testing.T) { ran, reached = true, test(t, n) })
		reached = reached || !ran && n < 200 // -run has picked another
	}
	if n < 3 && !t.Failed() {
		t.Error("a run passes fewer than two checkpoints: the sink must call sink.Checkpoint after each storage step")
	}
}

func crashes(t *testing.T, newPlace func(*testing.T) Place) {
	for _, c := range []struct {
		name string
		test func(*bench, int64) bool
	}{
		{"FirstRunThenItsRetry", crashInFirstRun},
		{"RerunThenItsRetry", crashThenRetry},
		{"RerunThenAnotherRun", crashThenAnotherRun},
		{"RerunThenGC", crashThenGC},
	} {
		t.Run(c.name, func(t *testing.T) {
			atEveryCheckpoint(t, func(t *testing.T, n int64) bool { return c.test(newBench(t, newPlace), n) })
		})
	}
}

func (b *bench) kill(a *Attempt, n int64) bool {
	b.Helper()
	step, killed := Kill(b.T, b.Sink, a, n)
	b.Logf("killed after %q", step)
	return killed
}

func crashInFirstRun(b *bench, n int64) bool {
	a := newAttempt(1, rowsA)
	killed := b.kill(a, n)
	b.showsOneOf(1, nil, rowsA)
	b.do(a.retry().Run)
	b.settled(1, rowsA)
	b.retired(1)
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	b.noGarbage(1)
	return killed
}

func crashThenRetry(b *bench, n int64) bool {
	b.publish(1, rowsC)
	b.publish(1, rowsA)
	a := newAttempt(1, rowsB)
	a.Rejects = rejectsA
	killed := b.kill(a, n)
	b.showsOneOf(1, rowsA, rowsB)
	b.do(a.retry().Run)
	b.settled(1, rowsB)
	b.quarantines(1, rejectsA)
	b.retired(1, rowsA)
	b.must(b.sink.Sweep(b.Context(), Day(1)))
	b.noGarbage(1)
	return killed
}

// The dead run never comes back, as when Temporal's history is lost.
func crashThenAnotherRun(b *bench, n int64) bool {
	b.publish(1, rowsA)
	b.publish(2, rowsC)
	neighbour := b.untouched(2)
	killed := b.kill(newAttempt(1, rowsB), n)

	next := newAttempt(1, rowsC)
	b.do(next.Begin)
	survivor := b.Read(Day(1))
	if !slices.ContainsFunc([][]Row{rowsA, rowsB}, func(rows []Row) bool { return sameRows(rows, survivor) }) {
		b.Fatalf("after recovery readers see %v, want the old or the new version", survivor)
	}
	b.current(1, survivor)
	b.holds(1, ledger.Published, survivor)

	b.do(next.Run)
	b.settled(1, rowsC)
	b.retired(1, survivor)
	b.noGarbage(1)
	neighbour()
	return killed
}

func crashThenGC(b *bench, n int64) bool {
	b.publish(1, rowsA)
	killed := b.kill(newAttempt(1, rowsB), n)
	want := rowsA
	if sameRows(b.Read(Day(1)), rowsB) && (b.Whole == nil || b.Whole(Day(1))) {
		want = rowsB
	}
	b.abortOpenIntent(1)
	b.settled(1, want)
	return killed
}
