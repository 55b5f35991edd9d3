package wait_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

func TestAWaitEndsWithItsCountItsFailureOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var count wait.Count
		reach := func(ctx context.Context, n int64) <-chan error {
			outcome := make(chan error, 1)
			go func() { outcome <- count.Reach(ctx, n) }()
			synctest.Wait()
			return outcome
		}
		want := func(outcome <-chan error, want error) {
			t.Helper()
			if err := <-outcome; !errors.Is(err, want) {
				t.Errorf("the wait ended with %v, want %v", err, want)
			}
		}
		ctx, cancel := context.WithCancelCause(t.Context())
		reached, failed, cancelled := reach(t.Context(), 2), reach(t.Context(), 3), reach(ctx, 3)

		count.Raise(2)
		count.Raise(1)
		want(reached, nil)
		cancel(io.ErrClosedPipe)
		want(cancelled, io.ErrClosedPipe)
		count.Fail(io.EOF)
		count.Fail(io.ErrShortWrite)
		want(failed, io.EOF)
		want(reach(t.Context(), 2), nil)
	})
}
