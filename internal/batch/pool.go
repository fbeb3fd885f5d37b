package batch

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	smallestPooled = 10 // 1 KiB
	largestPooled  = 24 // 16 MiB
)

var pools [largestPooled + 1]sync.Pool

// NewBuffer returns a buffer of size bytes, not zeroed, whose memory is reused
// after its last Release. Reuse keeps a stream's columns in the processor's
// cache and away from the garbage collector.
func NewBuffer(size int) *memory.Buffer {
	class := max(bits.Len(uint(max(size, 1)-1)), smallestPooled)
	if class > largestPooled {
		return memory.NewBufferBytes(make([]byte, size))
	}
	first, ok := pools[class].Get().(*byte)
	if !ok {
		first = unsafe.SliceData(make([]byte, 1<<class))
	}
	return memory.NewBufferWithAllocator(unsafe.Slice(first, 1<<class)[:size], recycler{})
}

// recycler takes back what NewBuffer hands out.
type recycler struct{ *memory.GoAllocator }

func (recycler) Free(b []byte) {
	if class := bits.TrailingZeros(uint(cap(b))); cap(b) == 1<<class && class >= smallestPooled && class <= largestPooled {
		pools[class].Put(unsafe.SliceData(b))
	}
}
