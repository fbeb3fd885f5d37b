package column

import "github.com/zeebo/xxh3"

const counterBits = 19

// distinctCounter gives a lower bound on the number of distinct values, by
// setting one bit for each hash. That is much cheaper than building a dictionary
// only to find that it is too large.
type distinctCounter struct {
	bits *[1 << counterBits / 64]uint64
}

// surelyExceeds reports whether v is shown to have more than limit distinct values. False proves nothing.
func (s *distinctCounter) surelyExceeds(v *values, limit int) bool {
	const step = 2048
	total := v.len()
	if total < step {
		return false
	}
	if s.bits == nil {
		s.bits = new([1 << counterBits / 64]uint64)
	}
	clear(s.bits[:])
	for first, distinct := 0, 0; first < total; first += step {
		end, fresh := min(first+step, total), 0
		if len(v.words) > 0 {
			for _, w := range v.words[first:end] {
				fresh += s.add(hashWord(w))
			}
		} else {
			for i := first; i < end; i++ {
				fresh += s.add(xxh3.Hash(v.bytes(i)))
			}
		}
		distinct += fresh
		if distinct > limit {
			return true
		}
		if distinct+fresh*((total-end)/step+1) <= limit { // at this rate it will not reach the limit
			break
		}
	}
	return false
}

// add returns 1 if the hash is new, and else 0.
func (s *distinctCounter) add(hash uint64) int {
	bit := hash >> (64 - counterBits)
	word := s.bits[bit/64]
	s.bits[bit/64] = word | 1<<(bit%64)
	return int(^word >> (bit % 64) & 1)
}
