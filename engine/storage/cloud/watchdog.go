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
	response.Body = &responseBody{
		body: response.Body, timer: receiving, stall: w.stall, cancel: cancel,
		fail: func(err error) error { return cancelDownload(ctx, cmp.Or(context.Cause(ctx), err)) },
	}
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
	body   io.ReadCloser
	timer  *time.Timer
	stall  time.Duration
	cancel context.CancelCauseFunc
	fail   func(error) error
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.fail(err)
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

func cancelDownload(ctx context.Context, cause error) error {
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelCauseFunc); ok {
		cancel(cause)
	}
	return cause
}
