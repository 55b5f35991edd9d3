// Package wait has the waits that a context can cut short.
package wait

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// For returns nil after d, or ctx's cause if it ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// EndedBy reports whether err only says that ctx has ended.
func EndedBy(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, context.Cause(ctx)) || errors.Is(err, ctx.Err()))
}

// Until calls check at once, and then after each interval, until it reports done
// or fails. After the timeout it returns false and no error, so that the caller
// can say what did not happen. The last check is never before the timeout.
func Until(ctx context.Context, timeout, interval time.Duration, check func() (done bool, err error)) (bool, error) {
	return Backoff(ctx, timeout, interval, interval, check)
}

// Backoff is [Until] with an interval that doubles, from shortest to longest.
func Backoff(ctx context.Context, timeout, shortest, longest time.Duration, check func() (done bool, err error)) (bool, error) {
	deadline := time.Now().Add(timeout)
	for interval := shortest; ; interval = min(2*interval, longest) {
		expired := !time.Now().Before(deadline)
		if done, err := check(); done || err != nil || expired {
			return done, err
		}
		if err := For(ctx, interval); err != nil {
			return false, err
		}
	}
}

// Retry calls try until it succeeds, its error is not transient, or the timeout has passed.
// It returns the last error.
func Retry(ctx context.Context, timeout, interval time.Duration, isTransient func(error) bool, try func() error) error {
	var last error
	_, err := Until(ctx, timeout, interval, func() (bool, error) {
		last = try()
		return last == nil || !isTransient(last), nil
	})
	return cmp.Or(err, last)
}

// Signal wakes one waiter. Signals sent while the waiter is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
