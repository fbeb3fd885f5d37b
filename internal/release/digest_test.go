package release

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/idemdata/idem/internal/definition"
	"github.com/idemdata/idem/internal/engine"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/transform"
	"github.com/idemdata/idem/pipeline"
)

// Another digest of a part would make published dates stale. Another hash would
// make an upgraded worker refuse the runs that are under way.
func TestDefinitionDigests(t *testing.T) {
	t.Setenv("SAMPLE_PASSWORD", "secret")
	t.Setenv("SAMPLE_STATE", "NY")
	files, err := filepath.Glob(filepath.Join(extract(t, "definitions.txtar"), "*.yaml"))
	check(t, err)
	step := transform.Func{Version: "3", Run: func(_ context.Context, _ period.Period, rows arrow.RecordBatch) (arrow.RecordBatch, error) {
		rows.Retain()
		return rows, nil
	}}

	var digests listing
	for _, file := range files {
		name := filepath.Base(file)
		p, err := pipeline.Load(file)
		check(t, err)
		for part, digest := range definition.Parts(p, map[string]string{"mask": step.Version}) {
			digests.add(name+" part "+part, digest)
		}
		digests.add(name+" hash", definition.Hash(p))
		digests.add(name+" hash", definition.OldHash(p))
		job, err := engine.New(p, map[string]transform.Func{"mask": step})
		check(t, err)
		for _, digest := range job.Definitions() {
			digests.add(name+" hash with schema key", digest)
		}
		check(t, job.Close())
	}
	digests.mustKeep(t, "digests.txt")
}
