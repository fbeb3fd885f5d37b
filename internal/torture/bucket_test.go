//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// bucket is Parquet folders on MinIO.
type bucket struct {
	*store
	dates [dateCount]bucketDate
}

// bucketDate follows a date's requests, to tell which writes to its folder are
// late: sent on the strength of an entry that has since been replaced. S3 cannot
// refuse those, and the sink promises only that their sender, or the next run, mends the folder.
type bucketDate struct {
	// Mutex puts the entry's requests and the folder's writes in one order.
	sync.Mutex
	etag  string
	entry storedEntry
	// known holds the entry's ETag as each process last saw it.
	known map[*process]string
	// late counts the late writes. The folder is suspect from each until the next commit.
	late    atomic.Int64
	suspect atomic.Bool
	// lateDuringIntent says that the commit under way may have been checked before the write landed.
	lateDuringIntent bool
}

func newBucket(t *testing.T, a *arena) target {
	b := &bucket{}
	b.store = newStore(t, a, b)
	for date := range b.dates {
		b.dates[date].known = map[*process]string{}
	}
	return b
}

func (b *bucket) settings(definition int64) string {
	return `path: "s3://` + b.name + `/out/{run_id}"` + partitioning(definition)
}

func (*bucket) depths() map[moment]int {
	return map[moment]int{staging: 3, ledger: 3, commit: 4, tidying: 1}
}

// window is the put that records the intent.
func (*bucket) window() place { return place{ledger, 1} }

func (b *bucket) everLate(date int) bool { return b.dates[date].late.Load() > 0 }

func (*bucket) momentOfWrite(_ *process, method, key string) moment {
	switch date := dateIn(key); {
	case date == noDate:
	case strings.HasPrefix(key, "out/"):
		return commit
	case key == entryPath(date):
		return ledger
	case method == http.MethodPut:
		return staging
	case folderHandle.MatchString(key):
		return tidying
	}
	return ""
}

func (b *bucket) forward(s step, r request, send func() *httptest.ResponseRecorder) {
	if s.date == noDate || s.moment != commit && r.key != entryPath(s.date) {
		send()
		return
	}
	d := &b.dates[s.date]
	d.Lock()
	defer d.Unlock()
	if s.moment == commit && d.isLate(s.process, r.copyOf) {
		b.arena.notef("%s is late with %s", s.process.name, s.what)
		b.arena.tally.add("late writes", "to a published folder", 1)
		d.late.Add(1)
		d.suspect.Store(true)
		d.lateDuringIntent = d.entry.Intent != nil
	}
	reply := send()
	if s.moment == commit || reply.Code != http.StatusOK {
		return
	}
	d.known[s.process] = reply.Header().Get("ETag")
	if s.moment == ledger {
		intent := d.entry.Intent
		d.etag, d.entry = d.known[s.process], storedEntry{}
		b.arena.check(json.Unmarshal(r.body, &d.entry))
		if intent != nil && d.entry.Intent == nil {
			if !d.lateDuringIntent && d.entry.Current != nil && d.entry.Current.Home == intent.Next.Home {
				d.suspect.Store(false)
			}
			d.lateDuringIntent = false
		}
	}
}

func (d *bucketDate) isLate(sender *process, source string) bool {
	// The ETag alone cannot tell two attempts in one worker apart.
	intent := d.entry.Intent
	return d.known[sender] != d.etag || intent == nil ||
		source != "" && !strings.Contains(source, intent.Next.Home) && !strings.Contains(source, intent.Retire.Home)
}

// markedAt returns when the marker was put, or zero. A listing tells that to the millisecond.
func (b *bucket) markedAt(ctx context.Context, folder string) (time.Time, error) {
	objects, err := b.list(ctx, folder+marker)
	if len(objects) == 0 {
		return time.Time{}, err
	}
	return *objects[0].LastModified, nil
}

// read does as the manual says: it wants the same marker before and after.
func (b *bucket) read(ctx context.Context, date int) (reading, error) {
	d, folder := &b.dates[date], "out/"+runID(date)+"/"
	late, suspect := d.late.Load(), d.suspect.Load()
	before, beforeErr := b.markedAt(ctx, folder)
	objects, err := b.list(ctx, folder)
	files := map[string][]byte{}
	for _, o := range objects {
		if name := strings.TrimPrefix(*o.Key, folder); name != marker && err == nil {
			if files[name], err = b.get(ctx, *o.Key); files[name] == nil {
				delete(files, name)
			}
		}
	}
	after, afterErr := b.markedAt(ctx, folder)
	r, decodeErr := readFolder(files)
	switch {
	case suspect || d.suspect.Load() || d.late.Load() != late:
		r.mix = lateWrite
	case before.IsZero() && len(objects) == 0 && !d.begun():
		r.absent = true
	case before.IsZero() || !before.Equal(after):
		r.mix = "without " + marker
	}
	return r, errors.Join(beforeErr, err, afterErr, decodeErr)
}

const lateWrite = "after a late write"

// begun reports whether the date is published, or on its way there.
func (d *bucketDate) begun() bool {
	d.Lock()
	defer d.Unlock()
	return d.entry.Current != nil || d.entry.Intent != nil
}

// acquit ends the suspicion of a date that has been verified at rest.
func (b *bucket) acquit(date int) { b.dates[date].suspect.Store(false) }

func (b *bucket) entry(date int) ([]byte, error) { return b.get(b.arena.ctx, entryPath(date)) }

func (b *bucket) leftovers(handles map[string]bool) (left []string, err error) {
	objects, err := b.list(b.arena.ctx, "")
	for _, o := range objects {
		if isLeftover(*o.Key, handles) {
			left = append(left, *o.Key)
		}
	}
	return left, err
}
