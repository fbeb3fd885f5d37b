package csv

import "encoding/binary"

const blockBytes = 64

// classes says what 64 bytes of text hold, one bit a byte. The assembly depends on its layout.
type classes struct{ delimiters, quotes, returns, feeds uint64 }

// classifyPortable fills out from as many blocks of text, eight bytes at a
// time, and reports whether they are all ASCII.
func classifyPortable(out []classes, text []byte, delimiter, quote byte) (ascii bool) {
	const ones = 0x0101010101010101
	var all uint64
	for i := range out {
		block := (*[blockBytes]byte)(text[i*blockBytes:])
		var c classes
		for j := 0; j < blockBytes; j += 8 {
			word := binary.LittleEndian.Uint64(block[j:])
			all |= word
			c.delimiters |= zeroBytes(word^ones*uint64(delimiter)) << j
			c.quotes |= zeroBytes(word^ones*uint64(quote)) << j
			c.returns |= zeroBytes(word^ones*'\r') << j
			c.feeds |= zeroBytes(word^ones*'\n') << j
		}
		out[i] = c
	}
	return all&(ones<<7) == 0
}

// zeroBytes sets bit n if byte n of word is zero.
func zeroBytes(word uint64) uint64 {
	const low = 0x7f7f7f7f7f7f7f7f
	tops := ^((word&low + low) | word | low)
	return tops * 0x0002040810204081 >> 56
}
