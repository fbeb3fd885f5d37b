package activities

import "github.com/idemdata/idem/internal/wire"

// write commits the run's intent: the old version leaves readers' view as the new one appears.
func (s *Set) write(a *attempt, in wire.Ref) (nothing, error) {
	job, err := s.ofRun(a, in)
	if err != nil {
		return nil, err
	}
	a.report(wire.Progress{Stage: "publishing"})
	return nil, job.Write(a.ctx, in)
}
