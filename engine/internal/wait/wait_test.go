package wait_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	timeout  = 10 * time.Second
	interval = 4 * time.Second
	never    = time.Hour
)

func cancelledAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeoutCause(t.Context(), d, io.ErrClosedPipe)
	t.Cleanup(cancel)
	return ctx
}

func TestUntil(t *testing.T) {
	for name, c := range map[string]struct {
		doneAt, failsAt, cancelAt time.Duration
		checkTakes                time.Duration
		wantSeconds               []int
		wantDone                  bool
		wantErr                   error
	}{
		"done at once":           {0, never, never, 0, []int{0}, true, nil},
		"done later":             {5 * time.Second, never, never, 0, []int{0, 4, 8}, true, nil},
		"done at the timeout":    {timeout, never, never, 0, []int{0, 4, 8, 12}, true, nil},
		"done during slow check": {timeout, never, never, 11 * time.Second, []int{0, 15}, true, nil},
		"never done":             {never, never, never, 0, []int{0, 4, 8, 12}, false, nil},
		"check fails":            {never, time.Second, never, 0, []int{0, 4}, false, io.EOF},
		"cancelled":              {never, never, 5 * time.Second, 0, []int{0, 4}, false, io.ErrClosedPipe},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var seconds []int
			done, err := wait.Until(cancelledAfter(t, c.cancelAt), timeout, interval, func() (bool, error) {
				at := time.Since(start)
				seconds = append(seconds, int(at.Seconds()))
				time.Sleep(c.checkTakes)
				if at >= c.failsAt {
					return false, io.EOF
				}
				return at >= c.doneAt, nil
			})
			if done != c.wantDone || !errors.Is(err, c.wantErr) || !slices.Equal(seconds, c.wantSeconds) {
				t.Errorf("%s: got %v, %v after checks at %v; want %v, %v after %v", name, done, err, seconds, c.wantDone, c.wantErr, c.wantSeconds)
			}
		})
	}
}

func TestBackoffDoublesUpToTheLongestInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var seconds []int
		done, err := wait.Backoff(t.Context(), timeout, time.Second, interval, func() (bool, error) {
			seconds = append(seconds, int(time.Since(start).Seconds()))
			return false, nil
		})
		if want := []int{0, 1, 3, 7, 11}; done || err != nil || !slices.Equal(seconds, want) {
			t.Errorf("got %v, %v after checks at %v; want checks at %v", done, err, seconds, want)
		}
	})
}

func TestRetry(t *testing.T) {
	transient, permanent := errors.New("transient"), errors.New("permanent")
	for name, c := range map[string]struct {
		// Each of the outcomes must be asked for, and no more.
		outcomes []error
		cancelAt time.Duration
		want     error
	}{
		"succeeds at once": {[]error{nil}, never, nil},
		"succeeds later":   {[]error{transient, transient, nil}, never, nil},
		"fails for good":   {[]error{transient, permanent}, never, permanent},
		"times out":        {[]error{transient, transient, transient, transient}, never, transient},
		"cancelled":        {[]error{transient, transient}, 5 * time.Second, io.ErrClosedPipe},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			isTransient := func(err error) bool { return errors.Is(err, transient) }
			err := wait.Retry(cancelledAfter(t, c.cancelAt), timeout, interval, isTransient, func() error {
				tries++
				return c.outcomes[min(tries, len(c.outcomes))-1]
			})
			if !errors.Is(err, c.want) || tries != len(c.outcomes) {
				t.Errorf("%s: got %v after %d tries, want %v after %d", name, err, tries, c.want, len(c.outcomes))
			}
		})
	}
}
