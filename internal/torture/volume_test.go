//go:build linux

package torture

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const ownMountsVariable = "IDEM_TORTURE_OWN_MOUNTS"

// runInOwnMounts runs the tests in a child with a private mount namespace,
// unless this is that child or the system refuses.
func runInOwnMounts() (status int, ran bool) {
	self, err := os.Executable()
	if err != nil || os.Getenv(ownMountsVariable) != "" || testing.Short() {
		return 0, false
	}
	runtime.LockOSThread() // the child dies with this thread
	defer runtime.UnlockOSThread()
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), ownMountsVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	if cmd.Start() != nil {
		return 0, false
	}
	if cmd.Wait() != nil {
		return 1, true
	}
	return 0, true
}

// volume is the disk that gets filled: a small tmpfs that only this test and its
// children see. Where none can be mounted it is a plain folder, which is never filled.
type volume struct {
	path    string
	mounted bool
	full    sync.Mutex
}

func newVolume(t *testing.T, path string) *volume {
	must(t, os.Mkdir(path, 0o755))
	v := &volume{path: path}
	v.mounted = os.Getenv(ownMountsVariable) != "" && unix.Mount("torture", path, "tmpfs", 0, "size=64m,mode=755") == nil
	if v.mounted {
		t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) })
	} else {
		t.Log("no tmpfs can be mounted here, so a limit on file size stands in for a full disk")
	}
	return v
}

// fill leaves room for so many bytes, until free is called.
func (v *volume) fill(writer *process, room int64) (free func(), err error) {
	if !v.mounted {
		return writer.limitFiles(uint64(room)), nil
	}
	v.full.Lock()
	ballast, err := os.Create(filepath.Join(v.path, "ballast"))
	free = func() {
		_ = errors.Join(os.Remove(filepath.Join(v.path, "ballast")), ballast.Close())
		v.full.Unlock()
	}
	var size int64
	for zeros := make([]byte, 1<<20); err == nil; {
		var n int
		n, err = ballast.Write(zeros)
		size += int64(n)
	}
	if !errors.Is(err, unix.ENOSPC) {
		return free, err
	}
	return free, ballast.Truncate(max(size-room, 0))
}
