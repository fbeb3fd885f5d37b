//go:build linux

package torture

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/idemdata/idem/internal/testenv/s3test"
)

// store is a bucket on MinIO. idem reaches it through a proxy, and the reader directly.
type store struct {
	arena     *arena
	tenant    tenant
	client    *s3.Client
	name      string
	fullUntil atomic.Int64
}

// tenant is the sink whose files are in a store.
type tenant interface {
	momentOfWrite(p *process, method, key string) moment
	// forward calls send, which passes the request on and returns the reply.
	forward(s step, r request, send func() *httptest.ResponseRecorder)
}

type request struct {
	key, copyOf string
	body        []byte
}

func newStore(t *testing.T, a *arena, of tenant) *store {
	minio := s3test.MinIO(t)
	a.store = &store{arena: a, tenant: of, client: minio.Client, name: strings.TrimPrefix(minio.Bucket(t), "s3://")}
	proxy := minio.Proxy(t)
	proxy.Inject(a.store.serve)
	a.env = append(a.env, "AWS_ENDPOINT_URL="+proxy.URL)
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"} {
		a.env = append(a.env, name+"="+os.Getenv(name))
	}
	return a.store
}

func (st *store) fillFor(d time.Duration) { st.fullUntil.Store(time.Now().Add(d).UnixNano()) }

var (
	appName    = regexp.MustCompile(`app/(\S+)`)
	deletedKey = regexp.MustCompile(`<Key>(.*?)</Key>`)
)

func (st *store) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	// A request that has been sent arrives, whatever becomes of its sender.
	r = r.WithContext(st.arena.ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	key := strings.TrimPrefix(r.URL.Path, "/"+st.name+"/")
	if m := deletedKey.FindSubmatch(body); m != nil && r.URL.Query().Has("delete") {
		key = string(m[1])
	}
	s := step{what: r.Method + " " + key, date: dateIn(key), request: true}
	if m := appName.FindStringSubmatch(r.UserAgent()); m != nil {
		s.process = st.arena.processNamed(m[1])
	}
	if s.process != nil && r.Method != http.MethodGet && r.Method != http.MethodHead {
		s.moment = st.tenant.momentOfWrite(s.process, r.Method, key)
	}
	v := st.arena.step(s)
	if v == refuse {
		panic(http.ErrAbortHandler)
	}
	if r.Method == http.MethodPut && time.Now().UnixNano() < st.fullUntil.Load() {
		s3test.Refuse(http.StatusInsufficientStorage, "XMinioStorageFull")(w, r, nil)
		return
	}
	reply := httptest.NewRecorder()
	st.tenant.forward(s, request{key, r.Header.Get("X-Amz-Copy-Source"), body}, func() *httptest.ResponseRecorder {
		server.ServeHTTP(reply, r)
		return reply
	})
	if v == loseReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func (st *store) list(ctx context.Context, prefix string) (objects []types.Object, err error) {
	for pages := s3.NewListObjectsV2Paginator(st.client, &s3.ListObjectsV2Input{Bucket: &st.name, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Contents...)
	}
	return objects, nil
}

// get returns nil if there is no such object.
func (st *store) get(ctx context.Context, key string) ([]byte, error) {
	object, err := st.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &st.name, Key: &key})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	return io.ReadAll(object.Body)
}
