package iceberg

import (
	"context"
	"errors"
	"log"
	"net/url"
	"strings"
	"testing"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/testenv/s3test"
)

// storesKey lets a test server keep its connections to S3 between requests.
type storesKey struct{}

// register gives the library's own catalogs, which play another engine here, a way to S3.
func register() {
	handle("s3", func(ctx context.Context, _ *url.URL, _ map[string]string) (iceio.IO, error) {
		stores, ok := ctx.Value(storesKey{}).(*Sink)
		if !ok {
			stores = new(Sink)
		}
		return stores.storage(ctx), nil
	})
	handle("file", func(context.Context, *url.URL, map[string]string) (iceio.IO, error) { return iceio.LocalFS{}, nil })
}

func handle(scheme string, handler iceio.SchemeFactory) {
	iceio.Unregister(scheme)
	iceio.Register(scheme, handler)
}

func TestTheHostsSchemeHandlersAreNeitherUsedNorReplaced(t *testing.T) {
	errHost := errors.New("the host's handler")
	defer register()
	for _, scheme := range []string{"file", "s3"} {
		handle(scheme, func(context.Context, *url.URL, map[string]string) (iceio.IO, error) { return nil, errHost })
	}
	for _, warehouse := range []string{"file://" + t.TempDir(), s3test.Fake(t).Bucket(t)} {
		s := newSite(t, warehouse)
		out := s.open()
		s.publish(out, 1, rowsA)
		s.publish(out, 1, rowsB)
		s.sound(out, sinktest.Day(1))
		s.tidies(t.Context(), false, 0)
		if _, err := iceio.LoadFS(t.Context(), nil, warehouse); !errors.Is(err, errHost) {
			t.Errorf("the handler of %s gives %v", warehouse, err)
		}
	}
}

// The library's SQL catalog warns of the older layout in the standard log, once a
// process. So this must be the first test to open one: the others that do are parallel.
func TestTheHostsLogIsLeftAlone(t *testing.T) {
	s := newSite(t, "")
	s.execute(`ALTER TABLE iceberg_tables DROP COLUMN iceberg_type`)
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	out := s.open()
	s.publish(out, 1, rowsA)
	if log.Writer() != &logged || logged.Len() > 0 {
		t.Errorf("the log goes to a %T, and has %q", log.Writer(), logged.String())
	}
	s.shows(1, rowsA)
	if !strings.Contains(logged.String(), "legacy V0 schema") {
		t.Errorf("the library's own warning is filtered or used up: the log has %q", logged.String())
	}
}
