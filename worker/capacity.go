package worker

import (
	"runtime"
	"runtime/debug"
)

// transformMemory is what one transform of a large input is allowed for.
const transformMemory = 1 << 30

func defaultTransforms() int {
	return transformsFor(runtime.GOMAXPROCS(0), min(machineMemory(), debug.SetMemoryLimit(-1)))
}

// transformsFor allows two even on one core, so that a slow date does not hold up all the others.
func transformsFor(cores int, memory int64) int {
	return int(max(min(int64(max(cores, 2)), memory/transformMemory), 1))
}
