package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A Fault is what a [Management] proxy does with one request.
type Fault string

// The faults. Only Pass and Truncated let the request reach the broker.
const (
	Pass            Fault = ""
	ProxyNotFound   Fault = "a proxy's 404"
	BrokerNotFound  Fault = "RabbitMQ's 404"
	Unauthorized    Fault = "401"
	TooManyRequests Fault = "429"
	BadGateway      Fault = "502"
	EmptyList       Fault = "an empty list"
	// Truncated is the first half of the broker's answer, as a well-formed response.
	Truncated Fault = "a truncated body"
)

// Faults returns every fault but [Pass].
func Faults() []Fault {
	return []Fault{ProxyNotFound, BrokerNotFound, Unauthorized, TooManyRequests, BadGateway, EmptyList, Truncated}
}

// A Rule picks the fault for request number n, counted from 0 since the rule was set. Calls do
// not overlap, and must not call the proxy.
type Rule func(n int, request *http.Request) Fault

// Slashes says what a [Management] proxy does with %2F in a path.
type Slashes int

// The ways to treat an encoded slash.
const (
	KeepSlashes Slashes = iota
	// RejectSlashes answers 404, as Apache does by default.
	RejectSlashes
	// DecodeSlashes decodes and merges slashes, as nginx does when proxy_pass has a path.
	DecodeSlashes
)

// Management is an HTTP proxy to a management API. Its methods are safe for concurrent use.
type Management struct {
	listener net.Listener
	server   *http.Server
	target   *url.URL
	// transport keeps no connection, which would be dead after the broker restarts.
	transport *http.Transport

	mu       sync.Mutex
	rule     Rule
	slashes  Slashes
	requests int
}

// StartManagement begins to forward to the given loopback port. The caller must close the proxy.
func StartManagement(ctx context.Context, port int) (*Management, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", testbed.Addr(0))
	if err != nil {
		return nil, err
	}
	m := &Management{
		listener:  listener,
		target:    &url.URL{Scheme: "http", Host: testbed.Addr(port)},
		transport: &http.Transport{DisableKeepAlives: true},
	}
	m.server = &http.Server{Handler: http.HandlerFunc(m.serve)}
	go func() { _ = m.server.Serve(listener) }() // It ends with Close.
	return m, nil
}

// NewManagement is [StartManagement] for a proxy that lasts as long as the test.
func NewManagement(tb testing.TB, port int) *Management {
	tb.Helper()
	m, err := StartManagement(tb.Context(), port)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(m.Close)
	return m
}

// Close stops listening and drops every connection.
func (m *Management) Close() { _ = m.server.Close() } // It fails only if it is closed already.

// URL returns the management_url that leads through the proxy.
func (m *Management) URL() string { return "http://" + m.listener.Addr().String() }

// SetRule replaces the rule, and counts requests from 0 again. A nil rule passes everything.
func (m *Management) SetRule(rule Rule) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rule, m.requests = rule, 0
}

// SetSlashes changes the treatment of %2F.
func (m *Management) SetSlashes(slashes Slashes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slashes = slashes
}

// Requests returns how many requests have arrived since the rule was last set.
func (m *Management) Requests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

func (m *Management) decide(request *http.Request) (fault Fault, slashes Slashes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rule != nil {
		fault = m.rule(m.requests, request)
	}
	m.requests++
	if m.slashes == RejectSlashes && strings.Contains(strings.ToUpper(request.URL.EscapedPath()), "%2F") {
		fault = ProxyNotFound
	}
	return fault, m.slashes
}

func (m *Management) serve(w http.ResponseWriter, request *http.Request) {
	switch fault, slashes := m.decide(request); fault {
	case ProxyNotFound:
		writePage(w, http.StatusNotFound)
	case BrokerNotFound:
		writeJSON(w, http.StatusNotFound, `{"error":"Object Not Found","reason":"Not Found"}`)
	case Unauthorized:
		writeJSON(w, http.StatusUnauthorized, `{"error":"not_authorised","reason":"Not_Authorized"}`)
	case TooManyRequests:
		writePage(w, http.StatusTooManyRequests)
	case BadGateway:
		writePage(w, http.StatusBadGateway)
	case EmptyList:
		writeJSON(w, http.StatusOK, `[]`)
	case Pass, Truncated:
		m.forward(w, request, fault, slashes)
	}
}

func (m *Management) forward(w http.ResponseWriter, request *http.Request, fault Fault, slashes Slashes) {
	forwarder := httputil.ReverseProxy{
		Transport: m.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(m.target)
			r.Out.Header.Del("Accept-Encoding") // The transport then decompresses, so that text is what is cut.
			if slashes == DecodeSlashes {
				r.Out.URL.Path, r.Out.URL.RawPath = path.Clean(r.In.URL.Path), ""
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { writePage(w, http.StatusBadGateway) },
	}
	if fault == Truncated {
		forwarder.ModifyResponse = truncate
	}
	forwarder.ServeHTTP(w, request)
}

func truncate(response *http.Response) error {
	whole := response.Body
	defer whole.Close()
	body, err := io.ReadAll(whole)
	body = body[:len(body)/2]
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	response.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}

func writePage(w http.ResponseWriter, status int) {
	write(w, status, "text/html", "<html><body><h1>"+http.StatusText(status)+"</h1></body></html>")
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	write(w, status, "application/json", body)
}

func write(w http.ResponseWriter, status int, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // The client may have gone.
}
