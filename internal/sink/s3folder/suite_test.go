package s3folder

import (
	"fmt"
	"os"
	"testing"

	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/sinktest"
	"github.com/idemdata/idem/internal/sink/sinktest/hivetest"
	_ "github.com/idemdata/idem/internal/store/s3"
	"github.com/idemdata/idem/internal/testenv"
	"github.com/idemdata/idem/internal/testenv/s3test"
	"github.com/idemdata/idem/pipeline"
)

func TestMain(m *testing.M) {
	sinktest.Main(func(p *pipeline.Pipeline, calendar period.Calendar) (sink.Sink, error) { return New(p, calendar) })
	cleanUp := testenv.Isolate()
	code := m.Run()
	cleanUp()
	os.Exit(code)
}

func TestConformance(t *testing.T) {
	s3test.Each(t, func(t *testing.T, server *s3test.Server) {
		sinktest.Run(t, func(t *testing.T) sinktest.Place { return placeAt(t, server, server.Bucket(t)+"/data/out") })
	})
}

func placeAt(t *testing.T, server *s3test.Server, root string) sinktest.Place {
	folder := func(date period.Period) string { return root + "/" + date.RunID() }
	return sinktest.Place{
		Sink: pipeline.Sink{Path: root + "/{run_id}", PartitionBy: []string{sinktest.StateColumn}},
		Read: func(date period.Period) []sinktest.Row { return hivetest.Rows(t, server.Files(t, folder(date))) },
		Plant: func(date period.Period, rows []sinktest.Row) {
			for name, data := range hivetest.Files(t, date, rows) {
				server.Put(t, folder(date)+"/"+name, data)
			}
		},
		Damage: func(date period.Period) {
			server.Put(t, folder(date)+"/state=NY/part-00000.parquet", server.Get(t, folder(date)+"/state=PA/part-00000.parquet"))
		},
		SetEntry: func(date period.Period, stored []byte) {
			path := root + ".idem/dates/" + date.String() + "/entry.json"
			if server.Delete(t, path); stored != nil {
				server.Put(t, path, stored)
			}
		},
		Whole: func(date period.Period) bool { return server.Get(t, folder(date)+"/_SUCCESS") != nil },
		Fingerprint: func(date period.Period) string {
			times := map[string]string{}
			for name, o := range server.List(t, folder(date)) {
				times[name] = o.LastModified.String()
			}
			return fmt.Sprint(times)
		},
	}
}
