package capture

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

func TestWhenARetryEnds(t *testing.T) {
	t.Parallel()
	const stop = time.Hour
	for name, c := range map[string]struct {
		failure           error
		timeout, gainsFor time.Duration
		// ends is the earliest end. The last try may come one interval later.
		ends time.Duration
	}{
		"success":             {timeout: time.Minute},
		"no outage":           {failure: broker.ErrDenied, timeout: time.Minute},
		"an outage":           {failure: broker.ErrUnavailable, timeout: time.Minute, ends: time.Minute},
		"an outage with gain": {failure: broker.ErrUnavailable, timeout: time.Minute, gainsFor: 5 * time.Minute, ends: 6 * time.Minute},
		"stopped":             {failure: broker.ErrUnavailable, timeout: NoTimeout, ends: stop},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), stop)
			defer cancel()
			start := time.Now()
			err := Retry(ctx, slog.New(slog.DiscardHandler), c.timeout, IsTransient, func() (bool, error) {
				return time.Since(start) <= c.gainsFor, c.failure
			})
			if took := time.Since(start); !errors.Is(err, c.failure) || took < c.ends || took > c.ends+min(c.ends, maxOutagePoll) {
				t.Errorf("%s: got %v after %v, want %v after %v", name, err, took, c.failure, c.ends)
			}
		})
	}
}
