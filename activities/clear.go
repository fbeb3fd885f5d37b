package activities

import "github.com/idemdata/idem/internal/wire"

// clearPartition shuts out older runs and records the intent to replace the date. Readers see no change.
func (s *Set) clearPartition(a *attempt, in wire.Staged) (nothing, error) {
	job, err := s.ofRun(a, in.Ref)
	if err != nil {
		return nil, err
	}
	a.report(wire.Progress{Stage: "securing the old version", Rows: in.Report.RowsWritten})
	return nil, job.Clear(a.ctx, in)
}
