package engine

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/alert"
	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/ledger"
)

const nightly = "\nschedule: {cron: 0 2 * * *}"

// clock sets the job's clock to a time in March 2024, in UTC, such as "02 15:04".
func (p *fixture) clock(text string) time.Time {
	p.Helper()
	now, err := time.Parse("2006-01-02 15:04", "2024-03-"+text)
	p.must(err)
	p.job.Now = func() time.Time { return now }
	return now
}

func TestADateIsLateFromWhenItIsDue(t *testing.T) {
	for name, c := range map[string]struct{ definition, due string }{
		"an hour after its firing": {perDate + nightly, "02 03:00"},
		"a firing at midnight":     {perDate + "\nschedule: {cron: 0 0 * * *}", "02 01:00"},
		"in the pipeline's zone":   {perDate + nightly + "\ntimezone: America/New_York", "02 08:00"},
		"after the wait for input": {"source: {path: 'in/{date}.csv', wait: 3h}\nsink: {path: 'out/{run_id}'}" + nightly, "02 06:00"},
		"no firing at the weekend": {perDate + "\nschedule: {cron: 0 2 * * 1-5}", "04 03:00"},
		"a deadline comes first":   {perDate + nightly + "\nalerts: {deadline: 30m}", "02 00:30"},
		"a deadline needs no cron": {perDate + "\nalerts: {deadline: 6h}", "02 06:00"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.definition)
			due := p.clock(c.due)
			if since := p.is(d1, Missing).LateSince; !since.Equal(due) {
				t.Errorf("it is late since %v, want %v", since, due)
			}
			p.job.Now = func() time.Time { return due.Add(-time.Second) }
			if p.is(d1, Missing).Late() {
				t.Error("it is late before it is due")
			}
			p.clock(c.due)
			p.write("in/"+d1+".csv", "id | 1")
			p.publish(d1)
			if p.is(d1, OK).Late() {
				t.Error("it is late although it is published")
			}
		})
	}
}

func TestAFollowerIsDueAnHourAfterWhatItNeeds(t *testing.T) {
	for name, c := range map[string]struct{ upstream, reader, due string }{
		"a cron":       {nightly, "", "02 04:00"},
		"a deadline":   {"\nalerts: {deadline: 6h}", "", "02 07:00"},
		"a window":     {nightly, ", window: 0..2", "04 04:00"},
		"nothing says": {},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProject(t, perDate+c.upstream).reader("source: {pipeline: test" + c.reader + "}\nschedule: {follow: true}")
			var want time.Time
			if c.due != "" {
				want = r.clock(c.due)
			}
			if got := r.job.Due(r.date(d1)); !got.Equal(want) {
				t.Errorf("it is due at %v, want %v", got, want)
			}
		})
	}
}

func TestAlertsAgreeWithStatus(t *testing.T) {
	p := newProject(t, perDate)
	p.interrupt(p.cleared(), "exchanged the folders")
	for _, step := range []struct {
		mend func()
		want alert.Health
	}{
		{func() {}, alert.Wrong},
		{func() { p.gc(0, false) }, alert.Right},
		{func() {
			p.write("in/"+d1+".csv", "id | 2 | 3,4")
			p.fails(d1, fault.Data)
		}, alert.Wrong},
		{func() {
			p.must(os.Remove(p.path("in/" + d1 + ".csv")))
			p.is(d1, InputGone)
		}, alert.Wrong},
		{func() { // the cause goes away without another run
			p.write("in/"+d1+".csv", "id | 2")
			p.is(d1, OK)
		}, alert.Right},
	} {
		step.mend()
		if got, err := p.job.Health(t.Context(), p.date(d1)); got != step.want || err != nil {
			t.Errorf("its health is %v, want %v: %v", got, step.want, err)
		}
	}
}

