// Package backoff spaces out the attempts of a retry loop.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay returns the pause after an attempt, counted from 0. It starts at 20 to
// 40 ms, and doubles eight times. The jitter keeps rivals from retrying in step.
func Delay(attempt int) time.Duration {
	half := 20 * time.Millisecond << min(attempt, 8)
	return half + rand.N(half)
}

// Wait sleeps for Delay(attempt), or until ctx ends.
func Wait(ctx context.Context, attempt int) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(Delay(attempt)):
		return nil
	}
}
