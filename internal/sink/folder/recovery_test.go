package folder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink"
)

const (
	beforeExchange = "moved staging to the retiring place"
	afterExchange  = "exchanged the folders"
	betweenRenames = "moved the old version away"
)

// A run is killed, and then something else goes wrong before the next one comes.
func TestSecondMishapAfterACrash(t *testing.T) {
	type places struct{ published, staging, retiring string }
	cut := func(dir string) error { return os.Remove(filepath.Join(dir, nyFile)) }
	for _, c := range []struct {
		name, step string
		mishap     func(places) error
		shows      []row
		retired    []row
		// strays counts what is kept though nothing accounts for it.
		strays int
	}{
		{"NoneBeforeExchange", beforeExchange, nil, newRows, oldRows, 0},
		{"NoneAfterExchange", afterExchange, nil, newRows, oldRows, 0},
		{"NoneBetweenRenames", betweenRenames, nil, newRows, oldRows, 0},
		{"NewIsDamagedBeforeExchange", beforeExchange, func(p places) error { return cut(p.retiring) }, oldRows, nil, 1},
		{"OldIsDamagedBeforeExchange", beforeExchange, func(p places) error { return cut(p.published) }, newRows, oldRows[:1], 0},
		{"OldIsDeletedBeforeExchange", beforeExchange, func(p places) error { return os.RemoveAll(p.published) }, newRows, nil, 0},
		{"NewIsDamagedAfterExchange", afterExchange, func(p places) error { return cut(p.published) }, newRows[1:], oldRows, 0},
		{"NewIsDeletedAfterExchange", afterExchange, func(p places) error { return os.RemoveAll(p.published) }, oldRows, nil, 0},
		{"OldIsDeletedAfterExchange", afterExchange, func(p places) error { return os.RemoveAll(p.retiring) }, newRows, nil, 0},
		{"BothAreDamagedAfterExchange", afterExchange, func(p places) error { return errors.Join(cut(p.published), cut(p.retiring)) }, newRows[1:], nil, 1},
		{"NewIsDeletedBetweenRenames", betweenRenames, func(p places) error { return os.RemoveAll(p.staging) }, oldRows, nil, 0},
		{"GapIsFilledBetweenRenames", betweenRenames, func(p places) error { return os.CopyFS(p.published, os.DirFS(p.retiring)) }, newRows, oldRows, 1},
		{"EmptyFolderBetweenRenames", betweenRenames, func(p places) error { return os.MkdirAll(p.published+"/a/b", 0o777) }, newRows, oldRows, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.step == betweenRenames {
				t.Setenv(noExchangeVariable, "1")
			}
			r := newRig(t)
			must(t, r.run(oldRows))
			r.killAfter(c.step, newRows)
			e, err := r.sink.Entry(t.Context(), day)
			if must(t, err); c.mishap != nil {
				must(t, c.mishap(places{r.dateFiles.Published, r.dateFiles.VersionDir(e.Intent.Next.Home), r.dateFiles.VersionDir(e.Intent.Fence.Retiring())}))
			}
			e = r.resolved()
			r.shows(c.shows)
			if c.retired != nil {
				r.holds(r.dateFiles.VersionDir(e.Retired[0].Home), c.retired)
			} else if len(e.Retired) > 0 {
				t.Fatalf("%+v is retired, want nothing", e.Retired)
			}
			must(t, r.run(nil))
			if n := len(r.stored()) - len(r.resolved().Retired); n != c.strays {
				t.Fatalf("%d versions are kept outside the ledger, want %d", n, c.strays)
			}
		})
	}
}

func TestLedgerLostInMidCommitKeepsTheOldVersion(t *testing.T) {
	r := newRig(t)
	must(t, r.run(oldRows))
	r.killAfter(afterExchange, newRows)
	write(t, r.dateFiles.EntryPath(), `{"format":1,"id":`)
	must(t, r.run(nil))
	must(t, r.run(newRows[:1]))
	if !slices.ContainsFunc(r.stored(), func(s sink.Stored) bool { return slices.Equal(r.scan(s.Handle), oldRows) }) {
		t.Fatalf("the old version is not among %v", r.stored())
	}
	aside, _ := filepath.Glob(r.dateFiles.EntryPath() + ".corrupt-*")
	if len(aside) != 1 || string(readTree(t, r.dateFiles.Dir)[filepath.Base(aside[0])]) != `{"format":1,"id":` {
		t.Fatalf("the corrupt entry should be set aside, and there is %q", aside)
	}
}

