package activities

import (
	"slices"
	"sync"
	"time"
)

// spareAfter is how long all the slots must have been in the same hands before the spare one is given out.
const spareAfter = 5 * time.Second

// slots bounds how many attempts do a kind of work at once, and shares that fairly among pipelines.
// A free slot goes to the pipeline that holds the fewest. While long work holds them
// all, one spare slot serves the pipelines that hold none.
type slots struct {
	limit int

	mu      sync.Mutex
	holding []*claim
	waiting []*claim
	timer   *time.Timer
}

// claim is an attempt's wish for a slot. granted is closed once it has one.
type claim struct {
	pipeline string
	granted  chan struct{}
	since    time.Time
}

// claim joins the queue. The caller must release the claim, granted or not.
func (s *slots) claim(pipeline string) *claim {
	c := &claim{pipeline: pipeline, granted: make(chan struct{})}
	s.mu.Lock()
	s.waiting = append(s.waiting, c)
	s.mu.Unlock()
	s.grant()
	return c
}

func (s *slots) release(c *claim) {
	is := func(other *claim) bool { return other == c }
	s.mu.Lock()
	s.holding, s.waiting = slices.DeleteFunc(s.holding, is), slices.DeleteFunc(s.waiting, is)
	s.mu.Unlock()
	s.grant()
}

func (s *slots) grant() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.waiting) > 0 && len(s.holding) <= s.limit {
		held := map[string]int{}
		for _, c := range s.holding {
			held[c.pipeline]++
		}
		next := slices.MinFunc(s.waiting, func(a, b *claim) int { return held[a.pipeline] - held[b.pipeline] })
		if len(s.holding) == s.limit {
			if held[next.pipeline] > 0 {
				return
			}
			if left := spareAfter - time.Since(s.holding[s.limit-1].since); left > 0 {
				if s.timer == nil {
					s.timer = time.AfterFunc(left, s.grant)
				}
				s.timer.Reset(left)
				return
			}
		}
		s.waiting = slices.DeleteFunc(s.waiting, func(c *claim) bool { return c == next })
		next.since, s.holding = time.Now(), append(s.holding, next)
		close(next.granted)
	}
}
