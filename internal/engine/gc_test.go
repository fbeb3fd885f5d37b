package engine

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestGCRemovesAnIcebergTablesStrayFiles(t *testing.T) {
	p := newProject(t, between("{path: in.csv}", "{catalog: 'sqlite:c.db', warehouse: w, table: t, date_column: day}"))
	p.write("in.csv", "id | 1")
	p.publish(d1)
	folders, err := filepath.Glob(p.path("w/default.db/t/metadata/idem-*"))
	p.must(err)
	p.write(strings.TrimPrefix(folders[0], p.dir)+"/cut-m1.avro", "Obj")
	for _, c := range []struct {
		dryRun bool
		want   Tally
	}{{true, Tally{1, 4}}, {false, Tally{1, 4}}, {false, Tally{}}} {
		if got, err := p.job.GC(t.Context(), 0, c.dryRun); err != nil || !reflect.DeepEqual(got, Collected{Dates: 1, Strays: c.want}) {
			t.Errorf("gc gave %+v and %v, want %+v", got, err, c)
		}
	}
	p.is(d1, OK)
}
