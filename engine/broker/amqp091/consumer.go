package amqp091

import (
	"context"
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// MaxPrefetch is the largest window that a consumer can have.
const MaxPrefetch = math.MaxUint16

// ErrCancelled means that the broker ended a consumer.
var ErrCancelled = fmt.Errorf("the queue is %w: it was deleted, or its node stopped", broker.ErrUnavailable)

// Subscription says what a [Consumer] reads.
type Subscription struct {
	Queue string
	// Tag names the consumer in the broker's listings.
	Tag string
	// Prefetch is how many messages may be unacknowledged, from 1 to [MaxPrefetch].
	Prefetch  int
	Arguments map[string]any
	// OnDelivery is [Listener.OnDelivery]. Delivery tags count from 1.
	OnDelivery func(*Delivery)
}

// Consumer removes messages from a queue, on a channel of its own. Its methods
// may be called from any goroutine but the one that runs OnDelivery.
type Consumer struct {
	channel      *Channel
	subscription Subscription
	// ended is done when no more can be delivered, unless Cancel is the cause.
	ended context.Context
}

// Subscribe starts a consumer. Calls on one connection must not overlap; see [ConsumerPool].
func (c *Conn) Subscribe(ctx context.Context, s Subscription) (*Consumer, error) {
	ch, err := c.OpenChannel(ctx, Listener{OnDelivery: s.OnDelivery})
	if err != nil {
		return nil, err
	}
	ended, end := context.WithCancelCause(ch.ended)
	cancelled := ch.lib.NotifyCancel(make(chan string, 1))
	go func() {
		for range cancelled {
			end(ErrCancelled)
		}
		<-ch.Done()
		end(ch.Err())
	}()
	consumer := &Consumer{channel: ch, subscription: s, ended: ended}
	if err := ch.Consume(ctx, s.Queue, s.Tag, min(max(s.Prefetch, 1), MaxPrefetch), s.Arguments); err != nil {
		return nil, err // A refusal has closed the channel, and any other error the connection.
	}
	return consumer, nil
}

// Done is closed when the channel has ended, or the broker has cancelled the consumer.
func (c *Consumer) Done() <-chan struct{} { return c.ended.Done() }

// Err returns why Done is closed, or nil.
func (c *Consumer) Err() error { return context.Cause(c.ended) }

// Ack removes every message up to the given delivery tag, which must be higher than
// in the last call. The broker does not answer, so a crash may still undo it.
func (c *Consumer) Ack(ctx context.Context, upTo uint64) error {
	const multiple = true
	return c.channel.Ack(ctx, upTo, multiple)
}

// Nack returns every unacknowledged message up to the given delivery tag to the queue.
func (c *Consumer) Nack(ctx context.Context, upTo uint64) error { return c.channel.Nack(ctx, upTo) }

// Inspect returns the queue's state, behind the messages that were already sent.
func (c *Consumer) Inspect(ctx context.Context) (broker.QueueState, error) {
	return c.channel.Inspect(ctx, c.subscription.Queue)
}

// Cancel stops deliveries. Messages that were delivered can still be acknowledged.
func (c *Consumer) Cancel(ctx context.Context) error {
	return c.channel.Cancel(ctx, c.subscription.Tag)
}

// Close returns the unacknowledged messages to the queue.
func (c *Consumer) Close(ctx context.Context) error {
	if c.channel.lib.IsClosed() {
		return nil
	}
	return c.channel.Close(ctx)
}