func TestALookGivesUpOnASinkThatHangs(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it lets clients connect, and never answers
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://"+silent.Addr().String())
	p := &fixture{T: t, dir: t.TempDir()}
	p.define("source: {path: in.csv}\nsink: {path: 's3://bucket/{date}'}\ntimeout: 1s")
	_, _, _, err = p.job.KnownRange(t.Context(), d1, d1, time.Now())
	p.wantError(err, fault.Transient, "no answer within 1s")
}

func TestSomeDatesAreNeverLate(t *testing.T) {
	for name, c := range map[string]struct {
		definition string
		state      State
	}{
		"nothing says when": {perDate, Missing},
		"before start":      {perDate + nightly + "\nstart: " + d2, Missing},
		"expired":           {"source: {path: 'in/{date}.csv'}\nsink: {path: 'out/{run_id}', retain: 2}" + nightly, Expired},
		"a missed snapshot": {"source: {path: in.csv, snapshot: true}\nsink: {path: 'out/{run_id}'}" + nightly, Missing},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.definition)
			p.at(20)
			if s := p.is(d1, c.state); s.Late() {
				t.Errorf("it is late since %v", s.LateSince)
			}
		})
	}
}

func TestARunThatGaveUpOnItsInputMakesTheDateLateAtOnce(t *testing.T) {
	p := newProject(t, "source: {path: 'in/{date}.csv', wait: 3h}\nsink: {path: 'out/{run_id}'}"+nightly)
	during, after := p.clock("02 02:30"), p.clock("02 05:00")
	for _, c := range []struct {
		failure ledger.Failure
		want    time.Time
	}{
		{ledger.Failure{At: after, NotArrived: true}, after},
		{ledger.Failure{At: during, NotArrived: true}, time.Time{}},
		{ledger.Failure{At: after}, time.Time{}},
	} {
		if got := p.job.lateSince(p.date(d1), ledger.Entry{Failure: &c.failure}); !got.Equal(c.want) {
			t.Errorf("after %+v it is late since %v, want %v", c.failure, got, c.want)
		}
	}
}

func TestTheWatchedRangeHoldsTheDatesForWhichNothingRan(t *testing.T) {
	p := newProject(t, perDate)
	watches := func(definition, now, to, want string) {
		t.Helper()
		p.define(perDate + definition)
		first, last, found, err := p.job.WatchedRange(t.Context(), "", to, p.clock(now))
		p.must(err)
		got := ""
		if found {
			got = first.String() + " " + last.String()
		}
		if got != want {
			t.Errorf("with %q, the range is %q, want %q", definition, got, want)
		}
	}
	watches("", "09 12:00", "", "")
	watches(nightly, "09 12:00", "", "2024-03-08 2024-03-08")
	watches(nightly, "09 02:30", "", "2024-03-07 2024-03-08")
	watches("\nalerts: {deadline: 20h}", "09 12:00", "", "2024-03-07 2024-03-07")

	p.write("in/"+d1+".csv", "id | 1")
	p.publish(d1)
	watches("", "09 12:00", "", "2024-03-01 2024-03-01")
	watches(nightly, "09 12:00", "", "2024-03-01 2024-03-08")
	watches(nightly, "09 12:00", d2, "2024-03-01 2024-03-02")
}

func TestAnOpenCommitIsAFailureOnlyOnceItsRunIsSilent(t *testing.T) {
	p := newProject(t, perDate)
	p.interrupt(p.cleared(), "exchanged the folders")
	s := p.is(d1, Failed)
	if s.HasFailed() {
		t.Error("a commit that has just begun counts as failed")
	}
	s.Entry.Failure = &ledger.Failure{At: time.Now()}
	if p.job.commitIsAlive(s.Entry) {
		t.Error("a commit that has met an error counts as alive")
	}
	p.job.Now = func() time.Time { return time.Now().Add(commitTime) }
	if !p.is(d1, Failed).HasFailed() {
		t.Error("a commit that has long been silent does not count as failed")
	}
}
