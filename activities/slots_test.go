package activities

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSlotsAreSharedAmongPipelines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &slots{limit: 2}
		expect := func(when, want string) {
			t.Helper()
			synctest.Wait()
			s.mu.Lock()
			defer s.mu.Unlock()
			var got string
			for _, c := range s.holding {
				got += c.pipeline
			}
			if got != want {
				t.Errorf("%s: the holders are %q, want %q", when, got, want)
			}
		}
		first, second, _ := s.claim("a"), s.claim("a"), s.claim("a")
		b := s.claim("b")
		expect("at first", "aa")
		s.release(first)
		expect("with a slot free", "ab")
		s.release(b)
		expect("with nobody else waiting", "aa")

		s.claim("a")
		c, d := s.claim("c"), s.claim("d")
		time.Sleep(spareAfter)
		expect("after long work", "aac")
		s.release(c)
		expect("with the spare free", "aad")
		s.release(d)
		expect("with only the holder waiting", "aa")
		s.release(second)
		expect("at last", "aa")
	})
}
