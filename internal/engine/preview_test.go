package engine

import (
	"os"
	"testing"

	"github.com/idemdata/idem/internal/wire"
)

func TestPreviewOfUnreadableDataDoesNotFail(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1 | 2")
	p.write("out/20240301/theirs.csv", "id | 7")
	for _, state := range []State{Unmanaged, Damaged} {
		v, err := p.job.Preview(t.Context(), p.is(d1, state))
		if err != nil || v.RowsAdded != 2 || v.Unreadable == "" {
			t.Errorf("%s: the preview is %+v, %v", state, v, err)
		}
		p.publish(d1)
		p.write("out/20240301/part-00000.parquet", "cut")
	}
}

func TestPreviewOfADateWhoseInputHasGone(t *testing.T) {
	p := newProject(t, perDate)
	p.write("in/"+d1+".csv", "id | 1 | 2")
	p.publish(d1)
	p.must(os.Remove(p.path("in/" + d1 + ".csv")))
	if v, err := p.job.Preview(t.Context(), p.is(d1, InputGone)); err != nil || v.RowsRemoved != 2 {
		t.Errorf("before it shrinks, the preview is %+v, %v", v, err)
	}
	p.expect(guarded(d1, wire.Guards{AllowShrink: true}), wire.Published)
	if v, err := p.job.Preview(t.Context(), p.is(d1, OK)); err != nil || !v.Identical {
		t.Errorf("afterwards the preview is %+v, %v", v, err)
	}
}
