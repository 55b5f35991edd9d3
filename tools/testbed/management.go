package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// Path joins the parts of a management API path, escaping each.
func Path(parts ...string) string {
	var path strings.Builder
	for _, part := range parts {
		path.WriteString("/" + url.PathEscape(part))
	}
	return path.String()
}

// A StatusError is a refusal by the management API.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Body) }

// Call sends a management request as the administrator; path follows "/api". The request body in
// is sent as JSON and the answer is decoded into out. Either may be nil.
func (b *Broker) Call(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, b.ManagementURL()+"/api"+path, &body)
	if err != nil {
		return err
	}
	if b.Issuer != nil {
		req.Header.Set("Authorization", "Bearer "+b.Issuer.Token("testbed", AllScopes, Patience))
	} else {
		req.SetBasicAuth(Username, Password)
	}
	req.Header.Set("Content-Type", "application/json")
	answer, err := send(req)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer, out)
}

func send(req *http.Request) ([]byte, error) {
	req.Close = true // A kept connection would be dead after a restart.
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, &StatusError{Status: resp.StatusCode, Body: string(body)}
	}
	return body, err
}

// API is [Broker.Call] for tests.
func (b *Broker) API(tb testing.TB, method, path string, in, out any) {
	tb.Helper()
	ctx, cancel := patient()
	defer cancel()
	check(tb, b.Call(ctx, method, path, in, out))
}

// CreateVHost creates a vhost in which the administrator may do anything.
func (b *Broker) CreateVHost(ctx context.Context, name string) error {
	if err := b.Call(ctx, http.MethodPut, Path("vhosts", name), struct{}{}, nil); err != nil {
		return err
	}
	return b.Call(ctx, http.MethodPut, Path("permissions", name, Username), FullAccess, nil)
}
