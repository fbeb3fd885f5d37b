package alert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/idemdata/idem/internal/period"
)

// march is a daily pipeline in March 2024, whose dates are due at 06:00.
type march struct {
	*testing.T
	state  State
	health map[int]Health
	// first is its first day, and 0 while it has none.
	first int
	// err is the ledger's, and sourceErr the source's.
	err, sourceErr error
}

func (*march) Calendar() period.Calendar        { return period.Calendar{Unit: period.Day, Zone: time.UTC} }
func (*march) Due(date period.Period) time.Time { return date.End.Add(6 * time.Hour) }

func (m *march) Health(_ context.Context, date period.Period) (Health, error) {
	return m.health[date.Start.Day()], errors.Join(m.err, m.sourceErr)
}

func (m *march) Presence(_ context.Context, date period.Period) (Health, error) {
	if health := m.health[date.Start.Day()]; health != Wrong {
		return health, m.err
	}
	return Right, m.err
}

func (m *march) FirstDue(context.Context) (period.Period, error) {
	if m.first == 0 {
		return period.Period{}, nil
	}
	return m.Calendar().At(on(m.first, 0)), nil
}

func on(day, hour int) time.Time { return time.Date(2024, 3, day, hour, 0, 0, 0, time.UTC) }

func failure(day int, reason, backfill string) Failure {
	return Failure{Date: on(day, 0).Format(time.DateOnly), Reason: reason, Backfill: backfill}
}

// expect updates the state, which goes through JSON as it does in use, and compares the new messages.
func (m *march) expect(now time.Time, want string, failures ...Failure) time.Time {
	m.Helper()
	due := m.state.Update(m.Context(), "p", m, failures, true, now)
	var got []string
	for _, message := range m.state.Outbox {
		got = append(got, strings.ReplaceAll(fmt.Sprint(message.Body.Event, message.Body.Dates), "2024-03-", ""))
	}
	if strings.Join(got, " ") != want {
		m.Errorf("at %v: got %q, want %q", now, got, want)
	}
	m.state.Outbox = nil
	stored, _ := json.Marshal(m.state)
	m.state = State{}
	if err := json.Unmarshal(stored, &m.state); err != nil {
		m.Fatal(err)
	}
	return due
}

func TestAFeedThatStaysAwayIsOneIncident(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{1: Right}}
	if due := m.expect(on(3, 5), ""); !due.Equal(on(3, 6)) {
		t.Errorf("the next date is due at %v", due)
	}
	m.expect(on(3, 6), "late[02]")
	m.expect(on(4, 7), "")
	m.health[2] = Right
	m.expect(on(4, 8), "")
	m.health[3] = Right
	m.expect(on(4, 9), "recovered[02 03]")
	m.expect(on(4, 10), "")
}

func TestADateThatNeverComesHidesNoLaterIncident(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{2: Right}}
	m.expect(on(3, 7), "late[01]")
	m.expect(on(4, 7), "late[03]")
	m.health[3] = Right
	m.expect(on(4, 8), "recovered[03]")
	m.health[1] = Void
	m.expect(on(4, 9), "")
	if len(m.state.Incidents) > 0 {
		t.Errorf("still open: %+v", m.state.Incidents)
	}
}

func TestFailuresJoinByCauseAndByBackfill(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{}}
	for day := 1; day <= 31; day++ {
		m.health[day] = Wrong
	}
	m.expect(on(20, 0), "failed[01 05]", failure(1, "a", "x"), failure(5, "b", "x"))
	m.expect(on(20, 3), "", failure(1, "a", "y"), failure(2, "a", "y"))
	m.expect(on(20, 6), "failed[03] failed[09]", failure(3, "c", ""), failure(9, "a", ""))
	m.expect(on(20, 6), "", failure(12, "a", ""))
	m.health[3], m.health[15] = Right, Right
	m.expect(on(20, 7), "recovered[03]", failure(15, "mended since", ""))
}

func TestAFailedDateIsNotAlsoLateButALateOneMayFail(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{2: Right}}
	m.expect(on(2, 2), "failed[01]", failure(1, "a", ""))
	m.expect(on(4, 7), "late[03]")
	m.expect(on(4, 8), "failed[03]", failure(3, "b", ""))
	m.health[3] = Right
	m.expect(on(4, 9), "recovered[03]")
}

func TestAnUnreadableLedgerMakesADateLateAfterAWhile(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{1: Right}, err: errors.New("connection refused")}
	m.expect(on(2, 6), "")
	m.expect(on(2, 7), "late[01]")
	m.err = nil
	m.expect(on(2, 8), "recovered[01]")
}

func TestASourceThatIsAwayMakesNoPublishedDateLate(t *testing.T) {
	m := &march{T: t, first: 1, health: map[int]Health{1: Right}, sourceErr: errors.New("connection refused")}
	m.expect(on(2, 6), "")
	m.expect(on(2, 7), "")
	m.expect(on(3, 7), "late[02]")
	m.health[2] = Right
	m.expect(on(3, 8), "recovered[02]")
}

func TestANewPipelineIsLateOnlyForItsOwnTime(t *testing.T) {
	m := &march{T: t, health: map[int]Health{}}
	m.expect(on(5, 1), "")
	m.expect(on(5, 7), "")
	m.expect(on(6, 7), "late[05]")
	m.first, m.health[6] = 6, Right
	if m.expect(on(7, 7), ""); len(m.state.Incidents) > 0 {
		t.Errorf("status no longer shows the date, and yet %+v is open", m.state.Incidents)
	}
}

func TestAHugeIncidentKeepsBothEnds(t *testing.T) {
	m := &march{T: t}
	var failures []Failure
	for day := 1; day <= 300; day++ {
		failures = append(failures, failure(day, "a", "x"))
	}
	m.state.Update(t.Context(), "p", m, failures, false, on(400, 0))
	const want = "idem: p failed for 200 or more dates from 2024-03-01 to 2024-12-25: a. See idem status."
	if len(m.state.Outbox) != 1 || m.state.Outbox[0].Body.Text != want {
		t.Errorf("the messages are %+v", m.state.Outbox)
	}
}

func TestAReasonRepeatsNothingThatMayBeData(t *testing.T) {
	for _, tc := range [][3]string{
		{"Data", `in.csv, line 2: "Ada" is not an int`, "the input cannot be read or transformed"},
		{"Data", "1 check failed\n  check 2 (unique): 3 rows repeat", "it did not pass check 2 (unique)"},
		{"Passing", "dial tcp db.internal: connect: connection refused", "the source, the sink or a worker kept failing (connection refused)"},
	} {
		if got := Reason(tc[0], tc[1]); got != tc[2] {
			t.Errorf("%q: got %q", tc[1], got)
		}
	}
}

func TestAFailedPostTellsNothingOfTheURL(t *testing.T) {
	moved := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusFound))
	defer moved.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	for url, want := range map[string]string{
		moved.URL + "/secret":  "the webhook answered with the status 302",
		closed.URL + "/secret": "the webhook cannot be reached (connection refused)",
		"${HOOK}":              "alerts.webhook: the environment variable HOOK is not set: export it, or no alert can be posted",
	} {
		if err := Post(t.Context(), url, Message{}); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
