package sink

import "context"

type observerKey struct{}

// Observe returns a context under which observer is called at each Checkpoint.
// The conformance suite pauses or kills a real sink there.
func Observe(ctx context.Context, observer func(step string)) context.Context {
	return Inject(ctx, func(step string) error {
		observer(step)
		return nil
	})
}

// Inject returns a context under which each Checkpoint returns what fail does.
func Inject(ctx context.Context, fail func(step string) error) context.Context {
	return context.WithValue(ctx, observerKey{}, fail)
}

// Checkpoint marks that a storage step has just finished. Sinks call it after
// every step that a crash could separate from the next, and treat its error,
// which only tests inject, as the step's own.
func Checkpoint(ctx context.Context, step string) error {
	if fail, ok := ctx.Value(observerKey{}).(func(string) error); ok {
		return fail(step)
	}
	return nil
}
