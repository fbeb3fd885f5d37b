package ledger

import (
	"reflect"
	"testing"

	"github.com/idemdata/idem/internal/fault"
)

func TestEntryRoundTrip(t *testing.T) {
	e := Entry{Format: Format}
	publish(&e, "theirs", "a", 1)
	e.Intend(plan(e.Issue("open"), "b", 1), &Output{Digest: "a"})
	data, err := e.Encode()
	wantKind(t, err, "")
	got, err := DecodeEntry(data, "here")
	if wantKind(t, err, ""); !reflect.DeepEqual(got, e) {
		t.Fatalf("%s decodes to %+v", data, got)
	}
}

func TestCorruptEntryIsLost(t *testing.T) {
	for _, stored := range []string{
		``, `{`, `null`, `[]`, `{}`, `{"format":1,"id":"../x"}`, `{"format":1,"current":{}}`,
		`{"format":1,"id":"0123456789abcdef","retired":[{"home":"../../out"}]}`,
	} {
		e, err := DecodeEntry([]byte(stored), "here")
		if wantKind(t, err, ""); e.Lost == "" || !reflect.DeepEqual(e, Entry{Lost: e.Lost}) {
			t.Errorf("%q decodes to %+v", stored, e)
		}
		h, err := DecodeHead([]byte(stored), "here")
		if wantKind(t, err, ""); h.Owner != (Owner{}) {
			t.Errorf("%q decodes to %+v", stored, h)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	stored := []byte(`{"format":2,"id":7,"owner":[]}`)
	_, err := DecodeEntry(stored, "here")
	wantKind(t, err, fault.Storage)
	_, err = DecodeHead(stored, "here")
	wantKind(t, err, fault.Storage)
}

func TestHandles(t *testing.T) {
	f := Fence{Ledger: "0123456789abcdef", N: 1 << 53}
	for _, h := range []Handle{f.NewStaging(), f.Retiring()} {
		if got, ok := h.Fence(); !ok || got != f || len(h) > 42 || h == f.NewStaging() {
			t.Errorf("%q has the fence %v", h, got)
		}
	}
	for _, h := range []Handle{Published, f.Retiring() + "/..", f.Retiring() + "\n", "x" + f.Retiring()} {
		if _, ok := h.Fence(); ok {
			t.Errorf("%q passes for a handle", h)
		}
	}
}
