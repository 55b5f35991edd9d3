package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Options tunes transfers. The zero value has the defaults.
type Options struct {
	// Stall is how long a request may move no bytes. The default is a minute.
	Stall time.Duration
	// Backoff is the first pause between attempts; each is twice the last. The
	// default is 100 ms.
	Backoff time.Duration
	// PartBytes is the most that one request uploads. The default is 64 MiB.
	PartBytes int64
	// Transport is copied for its proxy, dialer and trusted roots. The default
	// is [http.DefaultTransport].
	Transport *http.Transport
}

func (o Options) stall() time.Duration   { return cmp.Or(o.Stall, time.Minute) }
func (o Options) backoff() time.Duration { return cmp.Or(o.Backoff, 100*time.Millisecond) }
func (o Options) partBytes() int64       { return cmp.Or(o.PartBytes, 64<<20) }

// idleConnections is enough that concurrent small requests need no new handshakes.
const idleConnections = 256

// Client returns the HTTP client for a driver, which ends stalled requests. It
// has no other deadline, since a large transfer may rightly take hours.
func (o Options) Client() *http.Client {
	standard, _ := http.DefaultTransport.(*http.Transport)
	transport := cmp.Or(o.Transport, standard).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	// Checksums and offsets are those of the stored bytes.
	transport.DisableCompression = true
	// HTTP/2 would put all transfers on one connection, and retry on it after a stall.
	transport.Protocols, transport.TLSNextProto = new(http.Protocols), nil
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	return &http.Client{
		Transport: watchdog{next: transport, stall: o.stall()},
		// Following one would turn a write into a read, or send credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ErrStalled means that a request moved no bytes for [Options.Stall].
var ErrStalled = errors.New("the transfer stalled")

// watchdog ends the requests that move no bytes for stall.
type watchdog struct {
	next  http.RoundTripper
	stall time.Duration
}

func (w watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	cancelStalled := func() {
		cancel(fmt.Errorf("%w: no data for %v. Check the network connection to the storage service", ErrStalled, w.stall))
	}
	sending := time.AfterFunc(w.stall, cancelStalled)
	defer sending.Stop()

	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = requestBody{ReadCloser: request.Body, progress: func() {
			if sending.Stop() {
				sending.Reset(w.stall)
			}
		}}
	}
	response, err := w.next.RoundTrip(request)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(err)
		return nil, err
	}

	receiving := time.AfterFunc(w.stall, cancelStalled)
	receiving.Stop()
	response.Body = &responseBody{ctx: ctx, cancel: cancel, body: response.Body, timer: receiving, stall: w.stall}
	return response, nil
}

type requestBody struct {
	io.ReadCloser
	progress func()
}

func (b requestBody) Read(p []byte) (int, error) {
	defer b.progress()
	return b.ReadCloser.Read(p)
}

// responseBody is watched only during reads: a slow reader is not a stall.
type responseBody struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	body   io.ReadCloser
	timer  *time.Timer
	stall  time.Duration
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(b.ctx), err)
		if cancelDownload, ok := b.ctx.Value(cancelKey{}).(context.CancelCauseFunc); ok {
			cancelDownload(err)
		}
	}
	return n, err
}

func (b *responseBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

type cancelKey struct{}

// withCancelOnBreak returns a context that ends when a response's body breaks. The GCS
// SDK would otherwise reconnect by itself, without pause or limit.
func withCancelOnBreak(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, cancelKey{}, cancel), cancel
}
