package stream

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	official "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// This fails if a new release of the official client stops logging the URI before it redials.
func TestTheOfficialClientIsNotLeftRedialling(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	front := proxy.New(t, v.Broker.StreamPort)
	endpoint, err := amqp091.NewClient(config.Broker{AMQPURL: config.Secret(v.URL()), StreamPort: front.Port()})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	err = NewClient(endpoint, v.Name, slog.New(slog.DiscardHandler)).withOfficial(t.Context(), func(_ context.Context, env *official.Environment) error {
		defer close(ended)
		front.Close()
		return env.StoreOffset("app", "events", 1)
	})
	select {
	case <-ended:
	default:
		t.Error("the client's goroutine is still running")
	}
	if !errors.Is(err, errRedial) || !errors.Is(err, broker.ErrConnectionLost) {
		t.Errorf("got %v, want a lost connection", err)
	}
}
