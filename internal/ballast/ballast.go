// Package ballast spares a program the garbage collections of its first second.
//
// The libraries' initialisation and the Temporal server's start grow the heap
// from nothing, so that the collector would run a dozen times. This package
// imports so little that it is initialised before they are.
package ballast

import (
	"runtime"
	"time"
)

func init() {
	// The collector counts this as live heap, which delays its next run. Pages that are never touched take no memory.
	ballast := make([]byte, 64<<20)
	time.AfterFunc(time.Second, func() { runtime.KeepAlive(ballast) })
}
