package metrics

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	requestTimeout = 30 * time.Second
	maxScrapes     = 8

	indexPage = `<!DOCTYPE html>
<title>rabbitmq-backup</title>
<h1>rabbitmq-backup</h1>
<p><a href="%s">Metrics</a></p>
<p><a href="/health">Health</a></p>
`
)

// Serve answers scrapes and health checks until stop is called.
func (m *Metrics) Serve(ctx context.Context, settings config.Metrics) (address net.Addr, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(settings.BindAddress, strconv.Itoa(settings.Port)))
	if err != nil {
		return nil, nil, err
	}
	health := fixed("application/json", `{"status":"ok"}`)
	pages := map[string]http.Handler{
		settings.Path: promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		"/health":     health,
		"/healthz":    health,
		"/":           fixed("text/html; charset=utf-8", fmt.Sprintf(indexPage, settings.Path)),
	}
	server := &http.Server{
		ReadTimeout:  requestTimeout,
		WriteTimeout: requestTimeout,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if page, ok := pages[r.URL.Path]; ok {
				page.ServeHTTP(w, r)
			} else {
				http.NotFound(w, r)
			}
		}),
	}
	// A job must not fail because its metrics do.
	go func() { _ = server.Serve(listener) }()
	return listener.Addr(), func() { _ = server.Close() }, nil
}

func fixed(contentType, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body) // The write fails only if the client has gone.
	})
}
