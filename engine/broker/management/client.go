// Package management is a client of RabbitMQ's management HTTP API.
package management

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// A large import or export keeps the broker busy for minutes.
	requestTimeout = 10 * time.Minute
	// The calls that a job starts with cost the broker nothing.
	promptTimeout   = time.Minute
	idleConnections = 16
	maxErrorBytes   = 4 << 10
)

// Client calls one cluster's management API. It is safe for concurrent use.
type Client struct {
	// Username and Password are the login that the calls are made with.
	Username string
	Password config.Secret

	base string
	http *http.Client
}

// New returns a client of the broker's API. It does not touch the network.
func New(broker config.Broker, tlsConfig *tls.Config) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone() // Its documented type.
	transport.TLSClientConfig = tlsConfig
	transport.MaxIdleConnsPerHost = idleConnections
	return &Client{
		Username: broker.ManagementUsername,
		base:     strings.TrimSuffix(strings.TrimRight(broker.ManagementURL, "/"), "/api"),
		Password: broker.ManagementPassword,
		http:     &http.Client{Transport: transport, Timeout: requestTimeout},
	}
}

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

// Get decodes the JSON at path into result.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	return c.call(ctx, http.MethodGet, path, nil, result)
}

// getPromptly is Get for a small answer, so that an API that has stopped
// answering is not waited for as long as an export is.
func (c *Client) getPromptly(ctx context.Context, path string, result any) error {
	silence := fmt.Errorf("%w at %s: no answer in %v; check the broker's health and the network", ErrUnreachable, c.base, promptTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, promptTimeout, silence)
	defer cancel()
	return c.Get(ctx, path, result)
}

// Put sends body, as JSON, to path.
func (c *Client) Put(ctx context.Context, path string, body any) error {
	return c.call(ctx, http.MethodPut, path, body, nil)
}

// Post sends body, as JSON, to path.
func (c *Client) Post(ctx context.Context, path string, body any) error {
	return c.call(ctx, http.MethodPost, path, body, nil)
}

// Delete removes what is at path.
func (c *Client) Delete(ctx context.Context, path string) error {
	return c.call(ctx, http.MethodDelete, path, nil, nil)
}

func (c *Client) call(ctx context.Context, method, path string, body, result any) error {
	request, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return c.unreachable(ctx, err)
	}
	defer response.Body.Close()

	if response.StatusCode >= http.StatusMultipleChoices {
		return c.refusal(method, path, response)
	}
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return fmt.Errorf("read %s/api%s: %w; check that management_url is RabbitMQ's management API", c.base, path, err)
	}
	return nil
}

func (c *Client) newRequest(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var encoded bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, fmt.Errorf("encode request: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api"+path, &encoded)
	if err != nil {
		return nil, fmt.Errorf("build request: %w", err)
	}
	request.SetBasicAuth(c.Username, c.Password.Reveal())
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

// UntrustedRemedy is what to do about a certificate that fails verification, on any of the broker's ports.
const UntrustedRemedy = "set tls.ca_cert to the authority that signed the broker's certificate, and use a host name that the certificate lists"

// ErrUnreachable means that a call got no answer.
var ErrUnreachable = errors.New("cannot reach the management API")

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	remedy := "check management_url, and that the management plugin is running"
	if strings.HasPrefix(c.base, "https:") {
		remedy = "check management_url, and whether the broker wants a client certificate (tls.client_cert)"
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		remedy = UntrustedRemedy
	}
	return fmt.Errorf("%w at %s: %w; %s", ErrUnreachable, c.base, errors.Unwrap(err), remedy)
}

// StatusError is a call that the broker refused.
type StatusError struct {
	Code   int
	Reason string

	call, username string
}

func (c *Client) refusal(method, path string, response *http.Response) error {
	var answer struct{ Reason string }
	// A proxy's error page is not JSON; its status still says enough.
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&answer) != nil {
		answer.Reason = http.StatusText(response.StatusCode)
	}
	path, _, _ = strings.Cut(path, "?")
	return &StatusError{
		Code:     response.StatusCode,
		Reason:   strings.TrimSpace(answer.Reason),
		call:     method + " " + c.base + "/api" + path,
		username: c.Username,
	}
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s: %d %s", e.call, e.Code, e.Reason)
	if IsDenied(e) {
		text += fmt.Sprintf("; check management_password, and the tags and permissions of user %q", e.username)
	}
	return text
}

// IsNotFound reports whether err says that the object does not exist.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

// IsDenied reports whether err says that the user may not make the call.
func IsDenied(err error) bool {
	return hasStatus(err, http.StatusUnauthorized) || hasStatus(err, http.StatusForbidden)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}
