package stream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/logs"
	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	officialTimeout = 30 * time.Second
	// With its default of 8 KiB the client can stall for good.
	officialSocketBuffer = 4 << 20
	storePollInterval    = 20 * time.Millisecond
	// officialScheme marks our connections for [officialLogger]. The client looks only for "+tls" in a scheme.
	officialScheme = "rabbitmq-backup"
)

var (
	errRedial          = errors.New("the stream port stopped accepting connections. Check that the broker is running")
	errOfficialTimeout = fmt.Errorf("the broker did not store the offset in %v. Check the broker's log, and the user's permissions on the stream", officialTimeout)
)

// StoreOffset sets a consumer's stored offset, and waits until it reads back:
// the broker does not answer the request itself.
func (c *Client) StoreOffset(ctx context.Context, stream, consumer string, offset int64) error {
	return c.withOfficial(ctx, func(ctx context.Context, env *official.Environment) error {
		if err := env.StoreOffset(consumer, stream, offset); err != nil {
			return err
		}
		readsBack, err := wait.Until(ctx, officialTimeout, storePollInterval, func() (bool, error) {
			stored, err := env.QueryOffset(consumer, stream)
			if errors.Is(err, official.OffsetNotFoundError) {
				return false, nil
			}
			return stored >= offset, err
		})
		if err == nil && !readsBack {
			return errOfficialTimeout
		}
		return err
	})
}

// withOfficial runs use on its own connection and goroutine, because the official client
// takes no context. The goroutine can outlive the call, but only until its request times out.
func (c *Client) withOfficial(ctx context.Context, use func(context.Context, *official.Environment) error) error {
	// Our own handshake explains a failure better, and notices another cluster.
	if err := c.Probe(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, officialTimeout, classifyOfficial(errOfficialTimeout))
	defer cancel()

	done := make(chan error, 1)
	go func() {
		err := errRedial // This stays the result if officialLogger ends the goroutine.
		defer func() { done <- err }()
		SilenceOfficialClient()
		env, dialErr := official.NewEnvironment(c.officialOptions())
		if dialErr != nil {
			err = dialErr
			return
		}
		defer env.Close()
		err = use(ctx, env)
	}()
	select {
	case err := <-done:
		return classifyOfficial(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Client) officialOptions() *official.EnvironmentOptions {
	address := url.URL{
		Scheme: officialScheme,
		User:   url.UserPassword(c.endpoint.Username, c.endpoint.Password.Reveal()),
		Host:   c.Address(),
		Path:   "/" + url.QueryEscape(c.vhost), // The client unescapes it twice.
	}
	if c.endpoint.TLS != nil {
		address.Scheme += "+tls"
	}
	return official.NewEnvironmentOptions().SetUri(address.String()).
		SetTLSConfig(c.endpoint.TLS).SetSaslConfiguration(c.mechanism()).SetRPCTimeout(officialTimeout).
		SetReadBuffer(officialSocketBuffer).SetWriteBuffer(officialSocketBuffer)
}

func classifyOfficial(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, official.StreamDoesNotExist):
		return refusal(codeNoStream)
	case errors.Is(err, official.CodeAccessRefused):
		return refusal(codeAccessRefused)
	case errors.Is(err, official.StreamNotAvailable), errors.Is(err, official.LeaderNotReady):
		return refusal(codeNotAvailable)
	default:
		return fmt.Errorf("%w: %w", broker.ErrConnectionLost, err)
	}
}

// SilenceOfficialClient keeps that client's log off standard error, which belongs
// to the front ends. Whatever matters also comes back as an error.
var SilenceOfficialClient = sync.OnceFunc(func() { logs.SetLogger(officialLogger{}) })

type officialLogger struct{}

func (officialLogger) Debug(string, ...any) {}
func (officialLogger) Info(string, ...any)  {}
func (officialLogger) Warn(string, ...any)  {}

// Error ends the calling goroutine if it is one of ours that is about to dial again.
// The client would redial for ever, and its log is the only hook in that loop. It
// logs the broker's URI there and nowhere else.
func (officialLogger) Error(_ string, args ...any) {
	for _, arg := range args {
		if text, _ := arg.(string); strings.HasPrefix(text, officialScheme+"://") || strings.HasPrefix(text, officialScheme+"+tls://") {
			runtime.Goexit()
		}
	}
}
