package management

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// silence is a transport that never answers.
type silence struct{}

func (silence) RoundTrip(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func TestSilentAPIIsGivenUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		call   func(context.Context, *Client) error
		within time.Duration
	}{
		"first call": {func(ctx context.Context, c *Client) error {
			_, err := c.Overview(ctx)
			return err
		}, promptTimeout},
		"listing": {func(ctx context.Context, c *Client) error {
			_, err := c.Policies(ctx, "/")
			return err
		}, requestTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := New(config.Broker{ManagementURL: "http://127.0.0.1"}, nil)
			client.http.Transport = silence{}
			start := time.Now()
			if err := c.call(t.Context(), client); !errors.Is(err, ErrUnreachable) || time.Since(start) > c.within {
				t.Errorf("the %s ended after %v with %v, want it unreachable within %v", name, time.Since(start), err, c.within)
			}
		})
	}
}
