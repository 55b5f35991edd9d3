// Package management is a client of RabbitMQ's management HTTP API.
package management

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// A large import or export keeps the broker busy for minutes.
	requestTimeout = 10 * time.Minute
	// The calls that a job starts with cost the broker nothing.
	promptTimeout = time.Minute
	// idleConnections is one for each queue that may be read at once, since a handshake takes round trips.
	idleConnections = 128
	maxErrorBytes   = 4 << 10
)

// Client calls one cluster's management API. It is safe for concurrent use.
type Client struct {
	Login Login

	base string
	http *http.Client

	// slashesLock guards slashesChecked. Unlike a mutex, it is waited for with a context.
	slashesLock    *semaphore.Weighted
	slashesChecked bool
}

// New returns a client of the broker's API. It does not touch the network.
func New(broker config.Broker, tlsConfig *tls.Config) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone() // Its documented type.
	transport.TLSClientConfig = tlsConfig
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	return &Client{
		Login: loginOf(broker),
		base:  strings.TrimSuffix(strings.TrimRight(broker.ManagementURL, "/"), "/api"),
		http:  &http.Client{Transport: transport, Timeout: requestTimeout},

		slashesLock: semaphore.NewWeighted(1),
	}
}

// UsesTLS reports whether calls are encrypted.
func (c *Client) UsesTLS() bool { return strings.HasPrefix(c.base, "https:") }

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Path joins names into a path below /api, escaping each. A query may be
// appended to it.
func Path(names ...string) string {
	var path strings.Builder
	for _, name := range names {
		path.WriteString("/" + url.PathEscape(name))
	}
	return path.String()
}

// Get decodes the JSON at path into result. It repeats the request as [Retry] does.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	if err := c.checkSlashes(ctx, path); err != nil {
		return err
	}
	return Retry(ctx, func() error { return c.call(ctx, http.MethodGet, path, nil, result) })
}

func get[T any](ctx context.Context, c *Client, path string) (result T, err error) {
	err = c.Get(ctx, path, &result)
	return result, err
}

// getHealth is Get for a health check, whose failure is an answer: a 503 with
// the findings in its body.
func (c *Client) getHealth(ctx context.Context, path string, result any) error {
	return Retry(ctx, func() error {
		err := c.call(ctx, http.MethodGet, path, nil, result)
		if status, ok := errors.AsType[*StatusError](err); ok && status.findings != nil {
			return json.Unmarshal(status.findings, result)
		}
		return err
	})
}

// getPromptly is Get for a small answer, so that an API that has stopped
// answering is not waited for as long as an export is.
func getPromptly[T any](ctx context.Context, c *Client, path string) (T, error) {
	silence := fmt.Errorf("%w at %s: no answer in %v. Check the broker's health and the network", ErrUnreachable, c.base, promptTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, promptTimeout, silence)
	defer cancel()
	return get[T](ctx, c, path)
}

// Put sends body, as JSON, to path.
func (c *Client) Put(ctx context.Context, path string, body any) error {
	return c.write(ctx, http.MethodPut, path, body)
}

// Post sends body, as JSON, to path.
func (c *Client) Post(ctx context.Context, path string, body any) error {
	return c.write(ctx, http.MethodPost, path, body)
}

func (c *Client) write(ctx context.Context, method, path string, body any) error {
	if err := c.checkSlashes(ctx, path); err != nil {
		return err
	}
	return c.call(ctx, method, path, body, nil)
}

func (c *Client) call(ctx context.Context, method, path string, body, result any) error {
	err := c.send(ctx, method, path, body, result)
	if hasStatus(err, http.StatusUnauthorized) {
		return c.checkLogin(ctx, err)
	}
	return err
}

func (c *Client) send(ctx context.Context, method, path string, body, result any) error {
	response, err := c.roundTrip(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	if response.StatusCode >= http.StatusMultipleChoices {
		return c.statusError(method, path, response)
	}
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return c.unreadable(ctx, path, err)
	}
	return nil
}

func (c *Client) roundTrip(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var encoded bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, fmt.Errorf("could not encode the request for %s: %w", path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api"+path, &encoded)
	if err != nil {
		return nil, fmt.Errorf("could not build the request for %s: %w. Check management_url", path, err)
	}
	c.Login.authorize(request)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	return response, nil
}
