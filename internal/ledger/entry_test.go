package ledger

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/idemdata/idem/internal/fault"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	m.Run()
}

func plan(f Fence, content string, keep int) Plan {
	return Plan{Fence: f, Keep: keep, Next: Version{Fence: f, Home: f.NewStaging(), Output: Output{Digest: content}}}
}

// publish runs a date that holds found, which is empty for nothing.
func publish(e *Entry, found, content string, keep int) Plan {
	p := plan(e.Issue(fmt.Sprint("run ", e.Issued)), content, keep)
	var output *Output
	if found != "" {
		output = &Output{Digest: found}
	}
	e.Intend(p, output)
	e.Commit()
	return p
}

func wantRetired(t *testing.T, e *Entry, want string) {
	t.Helper()
	var got []string
	for _, v := range e.Retired {
		got = append(got, v.Output.Digest+map[bool]string{true: "!"}[v.Damaged]+map[bool]string{true: "?"}[v.Unmanaged])
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("%q is retired, want %q", got, want)
	}
}

func wantKind(t *testing.T, err error, want fault.Kind) {
	t.Helper()
	if fault.KindOf(err) != want || (err == nil) != (want == "") {
		t.Fatalf("got %v of kind %q, want kind %q", err, fault.KindOf(err), want)
	}
}

func TestOneFenceARun(t *testing.T) {
	var e Entry
	a, b := e.Issue("a"), e.Issue("b")
	if e.Issue("a") != a || b.N != a.N+1 || b.Ledger != a.Ledger || new(Entry).Issue("a").Ledger == a.Ledger {
		t.Fatalf("the fences are %v and %v", a, b)
	}
	wantKind(t, e.Admit(a), "") // taking a fence shuts out nobody
	for i := range 100 {
		e.Issue(fmt.Sprint(i))
	}
	if len(e.Tickets) != ticketsKept {
		t.Fatalf("%d tickets are kept", len(e.Tickets))
	}
}

func TestWhoIsShutOut(t *testing.T) {
	var e Entry
	older, own, newer := e.Issue("older"), e.Issue("own"), e.Issue("newer")
	e.Intend(plan(own, "x", 1), nil)
	e.Abandon()
	wantKind(t, e.Admit(older), fault.Superseded)
	wantKind(t, e.Admit(own), "")

	e.Failure = &Failure{}
	e.Finish(own)
	wantKind(t, e.Admit(own), fault.Superseded)
	wantKind(t, e.Admit(newer), "")
	if !e.Done(own) || e.Done(older) || e.Done(newer) || e.Done(Fence{"another", own.N}) || e.Failure != nil {
		t.Fatalf("only one run is done in %+v", e)
	}
	e.Floor = e.Issued + 1
	wantKind(t, e.Admit(newer), fault.Superseded)
	wantKind(t, e.Admit(e.Issue("next")), "")
}

func TestFenceOfALostEntry(t *testing.T) {
	lost := new(Entry).Issue("run")
	var e Entry
	wantKind(t, e.Admit(lost), fault.Moved)
	publish(&e, "", "x", 1)
	wantKind(t, e.Admit(lost), fault.Superseded)
	if e.Done(lost) || e.Garbage(lost.Retiring()) {
		t.Fatal("a lost entry's numbers must count for nothing")
	}
}

func TestReapedRunStartsAgain(t *testing.T) {
	var e Entry
	f := e.Issue("run")
	if e.Touch(f, time.Unix(7, 0)); e.Tickets[0].Seen != 7 {
		t.Fatalf("the ticket is %+v", e.Tickets[0])
	}
	e.Reaped = f.N
	wantKind(t, e.Admit(f), fault.Moved)
	again := e.Issue("run")
	if wantKind(t, e.Admit(again), ""); !e.Garbage(f.NewStaging()) || e.Garbage(again.NewStaging()) || e.Issue("run") != again {
		t.Fatalf("only the staging of %v is garbage, not that of %v", f, again)
	}
}

func TestWhatIsRetired(t *testing.T) {
	var e Entry
	publish(&e, "theirs", "a", 2)
	wantRetired(t, &e, "theirs?")
	first := publish(&e, "a", "b", 2)
	again := publish(&e, "b", "b", 2)
	wantRetired(t, &e, "a theirs?")
	if e.Current.Fence != first.Fence || e.Current.Home != again.Next.Home || !e.Done(again.Fence) {
		t.Fatalf("the same content should stay the same version: %+v", e.Current)
	}
	publish(&e, "cut", "b", 2)
	publish(&e, "cut more", "b", 2)
	wantRetired(t, &e, "cut more! a theirs?")
	publish(&e, "b", "c", 1)
	wantRetired(t, &e, "b cut more!")
	publish(&e, "c", "d", 0)
	wantRetired(t, &e, "")
}

func TestRollbackHoldsTheDate(t *testing.T) {
	var e Entry
	publish(&e, "", "a", 2)
	publish(&e, "a", "b", 2)
	back := plan(e.Issue("rollback"), "a", 2)
	back.Restores = e.Retired[0].Home
	e.Intend(back, &Output{Digest: "b"})
	e.Commit()
	if wantRetired(t, &e, "b"); !e.Held || !e.Garbage(back.Restores) {
		t.Fatalf("after a rollback the entry is %+v", e)
	}
	if publish(&e, "a", "c", 2); e.Held {
		t.Fatal("a run should release the date")
	}
}

// S3 sweeps without a lock, which is safe only if these hold.
func TestGarbageStaysGarbageAndLaterRunsWin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e Entry
		var plans []Plan
		var handles, garbage []Handle
		var winner int64
		commit := func() {
			if e.Intent != nil {
				if e.Intent.Fence.N <= winner {
					t.Fatalf("run %d commits after run %d", e.Intent.Fence.N, winner)
				}
				winner = e.Intent.Fence.N
				e.Commit()
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"stage": func(t *rapid.T) {
				commit()
				p := plan(e.Issue(rapid.StringMatching("[a-z]").Draw(t, "run")), rapid.StringMatching("[abc]").Draw(t, "content"), rapid.IntRange(0, 2).Draw(t, "keep"))
				plans, handles = append(plans, p), append(handles, p.Next.Home, p.Fence.Retiring())
			},
			"clear": func(t *rapid.T) {
				if commit(); len(plans) == 0 {
					return
				}
				var found *Output
				if e.Current != nil {
					found = &e.Current.Output
				}
				if p := rapid.SampledFrom(plans).Draw(t, "plan"); e.Admit(p.Fence) == nil {
					e.Intend(p, found)
				}
			},
			"write":   func(*rapid.T) { commit() },
			"abandon": func(*rapid.T) { e.Abandon() },
			"reap":    func(*rapid.T) { commit(); e.Reaped = e.Issued },
			"": func(t *rapid.T) {
				for _, h := range garbage {
					if !e.Garbage(h) {
						t.Fatalf("%s was garbage, and is needed again", h)
					}
				}
				garbage = slices.DeleteFunc(slices.Clone(handles), func(h Handle) bool { return !e.Garbage(h) })
			},
		})
	})
}
