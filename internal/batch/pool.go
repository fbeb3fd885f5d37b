package batch

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	smallestPooled = 1 << 10
	largestPooled  = 1 << 24
	// Each doubling has 1<<stepBits sizes, so a buffer wastes at most a fifth of itself.
	stepBits = 2
)

var pools [25 << stepBits]sync.Pool

// classOf returns the pool for buffers of a size, and their capacity.
func classOf(size int) (class, capacity int) {
	last := max(size, smallestPooled) - 1
	shift := bits.Len(uint(last)) - 1 - stepBits
	return shift<<stepBits + last>>shift, (last>>shift + 1) << shift
}

// NewBuffer returns a buffer of size bytes, not zeroed, whose memory is reused
// after its last Release. Reuse keeps a stream's columns in the processor's
// cache and away from the garbage collector.
func NewBuffer(size int) *memory.Buffer {
	if size > largestPooled {
		return memory.NewBufferBytes(make([]byte, size))
	}
	class, capacity := classOf(size)
	first, ok := pools[class].Get().(*byte)
	if !ok {
		first = unsafe.SliceData(make([]byte, capacity))
	}
	return memory.NewBufferWithAllocator(unsafe.Slice(first, capacity)[:size], recycler{})
}

// recycler takes back what NewBuffer hands out.
type recycler struct{ *memory.GoAllocator }

func (recycler) Free(b []byte) {
	if class, capacity := classOf(cap(b)); cap(b) == capacity && capacity <= largestPooled {
		pools[class].Put(unsafe.SliceData(b))
	}
}
