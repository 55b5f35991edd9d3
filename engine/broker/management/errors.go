package management

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// ErrUnreachable means that a call got no whole answer from the broker.
var ErrUnreachable = errors.New("cannot reach the management API")

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	remedy := "Check that the management plugin is running, and that management_url has its port, and https:// if that port uses TLS"
	if c.UsesTLS() {
		remedy = "Check that management_url has the TLS port, and whether the broker wants a client certificate (tls.client_cert)"
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		remedy = broker.UntrustedRemedy
	}
	return fmt.Errorf("%w at %s: %w. %s", ErrUnreachable, c.base, errors.Unwrap(err), remedy)
}

// unreadable tells an answer that was cut short from an answer that is not the API's.
func (c *Client) unreadable(ctx context.Context, path string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	if notJSON || otherJSON {
		return fmt.Errorf("could not read the answer from %s/api%s: %w. Check that management_url is RabbitMQ's management API", c.base, path, err)
	}
	return fmt.Errorf("%w at %s: the answer to %s was cut short: %w. Check the network, and any proxy in front of the broker",
		ErrUnreachable, c.base, path, err)
}

// StatusError is a call that the broker, or a proxy in front of it, refused.
type StatusError struct {
	Code   int
	Reason string

	call string
	// login is [Login.String].
	login string
	// fromProxy means that the body is not in RabbitMQ's form.
	fromProxy  bool
	retryAfter time.Duration
	// findings are the body of a health check that failed.
	findings []byte
}

func (c *Client) statusError(method, path string, response *http.Response) error {
	var answer struct{ Error, Status, Reason string }
	// A proxy's error page is not JSON, and a body may break off; the status still says enough.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	_ = json.Unmarshal(body, &answer)
	path, _, _ = strings.Cut(path, "?")
	status := &StatusError{
		Code:       response.StatusCode,
		Reason:     cmp.Or(strings.TrimSpace(answer.Reason), http.StatusText(response.StatusCode)),
		call:       method + " " + c.base + "/api" + path,
		login:      c.Login.String(),
		fromProxy:  answer.Error == "" || answer.Reason == "",
		retryAfter: retryAfter(response.Header),
	}
	if status.Code == http.StatusServiceUnavailable && answer.Status == "failed" {
		status.fromProxy, status.findings = false, body
	}
	return status
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s: %d %s", e.call, e.Code, e.Reason)
	switch {
	case IsDenied(e):
		text += ". Check the tags and permissions of " + e.login
	case e.Code == http.StatusTooManyRequests:
		text += ". Raise the rate limit of the proxy in front of the broker"
	case e.Is(ErrUnreachable):
		text += ". Check that the broker is running, and that the proxy in front of it can reach it"
	case e.Code == http.StatusNotFound && e.fromProxy:
		text += ". This answer does not come from RabbitMQ. Check management_url, and any proxy in front of the broker"
	}
	return text
}

// Is matches [ErrUnreachable] when a proxy says that it cannot, or will not, forward a call.
func (e *StatusError) Is(target error) bool {
	switch e.Code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return e.fromProxy && target == ErrUnreachable
	}
	return false
}

// IsNotFound reports whether RabbitMQ itself, not a proxy, answered 404. That is
// no proof that the object is gone: from 4.2.9 and 4.3.3 it is also the answer
// for a vhost in which the user has no permissions.
func IsNotFound(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusNotFound && !status.fromProxy
}

// IsDenied reports whether err says that the user may not make the call.
func IsDenied(err error) bool {
	return hasStatus(err, http.StatusUnauthorized) || hasStatus(err, http.StatusForbidden)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

const (
	firstPause = 100 * time.Millisecond
	lastPause  = 4 * time.Second
	// maxRetryAfter bounds the pause that a proxy may ask for.
	maxRetryAfter = 30 * time.Second
)

// Retry repeats, for some seconds, a call whose failure may be transient. The call must
// be safe to repeat. [Client.Get] retries by itself.
func Retry(ctx context.Context, call func() error) error {
	for pause := firstPause; ; pause *= 2 {
		err := call()
		if pause > lastPause || !isTransient(err) {
			return err
		}
		var asked time.Duration
		if status, ok := errors.AsType[*StatusError](err); ok {
			asked = status.retryAfter
		}
		if err := wait.For(ctx, max(pause, asked)); err != nil {
			return err
		}
	}
}

func isTransient(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		// The broker's listings fail with 500 when something is deleted as they are made.
		return status.Code == http.StatusTooManyRequests || status.Code >= http.StatusInternalServerError
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// A call that timed out has already been waited for long enough.
	return errors.Is(err, ErrUnreachable) && !untrusted && !errors.Is(err, context.DeadlineExceeded)
}

// retryAfter reads the header in either of its forms, seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(time.Until(date), maxRetryAfter)
	}
	return 0
}
