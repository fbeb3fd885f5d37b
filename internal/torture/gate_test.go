//go:build linux

package torture

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/idemdata/idem/internal/testenv"
)

// A gate holds a child at each system call that makes a change durable or visible,
// until the test lets it pass. It is a seccomp filter with a listener, so the
// binary needs no hook, and a fault lands between two given calls.
type gate int

var gatedCalls = map[int32]string{
	unix.SYS_RENAMEAT: "rename", unix.SYS_RENAMEAT2: "rename", unix.SYS_UNLINKAT: "unlink",
	unix.SYS_FSYNC: "sync", unix.SYS_FDATASYNC: "sync", unix.SYS_FLOCK: "lock",
}

// sqliteLocks names the byte-range locks with which SQLite begins any transaction,
// becomes the file's one writer, and stops being that.
var sqliteLocks = map[unix.Flock_t]string{
	{Type: unix.F_RDLCK, Start: 1 << 30, Len: 1}:   "begin",
	{Type: unix.F_WRLCK, Start: 1<<30 + 1, Len: 1}: "reserve",
	{Type: unix.F_UNLCK, Start: 1 << 30, Len: 2}:   "release",
}

// call is a held system call. A rename's path is its destination.
type call struct{ name, path string }

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notice struct {
		id            uint64
		thread, flags uint32
		number        int32
		arch          uint32
		at            uint64
		args          [6]uint64
	}
	answer struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
)

// newGate gates the calling thread and what it starts. The goroutine must be
// locked to the thread, and stay so, so that the thread ends with it.
func newGate(rangeLocks bool) (gate, error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for number := range gatedCalls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(number), Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	if rangeLocks {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FCNTL, Jf: 3},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 24}, // its second argument
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.F_SETLK, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return gate(fd), nil
}

func needGate(t *testing.T) {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		g, err := newGate(false)
		if err == nil {
			err = unix.Close(int(g))
		}
		result <- err
	}()
	if err := <-result; err != nil {
		testenv.Lacks(t, "seccomp's user notification (Linux 5.5): %v", err)
	}
}

// serve asks decide about each call until ended is closed. A call passes if the result is 0, and otherwise fails with it.
func (g gate) serve(ended <-chan struct{}, decide func(call) unix.Errno) {
	var held sync.WaitGroup
	defer unix.Close(int(g))
	defer held.Wait()
	for !closed(ended) {
		var n notice
		waiting := []unix.PollFd{{Fd: int32(g), Events: unix.POLLIN}}
		if _, _ = unix.Poll(waiting, 200); waiting[0].Revents&unix.POLLIN == 0 || g.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != 0 {
			continue
		}
		held.Go(func() {
			reply := answer{id: n.id, errno: -int32(decide(n.call()))}
			if reply.errno == 0 {
				reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
			}
			// This fails if the caller has died, or was stopped and so makes the call anew.
			_ = g.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))
		})
	}
}

func (g gate) control(request uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(g), request, uintptr(argument))
	return errno
}

func (n *notice) call() call {
	if n.number == unix.SYS_FCNTL {
		var lock unix.Flock_t
		n.read(n.args[2], unsafe.Slice((*byte)(unsafe.Pointer(&lock)), unsafe.Sizeof(lock)))
		return call{sqliteLocks[unix.Flock_t{Type: lock.Type, Start: lock.Start, Len: lock.Len}], n.file(n.args[0])}
	}
	switch name := gatedCalls[n.number]; name {
	case "rename":
		return call{name, n.path(n.args[2], n.args[3])}
	case "unlink":
		return call{name, n.path(n.args[0], n.args[1])}
	default:
		return call{name, n.file(n.args[0])}
	}
}

func (n *notice) file(fd uint64) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.thread, int32(fd)))
	return path
}

func (n *notice) read(address uint64, into []byte) {
	local := []unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	_, _ = unix.ProcessVMReadv(int(n.thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
}

func (n *notice) path(dir, address uint64) string {
	text := make([]byte, 512)
	n.read(address, text)
	text, _, _ = bytes.Cut(text, []byte{0})
	if bytes.HasPrefix(text, []byte("/")) {
		return string(text)
	}
	return n.file(dir) + "/" + string(text)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
