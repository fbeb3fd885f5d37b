package store_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/idemdata/idem/internal/fault"
	"github.com/idemdata/idem/internal/store"
	_ "github.com/idemdata/idem/internal/store/disk"
	_ "github.com/idemdata/idem/internal/store/s3"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/s3test"
)

func TestMain(m *testing.M) {
	cleanUp := testenv.Isolate()
	code := m.Run()
	cleanUp()
	os.Exit(code)
}

func TestStoresWriteAlike(t *testing.T) {
	ctx, pool := t.Context(), new(store.Pool)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, root := range []string{t.TempDir(), s3test.Fake(t).Bucket(t)} {
		s := pool.For(root)
		for _, name := range []string{"/a/b/1", "/a/2", "/ab/3", "/4"} {
			w, err := s.Create(ctx, root+name)
			must(err)
			_, err = io.WriteString(w, name)
			must(errors.Join(err, w.Close()))
		}
		must(s.Delete(ctx, root+"/4", root+"/absent"))
		must(s.DeleteFolder(ctx, root+"/a"))
		must(s.DeleteFolder(ctx, root+"/absent"))
		if left, err := s.List(ctx, root, nil); err != nil || len(left) != 1 {
			t.Errorf("%s holds %v, %v", root, left, err)
		}
		if data, _, err := s.Get(ctx, root+"/ab/3"); err != nil || string(data) != "/ab/3" {
			t.Errorf("%s: read %q, %v", root, data, err)
		}
		if _, _, err := s.Get(ctx, root+"/4"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: a deleted file gives %v", root, err)
		}
	}
}

func TestASchemeWithoutAStoreIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const url = "gs://lake/x"
	_, createErr := new(store.Pool).For(url).Create(t.Context(), url)
	_, openErr := store.OpenBucket(url)
	for _, err := range []error{createErr, openErr} {
		if fault.KindOf(err) != fault.Settings || !strings.Contains(err.Error(), "gs:// addresses: use a path on disk or under s3://") {
			t.Errorf("got %v", err)
		}
	}
	if err := store.Check("/data/gs://x"); err != nil {
		t.Errorf("a path on disk is refused: %v", err)
	}
}
