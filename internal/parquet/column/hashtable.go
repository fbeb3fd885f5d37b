package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// hashTable numbers distinct values from 1, in the order of their first appearance.
type hashTable struct {
	// values is indexed by code, so its first entry is unused.
	values values
	// keys is indexed by code too. A table of words has none.
	keys []key
	// slots is an open-addressed hash table of codes. It is kept sparse, because
	// a second probe is a mispredicted branch.
	slots []uint32
	shift uint8

	maxEntries, maxBytes int
}

// key holds a value of under 16 bytes whole, with its length in the top byte,
// so that comparing keys compares values. Of a longer value it holds a hash.
type key struct{ low, high uint64 }

const (
	shortValue = 16
	longMark   = 0xFF << 56
	firstSlots = 64
)

// keyMasks keep the first n bytes of a key.
var keyMasks = func() (masks [shortValue]key) {
	for n := range masks {
		masks[n] = key{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

func (k key) hash() uint64 {
	high, low := bits.Mul64(k.low^0xA0761D6478BD642F, k.high^0xE7037ED1A0B428DB)
	return high ^ low
}

func hashWord(w uint64) uint64 { return (w ^ w>>32) * 0x9E3779B97F4A7C15 }

func (t *hashTable) reset(inWords bool, maxEntries, maxBytes int) {
	t.maxEntries, t.maxBytes = maxEntries, maxBytes
	t.values.reset()
	t.keys = t.keys[:0]
	if inWords {
		t.values.words = append(t.values.words, 0)
	} else {
		t.values.addBytes(nil)
		t.keys = append(t.keys, key{high: math.MaxUint64}) // equal to no value's key
	}
	t.resize(firstSlots)
}

func (t *hashTable) resize(slots int) {
	t.slots = t.slots[:0]
	clear(extend(&t.slots, slots))
	t.shift = uint8(64 - bits.TrailingZeros(uint(slots)))
	for c := 1; c < t.values.len(); c++ {
		var hash uint64
		if len(t.keys) > 0 {
			hash = t.keys[c].hash()
		} else {
			hash = hashWord(t.values.words[c])
		}
		at := int(hash >> t.shift)
		for t.slots[at] != 0 {
			at = (at + 1) & (slots - 1)
		}
		t.slots[at] = uint32(c)
	}
}

// claim gives an empty slot to the value that was just added.
func (t *hashTable) claim(at int) uint32 {
	c := t.values.len() - 1
	t.slots[at] = uint32(c)
	const cached = 1 << 15 // past this many slots, cache misses cost more than probes
	if len(t.slots) < cached && c*8 > len(t.slots) || c*2 > len(t.slots) {
		t.resize(len(t.slots) * 4)
	}
	return uint32(c)
}

// intern sets the code of each value. It gives up, with false, when the table is full.
func intern[C code](t *hashTable, v *values, codes []C) bool {
	for done := 0; done < len(codes); done++ {
		var c uint32
		if len(t.keys) == 0 {
			done += knownWords(t, v.words[done:], codes[done:])
			if done == len(codes) {
				break
			}
			c = t.findWord(v.words[done])
		} else {
			done += knownBytes(t, v.offsets[done:], v.data, codes[done:])
			if done == len(codes) {
				break
			}
			c = t.findBytes(v.bytes(done))
		}
		if c == 0 {
			return false
		}
		codes[done] = C(c)
	}
	return true
}

// knownWords sets codes until it meets a new value, and returns how many. It
// and knownBytes are the writer's inner loops: they call nothing, so that their
// state stays in registers.
func knownWords[C code](t *hashTable, words []uint64, codes []C) int {
	slots, known, shift := t.slots, t.values.words, t.shift&63
	for i, w := range words[:len(codes)] {
		at := int(hashWord(w) >> shift)
		c := slots[at]
		for c != 0 && known[c] != w {
			at = (at + 1) & (len(slots) - 1)
			c = slots[at]
		}
		if c == 0 {
			return i
		}
		codes[i] = C(c)
	}
	return len(codes)
}

// knownBytes also stops at a long value, and at one too near the end of data to be read as two words.
func knownBytes[C code](t *hashTable, offsets []int32, data []byte, codes []C) int {
	slots, keys, shift := t.slots, t.keys, t.shift&63
	start := int(offsets[0])
	for i, end := range offsets[1:][:len(codes)] {
		n := uint(int(end) - start)
		if n >= shortValue || start+shortValue > len(data) {
			return i
		}
		b := (*[shortValue]byte)(data[start : start+shortValue])
		k := key{
			binary.LittleEndian.Uint64(b[:8]) & keyMasks[n].low,
			binary.LittleEndian.Uint64(b[8:])&keyMasks[n].high | uint64(n)<<56,
		}
		at := int(k.hash() >> shift)
		c := slots[at]
		for keys[c] != k {
			if c == 0 {
				return i
			}
			at = (at + 1) & (len(slots) - 1)
			c = slots[at]
		}
		codes[i], start = C(c), int(end)
	}
	return len(codes)
}

// findWord returns a value's code, adding the value if it is new, or 0 if there is no room.
func (t *hashTable) findWord(w uint64) uint32 {
	at := int(hashWord(w) >> t.shift)
	for ; t.slots[at] != 0; at = (at + 1) & (len(t.slots) - 1) {
		if c := t.slots[at]; t.values.words[c] == w {
			return c
		}
	}
	if len(t.values.words) > t.maxEntries {
		return 0
	}
	t.values.words = append(t.values.words, w)
	return t.claim(at)
}

func (t *hashTable) findBytes(b []byte) uint32 {
	k := key{high: longMark}
	if len(b) < shortValue {
		var padded [shortValue]byte
		copy(padded[:], b)
		k = key{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:]) | uint64(len(b))<<56}
	} else {
		k.low = xxh3.Hash(b)
	}
	at := int(k.hash() >> t.shift)
	for ; t.slots[at] != 0; at = (at + 1) & (len(t.slots) - 1) {
		if c := t.slots[at]; t.keys[c] == k && (k.high != longMark || bytes.Equal(t.values.bytes(int(c)), b)) {
			return c
		}
	}
	if len(t.keys) > t.maxEntries || len(t.values.data)+len(b) > t.maxBytes {
		return 0
	}
	t.keys = append(t.keys, k)
	t.values.addBytes(b)
	return t.claim(at)
}