func TestExchangeThatMisreports(t *testing.T) {
	for name, c := range map[string]struct {
		exchange func(a, b string) error
		kind     fault.Kind
		shows    []row
	}{
		"Refused":          {func(_, _ string) error { return syscall.EXDEV }, fault.Storage, oldRows},
		"DoneYetAnError":   {func(a, b string) error { return errors.Join(exchange(a, b), syscall.EIO) }, "", newRows},
		"RenameInDisguise": {func(a, b string) error { return errors.Join(os.RemoveAll(b), os.Rename(a, b)) }, "", newRows},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			must(t, r.run(oldRows))
			probed := name != "RenameInDisguise"
			r.sink.disk.exchange, r.sink.probed = c.exchange, probed
			if err := r.run(newRows); c.kind != "" {
				fails(t, err, c.kind, "one filesystem")
			} else if must(t, err); !slices.Equal(r.scan(r.resolved().Retired[0].Home), oldRows) {
				t.Fatal("the old version was lost")
			}
			r.shows(c.shows)
			if g := r.open("conformance", "out/{run_id}").Guarantee(); g.Atomic != probed || (g.Warnings == nil) != probed {
				t.Fatalf("the guarantee is %+v", g)
			}
		})
	}
}

func TestFailingDiskIsNotTakenForOneWithoutExchange(t *testing.T) {
	for _, failure := range []error{syscall.EIO, syscall.ENOSPC} {
		r := newRig(t)
		must(t, r.run(oldRows))
		r.sink.disk.exchange, r.sink.probed = func(_, _ string) error { return failure }, false
		if err := r.run(newRows); !errors.Is(err, failure) {
			t.Fatalf("the run ends with %v, not %v", err, failure)
		}
		r.shows(oldRows)
		r.sink.disk.exchange = exchange
		must(t, r.run(newRows))
		if g := r.sink.Guarantee(); !g.Atomic {
			t.Fatalf("after %v, the guarantee is %+v", failure, g)
		}
	}
}

func TestStagingAlteredAfterClearIsNotPublished(t *testing.T) {
	r := newRig(t)
	must(t, r.run(oldRows))
	a := attempt(newRows)
	r.do(a.Begin, a.Stage, a.Clear)
	flip(t, filepath.Join(r.dateFiles.VersionDir(a.Plan.Next.Home), nyFile))
	fails(t, a.Write(t.Context(), r.sink), fault.Moved)
	r.shows(oldRows)
	r.do(a.Run)
	r.shows(newRows)
}

func flip(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 1
	write(t, path, string(data))
}

func TestAttemptSweptWhileStagingLeavesNothing(t *testing.T) {
	for _, step := range []string{"made the staging folder", "staged a file", "synced the staging folder"} {
		r := newRig(t)
		overtake := sync.OnceValue(func() error { return r.run(newRows) })
		err := attempt(oldRows).Run(sink.Observe(t.Context(), func(at string) {
			if at == step {
				_ = overtake()
			}
		}), r.sink)
		must(t, overtake())
		fails(t, err, fault.Superseded)
		r.shows(newRows)
		if left := names(t, r.dateFiles.Dir); len(left) != 3 || len(r.stored()) > 0 {
			t.Fatalf("after %q the ledger holds %q, want the entry, the lock and one manifest", step, left)
		}
	}
}

func TestLockIsAwaitedAndNeverStolen(t *testing.T) {
	r := newRig(t)
	_, err := r.sink.Update(t.Context(), day, func(*ledger.Entry) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ctx = sink.Observe(ctx, func(step string) {
			if strings.HasPrefix(step, "waiting") {
				cancel()
			}
		})
		if err := attempt(oldRows).Run(ctx, r.sink); !errors.Is(err, context.Canceled) {
			t.Errorf("a waiter ended with %v", err)
		}
		other := attempt(oldRows)
		other.Day = 2
		return other.Run(t.Context(), r.sink)
	})
	must(t, err)
}
