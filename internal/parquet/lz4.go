package parquet

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

func init() {
	if block, err := compress.GetCodec(compress.Codecs.Lz4Raw); err == nil {
		compress.RegisterCodec(compress.Codecs.Lz4, hadoopLZ4{block})
	}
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
