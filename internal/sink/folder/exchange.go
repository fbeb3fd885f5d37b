package folder

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// supportsExchange reports whether the filesystem can exchange two folders. It tries
// once, in dir, whose lock the caller holds, and leaves a file for Guarantee if it cannot.
func (s *Sink) supportsExchange(loc location, dir string) (bool, error) {
	s.probe.Lock()
	defer s.probe.Unlock()
	if !s.probed {
		works, err := s.tryExchange(filepath.Join(dir, "probe"+tempExt))
		if err != nil {
			return false, err
		}
		s.probed, s.canExchange = true, works
	}
	note := filepath.Join(loc.ledger, noExchangeFile)
	if !s.canExchange {
		return false, os.WriteFile(note, nil, 0o666)
	}
	if err := os.Remove(note); err != nil && !absent(err) {
		return false, err
	}
	return true, nil
}

// tryExchange looks at the result too: some shared folders of virtual machines
// report success, and have done a plain rename.
func (s *Sink) tryExchange(scratch string) (bool, error) {
	defer os.RemoveAll(scratch)
	a, b := filepath.Join(scratch, "a"), filepath.Join(scratch, "b")
	if err := errors.Join(
		os.RemoveAll(scratch), os.MkdirAll(a, 0o777), os.Mkdir(b, 0o777),
		os.WriteFile(filepath.Join(a, "from-a"), nil, 0o666), os.WriteFile(filepath.Join(b, "from-b"), nil, 0o666),
	); err != nil {
		return false, err
	}
	err := s.disk.exchange(a, b)
	if refusesExchange(err) {
		return false, nil
	}
	if err != nil {
		return false, &os.LinkError{Op: "exchange", Old: a, New: b, Err: err}
	}
	return exists(filepath.Join(a, "from-b")) && !exists(filepath.Join(a, "from-a")) &&
		exists(filepath.Join(b, "from-a")) && !exists(filepath.Join(b, "from-b")), nil
}

// refusesExchange tells a filesystem or sandbox that has no exchange from one
// that is full or failing just now, which must not cost readers their guarantee.
func refusesExchange(err error) bool {
	refusals := []error{errors.ErrUnsupported, syscall.EINVAL, syscall.EXDEV, os.ErrPermission, os.ErrExist}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
