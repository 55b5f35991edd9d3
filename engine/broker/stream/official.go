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
)

const (
	officialTimeout = 30 * time.Second
	// With its default of 8 KiB the client can stall for good.
	officialSocketBuffer = 4 << 20
	storePollInterval    = 20 * time.Millisecond
)

// Status is how far a stream goes, and how far consumers have come in it.
type Status struct {
	// Empty says that nothing was ever written, and the other fields are zero.
	Empty bool
	// First is the oldest offset left. LastChunk is where the newest chunk
	// starts: only reading it tells where it ends.
	First, LastChunk int64
	// Consumers holds the stored offsets of those that have one.
	Consumers map[string]int64
}

// Status returns a stream's bounds, and the named consumers' stored offsets.
func (c *Client) Status(ctx context.Context, stream string, consumers []string) (Status, error) {
	return ask(ctx, c, func(_ context.Context, env *official.Environment) (Status, error) {
		// The offsets come first, so that none is past the bounds.
		offsets, err := storedOffsets(env, stream, consumers)
		if err != nil {
			return Status{}, err
		}
		stats, err := env.StreamStats(stream)
		if err != nil {
			return Status{}, err
		}
		// Each is -1, with an error, if there is no such chunk. A replica may be
		// behind on either its own last chunk or the committed one.
		first, _ := stats.FirstOffset()
		written, _ := stats.LastOffset() //nolint:staticcheck // Deprecated for its name: the last chunk is what is wanted.
		committed, _ := stats.CommittedChunkId()
		if first < 0 && committed < 0 {
			return Status{Empty: true}, nil
		}
		return Status{First: max(first, 0), LastChunk: max(written, committed), Consumers: offsets}, nil
	})
}

func storedOffsets(env *official.Environment, stream string, consumers []string) (map[string]int64, error) {
	offsets := map[string]int64{}
	for _, consumer := range consumers {
		switch offset, err := env.QueryOffset(consumer, stream); {
		case err == nil:
			offsets[consumer] = offset
		case !errors.Is(err, official.OffsetNotFoundError):
			return nil, err
		}
	}
	return offsets, nil
}

// StoreOffset sets a consumer's stored offset, and waits until it reads back:
// the broker does not answer the request itself.
func (c *Client) StoreOffset(ctx context.Context, stream, consumer string, offset int64) error {
	_, err := ask(ctx, c, func(ctx context.Context, env *official.Environment) (struct{}, error) {
		err := env.StoreOffset(consumer, stream, offset)
		for ; err == nil; err = ctx.Err() {
			stored, err := storedOffsets(env, stream, []string{consumer})
			if got, ok := stored[consumer]; err != nil || ok && got >= offset {
				return struct{}{}, err
			}
			time.Sleep(storePollInterval)
		}
		return struct{}{}, err
	})
	return err
}

// ask runs question on a connection of its own. The official client takes no
// context and redials without end, so one that overruns is left to finish alone.
func ask[T any](ctx context.Context, c *Client, question func(context.Context, *official.Environment) (T, error)) (answer T, err error) {
	// Our own handshake names a failure better, and knows another cluster.
	if err := c.Probe(ctx); err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, officialTimeout,
		fmt.Errorf("%w: no answer from %s in %v", broker.ErrConnectionLost, c.Address(), officialTimeout))
	defer cancel()

	var result struct {
		answer T
		err    error
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		SilenceOfficialClient()
		var env *official.Environment
		if env, result.err = official.NewEnvironment(c.officialOptions()); result.err == nil {
			result.answer, result.err = question(ctx, env)
			_ = env.Close() // It never fails.
		}
	}()
	select {
	case <-done:
		return result.answer, classifyOfficial(result.err)
	case <-ctx.Done():
		return answer, context.Cause(ctx)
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
