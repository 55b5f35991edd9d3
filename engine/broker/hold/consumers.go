package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// consumers are the channels and consumers that hold one queue's messages over AMQP 0-9-1.
type consumers struct {
	conn   *amqp091.Conn
	queue  broker.Queue
	method safety.Method
	in     *receiver

	channels []*amqp091.Channel
	all      []consumer
	nacks    int
}

// logEntries counts one for each consume, cancel, nack and closed channel.
func (c *consumers) logEntries() int64 {
	entries := len(c.all) + c.nacks + len(c.channels)
	for _, each := range c.all {
		if each.cancelled {
			entries++
		}
	}
	return int64(entries)
}

type consumer struct {
	channel *amqp091.Channel
	tag     string
	// after is the last delivery tag before this consumer's first. Only a read on one channel uses it.
	after     uint64
	cancelled bool
}

// cancel may be called again, which the broker ignores.
func (c *consumer) cancel(ctx context.Context) error {
	c.cancelled = true
	return c.channel.Cancel(ctx, c.tag)
}

func (c *consumers) openChannel(ctx context.Context) error {
	ch, err := c.conn.OpenChannel(ctx, amqp091.Listener{OnDelivery: c.in.onDelivery, OnGetEmpty: c.in.onGetEmpty})
	if err == nil {
		c.channels = append(c.channels, ch)
	}
	return err
}

// channel returns the newest channel.
func (c *consumers) channel() *amqp091.Channel { return c.channels[len(c.channels)-1] }

func (c *consumers) reading() channel { return c.channel() }
func (c *consumers) windows() int     { return len(c.all) }

// add starts a consumer. A prefetch of 0 is no limit.
func (c *consumers) add(ctx context.Context, prefetch int) error {
	number := len(c.all)
	if number%c.method.ConsumersPerChannel() == 0 {
		if err := c.openChannel(ctx); err != nil {
			return err
		}
	}
	// Tags have a fixed width, because before 4.0 a quorum queue takes messages back in the tags' text order.
	tag := fmt.Sprintf("%s%010d", broker.ConsumerTagPrefix, number)
	c.all = append(c.all, consumer{channel: c.channel(), tag: tag, after: c.in.progress().lastTag})

	arguments := map[string]any{"x-priority": broker.ConsumerPriority}
	if c.queue.Type == config.Quorum && c.conn.Version.TakesConsumerTimeout() {
		arguments["x-consumer-timeout"] = broker.ConsumerTimeout.Milliseconds()
	}
	if !c.queue.SingleActiveConsumer || number == 0 {
		return c.channel().Consume(ctx, c.queue.Name, tag, prefetch, arguments)
	}
	// Only the active consumer gets messages. The new consumer must rank first when the
	// active one is cancelled, or an application that attached meanwhile would take over.
	// Before 4.0 the broker ignores priority here, and the read then ends as stalled.
	arguments["x-priority"] = int32(math.MaxInt32)
	if err := c.channel().Consume(ctx, c.queue.Name, tag, prefetch, arguments); err != nil {
		return err
	}
	return c.all[number-1].cancel(ctx)
}

// release returns every held message. Whatever fails, the channels are closed,
// or else the connection is.
func (c *consumers) release(ctx context.Context, rescuer *rescuer) (Rescue, error) {
	if rescuer.used() || c.method.Return != safety.ByClosing {
		// An ack or a nack renews a consumer's credit, so the broker would send it more.
		for i := range c.all {
			if c.all[i].cancel(ctx) != nil {
				break // The channel has ended, which closing it reports.
			}
		}
	}
	rescue := rescuer.finish()
	err := c.requeue(ctx, rescuer.acknowledgedTags())
	for i := 0; err == nil && i < len(c.channels); i++ {
		err = c.closeChannel(ctx, i)
	}
	if err != nil && !errors.Is(err, ErrStalled) {
		c.conn.Close()
	}
	return rescue, err
}

// requeue returns the messages with basic.nack or basic.reject, if the method says so.
func (c *consumers) requeue(ctx context.Context, acknowledged map[uint64]bool) error {
	if c.method.Return == safety.ByClosing || len(c.channels) == 0 {
		return nil
	}
	if err := c.channel().Sync(ctx); err != nil {
		return err
	}
	last := c.in.progress().lastTag
	if c.method.Return == safety.ByReject {
		return c.channel().RejectEach(ctx, last)
	}
	// Each consumer's messages get their own nack. When many are pending, a
	// channel buffers them, and then sends them in any order, or never.
	for i, each := range c.all {
		upTo, nack := last, c.channel().Nack
		if i+1 < len(c.all) {
			upTo, nack = c.all[i+1].after, c.nackAndAwait
		}
		// The broker closes the channel if a nack names a tag that was acknowledged.
		for upTo > each.after && acknowledged[upTo] {
			upTo--
		}
		if upTo != each.after {
			c.nacks++
			if err := nack(ctx, upTo); err != nil {
				return err
			}
		}
	}
	return nil
}

// nackAndAwait returns once a quorum queue has applied the nack. The queue answers
// without waiting for its log, so an answer alone proves nothing. But it counts a
// cancelled consumer until that consumer's messages are back.
func (c *consumers) nackAndAwait(ctx context.Context, upTo uint64) error {
	before, err := c.conn.Depth(ctx, c.queue.Name)
	if err == nil {
		err = c.channel().Nack(ctx, upTo)
	}
	if err == nil {
		_, err = returnWatcher{c.conn, c.queue}.awaitState(ctx, func(now broker.QueueState) bool { return now.Consumers != before.Consumers })
	}
	return err
}

// closeChannel waits for a quorum queue to drop the channel's consumers, which is
// the step that returns their messages. Until then the queue looks empty to the
// next reader, and the next channel's messages could overtake.
func (c *consumers) closeChannel(ctx context.Context, index int) error {
	ch := c.channels[index]
	if c.queue.Type != config.Quorum || c.in.progress().taken == 0 {
		return ch.Close(ctx)
	}
	before, err := ch.Inspect(ctx, c.queue.Name)
	if err = cmp.Or(err, ch.Close(ctx)); err != nil {
		return err
	}
	remaining := max(0, len(c.all)-(index+1)*c.method.ConsumersPerChannel())
	return returnWatcher{c.conn, c.queue}.awaitDropped(ctx, c.in.progress(), before, len(c.all), remaining)
}
