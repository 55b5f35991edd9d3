package management

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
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
			_, err := c.Policies(ctx, "shop")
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

func TestNodeThatIsStillBootingIsAskedAgain(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, `[{"name": "rabbit@b"}, {"name": "rabbit@a"}]`)
	}))
	defer server.Close()
	if node, err := New(config.Broker{ManagementURL: server.URL}, nil).FirstNode(t.Context()); node != "rabbit@a" || err != nil {
		t.Errorf("FirstNode = %q, %v, want rabbit@a", node, err)
	}
}

func TestVhostThatIsDeletedDuringTheListingIsLeftOut(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `[[], {"name": "shop"}]`)
	}))
	defer server.Close()
	vhosts, err := New(config.Broker{ManagementURL: server.URL}, nil).Vhosts(t.Context())
	if len(vhosts) != 1 || vhosts[0] != "shop" || err != nil {
		t.Errorf("Vhosts = %q, %v, want only shop", vhosts, err)
	}
}

// gateway is a transport that answers every request with one status and Retry-After.
type gateway struct {
	status     int
	retryAfter string
}

func (g gateway) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: g.status, Header: http.Header{"Retry-After": {g.retryAfter}}, Body: http.NoBody}, nil
}

func TestProxyThatKeepsRefusingIsUnreachable(t *testing.T) {
	t.Parallel()
	const pauses, backoff = 6, 6300 * time.Millisecond
	for g, want := range map[gateway]time.Duration{
		{http.StatusBadGateway, ""}:              backoff,
		{http.StatusGatewayTimeout, "soon"}:      backoff,
		{http.StatusTooManyRequests, "5"}:        pauses * 5 * time.Second,
		{http.StatusServiceUnavailable, "86400"}: pauses * maxRetryAfter,
	} {
		synctest.Test(t, func(t *testing.T) {
			client := New(config.Broker{ManagementURL: "http://127.0.0.1"}, nil)
			client.http.Transport = g
			start := time.Now()
			if err := client.Get(t.Context(), "/vhosts", new(any)); !errors.Is(err, ErrUnreachable) || time.Since(start) != want {
				t.Errorf("%+v: %v after %v, want unreachable after %v", g, err, time.Since(start), want)
			}
		})
	}
}
