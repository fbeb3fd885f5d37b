package worker

import (
	"math"

	"golang.org/x/sys/unix"
)

// machineMemory returns the machine's memory.
func machineMemory() int64 {
	memory, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt64
	}
	return int64(memory)
}
