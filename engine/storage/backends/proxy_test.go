package backends_test

import (
	"bytes"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// A fault handles a request that is on its way to service.
type fault func(w http.ResponseWriter, r *http.Request, service http.Handler)

// through returns settings whose requests all meet the fault.
func through(t *testing.T, settings config.Storage, f fault) config.Storage {
	t.Helper()
	target, err := url.Parse(settings.Endpoint)
	must(t, err)
	transport := quick().Transport
	// Reusing a connection that the service is closing would add a fault that
	// the test did not ask for.
	transport.DisableKeepAlives, transport.DisableCompression = true, true
	service := &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host // It is signed.
			r.Out.Header.Del("Expect")
		},
	}
	settings.Endpoint = serve(t, func(w http.ResponseWriter, r *http.Request) { f(w, r, service) })
	return settings
}

// serve returns the URL of a server that lasts as long as the test.
func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func isWrite(r *http.Request) bool { return r.Method == http.MethodPut || r.Method == http.MethodPost }

// dropConnection ends the handler that calls it.
func dropConnection() { panic(http.ErrAbortHandler) }

// answer returns the service's whole response, unsent.
func answer(r *http.Request, service http.Handler) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	service.ServeHTTP(response, r)
	return response
}

// relay sends at most limit bytes of the response, and reports whether that was all.
func relay(w http.ResponseWriter, response *httptest.ResponseRecorder, limit int) bool {
	maps.Copy(w.Header(), response.Header())
	w.WriteHeader(response.Code)
	_, _ = w.Write(response.Body.Next(limit))
	_ = http.NewResponseController(w).Flush()
	return response.Body.Len() == 0
}

// flipBit damages the middle of the request's body.
func flipBit(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	body[len(body)/2] ^= 1
	r.Body = io.NopCloser(bytes.NewReader(body))
}
