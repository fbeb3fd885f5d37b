package sink

import "context"

type observerKey struct{}

// Observe returns a context under which observer is called at each Checkpoint.
// The conformance suite pauses or kills a real sink there.
func Observe(ctx context.Context, observer func(step string)) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

// Checkpoint marks that a storage step has just finished. Sinks call it after
// every step that a crash could separate from the next.
func Checkpoint(ctx context.Context, step string) {
	if observer, ok := ctx.Value(observerKey{}).(func(string)); ok {
		observer(step)
	}
}
