package testbed

import (
	"context"
	"fmt"
	"testing"
	"time"
)

// Patience is how long [Eventually] and the other test helpers wait. It is spent only on failure.
const Patience = 2 * time.Minute

// Poll calls try until it succeeds. If ctx ends first, the error includes try's last one.
func Poll(ctx context.Context, try func(context.Context) error) error {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

// Eventually calls try until it succeeds, and fails the test with its last error after [Patience].
func Eventually(tb testing.TB, try func() error) {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	check(tb, Poll(ctx, func(context.Context) error { return try() }))
}

// patient does not derive from the test's context, which has ended by the time cleanups run.
func patient() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Patience)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
