package management

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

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
