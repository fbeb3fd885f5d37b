package folder

import "golang.org/x/sys/unix"

func exchange(a, b string) error { return unix.RenamexNp(a, b, unix.RENAME_SWAP) }

func isMountPoint(path string) bool { return onAnotherDevice(path) }

// startWriting has no counterpart on macOS.
func startWriting(uintptr, int64, int64) {}
