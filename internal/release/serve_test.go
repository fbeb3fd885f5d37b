package release

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/parquet-go/parquet-go"

	"github.com/idemdata/idem/internal/testenv/s3test"
)

// The sample's data lies in a bucket, so that the paths in its histories lead to it on any machine.
const (
	bucket        = "sample"
	servePipeline = `timezone: America/New_York
source: {path: "s3://sample/in/{date}.csv", columns: {id: int}}
transform: [filter: id > 0]
sink: {path: "s3://sample/out/{date}"}
schedule: {cron: 0 2 * * *, lookback: 1}
`
	serveDays = 6
)

// The sample is the file and the bucket of an idem serve that was killed during a backfill of six dates.
// Two were published, the third was being staged, the fourth was half committed, and two had not begun.
func TestServeCarriesOn(t *testing.T) {
	eachRelease(t, "serve.zip", writeServeSample, func(t *testing.T, sample []byte) {
		p, store := unpack(t, sample), newBucket(t)
		check(t, fs.WalkDir(os.DirFS(p.dir), bucket, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				store.Put(t, "s3://"+name, p.read(name))
			}
			return err
		}))
		p.serve("p.yaml --no-ui")

		p.await("schedule list --json", `"pipeline":"p"`)
		p.expect("schedule list --json", `"cron":"0 2 * * *"`, `"timezone":"America/New_York"`, `"paused":true`)
		p.expect("schedule set p.yaml --json", `"change":"unchanged"`)

		p.expect("backfill watch p/backfill/2024-03-01..2024-03-06 --json", `"published":6,`, `"failed":0,`, `"rows_written":12,`)
		for day := 1; day <= serveDays; day++ {
			want := []int64{int64(day), int64(100 + day)}
			if got := publishedIDs(t, store, day); !slices.Equal(got, want) {
				t.Errorf("day %d holds the ids %v, want %v", day, got, want)
			}
		}
		p.expectOK("p.yaml", serveDays)

		// The commit that was cut short kept the version before it.
		p.expect("rollback p.yaml --date 2024-03-04")
		if got := publishedIDs(t, store, 4); !slices.Equal(got, []int64{999}) {
			t.Errorf("after a rollback, day 4 holds the ids %v, want 999", got)
		}
	})
}

func writeServeSample(t *testing.T) []byte {
	p, store := &project{T: t, dir: t.TempDir()}, newBucket(t)
	proxy := store.Proxy(t)
	p.write("p.yaml", servePipeline)
	server := p.serve("p.yaml --no-ui")

	// A paused Schedule neither fires nor catches up, whenever the sample is opened.
	p.expect("schedule set p.yaml")
	p.expect("schedule pause p")
	p.await("schedule list --json", `"paused":true`)

	store.Put(t, "s3://sample/in/2024-03-04.csv", []byte("id\n999\n"))
	p.expect("run p.yaml --date 2024-03-04")
	for day := 1; day <= serveDays; day++ {
		store.Put(t, fmt.Sprintf("s3://sample/in/2024-03-%02d.csv", day), fmt.Appendf(nil, "id\n%d\n0\n%d\n", day, 100+day))
	}

	// Two requests are never answered, and so their dates take up both places of the backfill.
	stalled := make(chan struct{}, 2)
	stall := func() s3test.Fault {
		report := sync.OnceFunc(func() { stalled <- struct{}{} })
		return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body) // only then does the context end with the connection
			report()
			<-r.Context().Done()
		}
	}
	staging := s3test.On(http.MethodPut, "/_SUCCESS", stall())
	publishing := s3test.On(http.MethodPut, "/out/2024-03-04/_SUCCESS", stall())
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/2024-03-03/") {
			staging(w, r, next)
		} else {
			publishing(w, r, next)
		}
	})
	p.expect("backfill p.yaml --from 2024-03-01 --to 2024-03-06 --parallel 2 --detach")
	for range 2 {
		select {
		case <-stalled:
		case <-time.After(timeout):
			t.Fatal("the backfill did not make the requests at which it was to be killed")
		}
	}
	stop(server.cmd, os.Kill)

	// Compacting folds the write-ahead log into the file, and drops the free pages.
	db, err := sql.Open("sqlite", filepath.Join(p.dir, "idem-server.db"))
	check(t, err)
	_, err = db.ExecContext(t.Context(), "VACUUM")
	check(t, err)
	check(t, db.Close())
	for name, content := range store.Files(t, "s3://"+bucket) {
		p.write(bucket+"/"+name, string(content))
	}
	return pack(t, p.dir)
}

func newBucket(t *testing.T) *s3test.Server {
	store := s3test.Fake(t)
	_, err := store.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucket)})
	check(t, err)
	return store
}

// publishedIDs reads a day's folder with another Parquet library than idem's.
func publishedIDs(t *testing.T, store *s3test.Server, day int) (ids []int64) {
	type row struct {
		ID int64 `parquet:"id,optional"`
	}
	files := store.Files(t, fmt.Sprintf("s3://sample/out/2024-03-%02d", day))
	if _, marked := files["_SUCCESS"]; !marked {
		t.Errorf("day %d has no _SUCCESS", day)
	}
	delete(files, "_SUCCESS")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		rows, err := parquet.Read[row](bytes.NewReader(files[name]), int64(len(files[name])))
		check(t, err)
		for _, r := range rows {
			ids = append(ids, r.ID)
		}
	}
	return ids
}
