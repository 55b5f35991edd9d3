package drain

import (
	"context"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// removalTimeout bounds the wait for a queue to apply the last acknowledgement.
const removalTimeout = 10 * time.Second

// consumer asks one queue for windows of messages, over one protocol. It is safe for concurrent use.
type consumer interface {
	// request asks for so many messages. The last window must be full.
	request(ctx context.Context, messages int64) error
	// stop ends the deliveries.
	stop(ctx context.Context) error
	// inspect answers behind the messages already sent, if the queue has no more.
	inspect(ctx context.Context) (broker.QueueState, error)
	// remove acknowledges the deliveries up to the given one, and returns once the broker has that.
	remove(ctx context.Context, through uint64) error
	// finish ends the consumer once the queue has applied every removal, and abandon ends it at once.
	finish(ctx context.Context) error
	abandon()
	Done() <-chan struct{}
	Err() error
}

// channel is the [consumer] of AMQP 0-9-1. Each window has a consumer tag of its own, which is
// cancelled before any of its messages is acknowledged, because that would renew its credit.
type channel struct {
	*amqp091.Channel

	conn  *amqp091.Conn
	facts safety.Facts
	get   bool

	// mu keeps requests apart, because their answers do not say which request they belong to.
	mu sync.Mutex
	// consumer is the tag of the consumer that is not yet cancelled, if any.
	consumer  string
	consumers int
}

func openChannel(ctx context.Context, conn *amqp091.Conn, facts safety.Facts, method safety.Method, in *receiver) (*channel, error) {
	opened, err := conn.OpenChannel(ctx, amqp091.Listener{OnDelivery: in.onDelivery, OnGetEmpty: in.onGetEmpty})
	return &channel{Channel: opened, conn: conn, facts: facts, get: method.Get}, err
}

func (c *channel) request(ctx context.Context, messages int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.get {
		return c.Get(ctx, c.facts.Queue.Name, int(messages))
	}
	arguments := map[string]any{"x-priority": broker.ConsumerPriority}
	if c.facts.Queue.Type == config.Quorum && c.facts.Version.TakesConsumerTimeout() {
		arguments["x-consumer-timeout"] = broker.ConsumerTimeout.Milliseconds()
	}
	// Tags have a fixed width, because before 4.0 a quorum queue takes messages back in the tags' text order.
	c.consumers++
	tag := fmt.Sprintf("%s%010d", broker.ConsumerTagPrefix, c.consumers)
	// The new consumer comes first, so that the queue has work while the old one is cancelled.
	// But before 4.0, a classic queue does not start delivering to a consumer that it has made the active one.
	if c.facts.Queue.SingleActiveConsumer && c.facts.Queue.Type == config.Classic {
		if err := c.replaceConsumer(ctx, ""); err != nil {
			return err
		}
	}
	if err := c.Consume(ctx, c.facts.Queue.Name, tag, int(messages), arguments); err != nil {
		return err
	}
	return c.replaceConsumer(ctx, tag)
}

func (c *channel) stop(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replaceConsumer(ctx, "")
}

func (c *channel) replaceConsumer(ctx context.Context, tag string) error {
	old := c.consumer
	if c.consumer = tag; old == "" {
		return c.Err()
	}
	return c.Cancel(ctx, old)
}

func (c *channel) inspect(ctx context.Context) (broker.QueueState, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Inspect(ctx, c.facts.Queue.Name)
}

func (c *channel) remove(ctx context.Context, through uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	const multiple = true
	if err := c.Ack(ctx, through, multiple); err != nil {
		return err
	}
	return c.Sync(ctx)
}

func (c *channel) finish(ctx context.Context) error {
	if err := c.awaitRemoval(ctx); err != nil {
		c.abandon()
		return err
	}
	return c.Close(ctx)
}

func (c *channel) abandon() { c.conn.Close() }

// awaitRemoval keeps the channel open until a quorum queue has applied the acknowledgements, which only the channel
// would send again to a new leader. The queue counts a cancelled consumer for as long as it has messages.
func (c *channel) awaitRemoval(ctx context.Context) error {
	if c.facts.Queue.Type != config.Quorum {
		return nil
	}
	return awaitConsumers(ctx, c.conn, c.facts)
}

// awaitConsumers waits until the queue has no more consumers than it had before the drain's own.
func awaitConsumers(ctx context.Context, conn *amqp091.Conn, before safety.Facts) error {
	_, err := wait.Backoff(ctx, removalTimeout, time.Millisecond, pollInterval, func() (bool, error) {
		state, err := conn.Depth(ctx, before.Queue.Name)
		return state.Consumers <= before.State.Consumers, err
	})
	return err
}
