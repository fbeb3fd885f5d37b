package column

import (
	"strconv"
	"testing"
)

func TestDistinctCounterNeverOvercounts(t *testing.T) {
	var s distinctCounter
	for _, distinct := range []int{1, 3000, maxDictionaryEntries, 100_000} {
		var words, texts values
		texts.reset()
		for i := range 100_000 {
			words.words = append(words.words, uint64(i%distinct))
			texts.addBytes([]byte(strconv.Itoa(i % distinct)))
		}
		for _, v := range []*values{&words, &texts} {
			if s.surelyExceeds(v, distinct) {
				t.Errorf("%d distinct values count as more", distinct)
			}
			if distinct > 1 && !s.surelyExceeds(v, distinct/2) {
				t.Errorf("%d distinct values pass for half as many", distinct)
			}
		}
	}
}
