package stream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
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
)

// StoreOffset sets a consumer's stored offset, and waits until it reads back:
// the broker does not answer the request itself.
func (c *Client) StoreOffset(ctx context.Context, stream, consumer string, offset int64) error {
	return c.withOfficial(ctx, func(ctx context.Context, env *official.Environment) error {
		if err := env.StoreOffset(consumer, stream, offset); err != nil {
			return err
		}
		for {
			stored, err := env.QueryOffset(consumer, stream)
			if err == nil && stored >= offset || err != nil && !errors.Is(err, official.OffsetNotFoundError) {
				return err
			}
			if err := wait.For(ctx, storePollInterval); err != nil {
				return err
			}
		}
	})
}

// withOfficial runs use on a connection of its own. The official client takes no
// context and redials without end, so one that overruns is left to finish alone.
func (c *Client) withOfficial(ctx context.Context, use func(context.Context, *official.Environment) error) error {
	// Our own handshake names a failure better, and knows another cluster.
	if err := c.Probe(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, officialTimeout,
		fmt.Errorf("%w: no answer from %s in %v", broker.ErrConnectionLost, c.Address(), officialTimeout))
	defer cancel()

	done := make(chan error, 1)
	go func() {
		SilenceOfficialClient()
		env, err := official.NewEnvironment(c.officialOptions())
		if err == nil {
			err = use(ctx, env)
			_ = env.Close() // It never fails.
		}
		done <- err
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
		Scheme: "rabbitmq-stream",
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
// to the front ends. What matters comes back as an error too.
var SilenceOfficialClient = sync.OnceFunc(func() { logs.SetLogger(silence{}) })

type silence struct{}

func (silence) Debug(string, ...any) {}
func (silence) Info(string, ...any)  {}
func (silence) Warn(string, ...any)  {}
func (silence) Error(string, ...any) {}
