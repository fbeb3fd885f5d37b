package activities

import "github.com/idemdata/idem/internal/wire"

// write commits the run's intent: the old version leaves readers' view as the new one appears.
func (s *Set) write(a *attempt, in wire.Ref) (wire.Committed, error) {
	job, err := s.ofRun(a, in)
	if err != nil {
		return wire.Committed{}, err
	}
	a.report(wire.Progress{Stage: "publishing"})
	committed, err := job.Write(a.ctx, in)
	committed.Warnings = bounded(wire.Report{Warnings: committed.Warnings}).Warnings
	return committed, err
}

// abortCommit ends the commit of a run that is about to fail.
func (s *Set) abortCommit(a *attempt, in wire.Ref) (wire.Committed, error) {
	job, err := s.ofRun(a, in)
	if err != nil {
		return wire.Committed{}, err
	}
	a.report(wire.Progress{Stage: "ending the commit"})
	return job.Abort(a.ctx, in)
}
