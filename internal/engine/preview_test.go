package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/idemdata/idem/internal/testenv/sqltest"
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

// previews requires the rows added and removed, the partitions added and removed, and the schema changes of an unmanaged date.
func (p *fixture) previews(want string) {
	p.Helper()
	v, err := p.job.Preview(p.Context(), p.is(d1, Unmanaged))
	if got := fmt.Sprint(v.Report); err != nil || got != want {
		p.Errorf("the preview is %s and %v, want %s", got, err, want)
	}
}

func TestPreviewOfAnUnmanagedDateShowsOnlyRealChanges(t *testing.T) {
	t.Run("iceberg", func(t *testing.T) {
		const sink = "{catalog: 'sqlite:c.db', warehouse: w, table: t, date_column: day}"
		p := newProject(t, between("{path: in.csv, columns: {fine: 'decimal(9,2)'}}", sink))
		p.write("in.csv", "id,fine,note | 1,5, | 2,6,x")
		p.publish(d1)
		p.must(os.RemoveAll(p.path("w/default.db/t.idem")))
		p.define(between("{path: in.csv}", sink))
		p.write("in.csv", "fine,ID | 5,1 | 6,2")
		before, _ := filepath.Glob(p.path("w/*/*/*/*"))
		p.previews("{1 1 [] [] []}")
		p.write("in.csv", "fine,ID,new | 5,1,7")
		p.previews(`{0 1 [] [] [column "new" (int) is added]}`)
		if after, _ := filepath.Glob(p.path("w/*/*/*/*")); len(after) != len(before) {
			t.Errorf("the table had %q, and has %q", before, after)
		}
	})
	t.Run("folder", func(t *testing.T) {
		p := newProject(t, between("{path: in.csv}", "{path: 'out/{run_id}', partition_by: [zone]}"))
		p.write("in.csv", "zone,id | 1,1 | 2,2")
		p.publish(d1)
		p.must(os.RemoveAll(p.path("out.idem")))
		p.previews("{0 0 [] [] []}")
		p.write("in.csv", "zone,id | 1,1 | 3,2.5")
		p.previews(`{1 1 [zone=3] [zone=2] [column "id" changes from int to float]}`)
	})
	sqltest.Each(t, func(t *testing.T, db *sqltest.DB) {
		db.Do("CREATE TABLE final (day date, fine numeric(9,2), id integer, code text); INSERT INTO final VALUES ('2024-03-01', 5, 1, '7'), ('2024-03-01', 6.5, 2, '8')")
		p := newProject(t, between("{path: in.csv}", tableAt(db.Address, "final")))
		p.write("in.csv", "code,ID,fine | 7,1,5 | 8,2,6.75")
		p.previews("{1 1 [] [] []}")
	})
}
