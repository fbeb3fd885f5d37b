//go:build linux

package torture

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/idemdata/idem/internal/testenv/s3test"
)

// bucket is Parquet folders on MinIO. idem reaches it through a proxy, and the reader directly.
type bucket struct {
	arena     *arena
	client    *s3.Client
	name      string
	fullUntil atomic.Int64
	dates     [dateCount]bucketDate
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
	minio := s3test.MinIO(t)
	b := &bucket{arena: a, client: minio.Client, name: strings.TrimPrefix(minio.Bucket(t), "s3://")}
	for date := range b.dates {
		b.dates[date].known = map[*process]string{}
	}
	proxy := minio.Proxy(t)
	proxy.Inject(b.serve)
	a.env = append(a.env, "AWS_ENDPOINT_URL="+proxy.URL)
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"} {
		a.env = append(a.env, name+"="+os.Getenv(name))
	}
	return b
}

func (b *bucket) settings(definition int64) string {
	return `path: "s3://` + b.name + `/out/{run_id}"` + partitioning(definition)
}

func (*bucket) depths() map[moment]int {
	return map[moment]int{staging: 3, ledger: 3, commit: 4, tidying: 1}
}

func (b *bucket) fillFor(d time.Duration) { b.fullUntil.Store(time.Now().Add(d).UnixNano()) }
func (b *bucket) everLate(date int) bool  { return b.dates[date].late.Load() > 0 }

var (
	appName    = regexp.MustCompile(`app/(\S+)`)
	deletedKey = regexp.MustCompile(`<Key>(.*?)</Key>`)
)

func (b *bucket) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	// A request that has been sent arrives, whatever becomes of its sender.
	r = r.WithContext(b.arena.ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	key := strings.TrimPrefix(r.URL.Path, "/"+b.name+"/")
	if m := deletedKey.FindSubmatch(body); m != nil && r.URL.Query().Has("delete") {
		key = string(m[1])
	}
	s := step{what: r.Method + " " + key, date: dateIn(key)}
	if m := appName.FindStringSubmatch(r.UserAgent()); m != nil {
		s.process = b.arena.processNamed(m[1])
	}
	switch {
	case r.Method == http.MethodGet, r.Method == http.MethodHead, s.date == noDate:
	case strings.HasPrefix(key, "out/"):
		s.moment = commit
	case key == entryPath(s.date):
		s.moment = ledger
	case r.Method == http.MethodPut:
		s.moment = staging
	case folderHandle.MatchString(key):
		s.moment = tidying
	}
	v := b.arena.step(s)
	if v == refuse {
		panic(http.ErrAbortHandler)
	}
	if r.Method == http.MethodPut && time.Now().UnixNano() < b.fullUntil.Load() {
		s3test.Refuse(http.StatusInsufficientStorage, "XMinioStorageFull")(w, r, nil)
		return
	}
	reply := httptest.NewRecorder()
	if s.date != noDate && (s.moment == commit || key == entryPath(s.date)) {
		b.forwardInOrder(s, reply, r, body, server)
	} else {
		server.ServeHTTP(reply, r)
	}
	if v == loseReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func (b *bucket) forwardInOrder(s step, reply *httptest.ResponseRecorder, r *http.Request, body []byte, server http.Handler) {
	d := &b.dates[s.date]
	d.Lock()
	defer d.Unlock()
	if s.moment == commit && d.isLate(s.process, r.Header.Get("X-Amz-Copy-Source")) {
		b.arena.notef("%s is late with %s", s.process.name, s.what)
		b.arena.tally.add("late writes", "to a published folder", 1)
		d.late.Add(1)
		d.suspect.Store(true)
		d.lateDuringIntent = d.entry.Intent != nil
	}
	if server.ServeHTTP(reply, r); s.moment == commit || reply.Code != http.StatusOK {
		return
	}
	d.known[s.process] = reply.Header().Get("ETag")
	if s.moment == ledger {
		intent := d.entry.Intent
		d.etag, d.entry = d.known[s.process], storedEntry{}
		b.arena.check(json.Unmarshal(body, &d.entry))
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

func (b *bucket) list(ctx context.Context, prefix string) (objects []types.Object, err error) {
	for pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Contents...)
	}
	return objects, nil
}

// get returns nil if there is no such object.
func (b *bucket) get(ctx context.Context, key string) ([]byte, error) {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	return io.ReadAll(object.Body)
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
