package activities

import "github.com/idemdata/idem/internal/wire"

// transform stages the date's output under a name of this attempt's own, and checks it.
func (s *Set) transform(a *attempt, in wire.Pinned) (wire.Staged, error) {
	job, err := s.ofRun(a, in.Ref)
	if err != nil {
		return wire.Staged{}, err
	}
	if err := a.take(s.transforms, in.Pipeline); err != nil {
		return wire.Staged{}, err
	}
	staged, err := job.Transform(a.ctx, in, a.report)
	staged.Report = bounded(staged.Report)
	return staged, err
}
