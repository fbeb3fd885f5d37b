package parquet

import (
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"
)

func init() {
	if block, err := compress.GetCodec(compress.Codecs.Lz4Raw); err == nil {
		compress.RegisterCodec(compress.Codecs.Lz4, hadoopLZ4{block})
	}
	if snappy, err := compress.GetCodec(compress.Codecs.Snappy); err == nil {
		compress.RegisterCodec(compress.Codecs.Snappy, cappedSnappy{snappy})
	}
}

// cappedSnappy does not allocate the gigabytes that a damaged block can claim.
type cappedSnappy struct{ compress.Codec }

func (c cappedSnappy) Decode(dst, src []byte) []byte {
	if size, err := s2.DecodedLen(src); err == nil && size > cap(dst) {
		capped(size)
	}
	return c.Codec.Decode(dst, src)
}

// hadoopLZ4 decodes Parquet's older LZ4 codec, which arrow-go lacks. Hadoop puts
// two sizes before each block. Other writers left them out under the same name.
type hadoopLZ4 struct{ compress.Codec }

// Decode fills dst, which has the page's size. Like the codec that it wraps, it panics on bad input.
func (c hadoopLZ4) Decode(dst, src []byte) []byte {
	filled, rest := 0, src
	for len(rest) >= 8 {
		size, stored := int(binary.BigEndian.Uint32(rest)), int(binary.BigEndian.Uint32(rest[4:]))
		if size > len(dst)-filled || stored > len(rest)-8 {
			break
		}
		if block, err := compress.Decode(c.Codec, dst[filled:][:size], rest[8:][:stored]); err != nil || len(block) != size {
			break
		}
		filled, rest = filled+size, rest[8+stored:]
	}
	if len(rest) == 0 {
		return dst[:filled]
	}
	return c.Codec.Decode(dst, src)
}

const maxBufferBytes = 256 << 20

// cappedAllocator stops the decoder from believing a damaged length. Its panic becomes the file's error.
type cappedAllocator struct{}

func (cappedAllocator) Allocate(size int) []byte {
	return memory.DefaultAllocator.Allocate(capped(size))
}
func (cappedAllocator) Free([]byte) {}

func (cappedAllocator) Reallocate(size int, b []byte) []byte {
	return memory.DefaultAllocator.Reallocate(capped(size), b)
}

func capped(size int) int {
	if size > maxBufferBytes {
		panic(fmt.Sprintf("it asks for %d MiB at once, and the limit is %d", size>>20, maxBufferBytes>>20))
	}
	return size
}
