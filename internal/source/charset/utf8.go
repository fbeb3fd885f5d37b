package charset

import "encoding/binary"

// The states of UTF-8 validation. Each is the place, in a word of transitions,
// of the six bits that hold the next state.
const (
	rejected = 6 * iota
	accepted
	needOne
	needTwo
	needThree
	afterE0
	afterED
	afterF0
	afterF4
)

var transitions = func() (table [256]uint64) {
	for _, t := range []struct{ from, first, last, to uint64 }{
		{accepted, 0x00, 0x7f, accepted},
		{accepted, 0xc2, 0xdf, needOne},
		{accepted, 0xe0, 0xe0, afterE0},
		{accepted, 0xe1, 0xec, needTwo},
		{accepted, 0xed, 0xed, afterED},
		{accepted, 0xee, 0xef, needTwo},
		{accepted, 0xf0, 0xf0, afterF0},
		{accepted, 0xf1, 0xf3, needThree},
		{accepted, 0xf4, 0xf4, afterF4},
		{needOne, 0x80, 0xbf, accepted},
		{needTwo, 0x80, 0xbf, needOne},
		{needThree, 0x80, 0xbf, needTwo},
		{afterE0, 0xa0, 0xbf, needOne}, // not overlong
		{afterED, 0x80, 0x9f, needOne}, // not a surrogate
		{afterF0, 0x90, 0xbf, needTwo}, // not overlong
		{afterF4, 0x80, 0x8f, needTwo}, // not past U+10FFFF
	} {
		for b := t.first; b <= t.last; b++ {
			table[b] |= t.to << t.from
		}
	}
	return table
}()

// validUTF8 is utf8.Valid without a branch for each character, which makes it
// several times as fast on text that mixes ASCII with other letters.
func validUTF8(text []byte) bool {
	const block = 64
	order := binary.LittleEndian
	state := uint64(accepted)
	for ; len(text) >= block; text = text[block:] {
		b := (*[block]byte)(text)
		all := order.Uint64(b[:]) | order.Uint64(b[8:]) | order.Uint64(b[16:]) | order.Uint64(b[24:]) | order.Uint64(b[32:]) | order.Uint64(b[40:]) | order.Uint64(b[48:]) | order.Uint64(b[56:])
		if all&0x8080808080808080 == 0 && state&63 == accepted {
			continue
		}
		for i := 0; i <= block-4; i += 4 {
			state = transitions[b[i]] >> (state & 63)
			state = transitions[b[i+1]] >> (state & 63)
			state = transitions[b[i+2]] >> (state & 63)
			state = transitions[b[i+3]] >> (state & 63)
		}
	}
	for _, b := range text {
		state = transitions[b] >> (state & 63)
	}
	return state&63 == accepted
}
