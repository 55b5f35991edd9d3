package broker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ConsumerTagPrefix starts the tag of every consumer that holds a queue's messages.
const ConsumerTagPrefix = "rabbitmq-backup-"

const (
	// At the lowest priority we get only what the application has no room for.
	lowestPriority  = math.MinInt32
	highestPriority = math.MaxInt32

	defaultGetsInFlight = 256
	// The consumer timeout is for applications that forget to acknowledge. From
	// 4.3 ours replaces the queue's, which would cut a long hold off part way.
	consumerTimeout = 24 * time.Hour
)

// subscribe adds a consumer on the newest channel. Tags have a fixed width,
// because before 4.0 a quorum queue takes messages back in the tags' text order.
func (h *hold) subscribe(ctx context.Context, prefetch int, priority int32) error {
	c := consumer{
		channel: h.channel(),
		tag:     fmt.Sprintf("%s%010d", ConsumerTagPrefix, len(h.consumers)),
		after:   h.progress().lastTag,
	}
	h.consumers = append(h.consumers, c)
	return c.channel.subscribe(ctx, h.queue.Name, c.tag, prefetch, amqp.Table{
		"x-priority": priority, "x-consumer-timeout": consumerTimeout.Milliseconds(),
	})
}

// readClassic needs no prefetch limit: a classic queue sends no faster than we read.
func (h *hold) readClassic(ctx context.Context) error {
	if _, err := h.openChannel(ctx); err != nil {
		return err
	}
	if err := h.subscribe(ctx, 0, lowestPriority); err != nil {
		return err
	}
	_, err := h.await(ctx, h.depth)
	return err
}

// readByGet reads a classic queue that a consumer would harm or get nothing from.
func (h *hold) readByGet(ctx context.Context) error {
	ch, err := h.openChannel(ctx)
	if err != nil {
		return err
	}
	inFlight := int64(cmp.Or(h.options.GetsInFlight, defaultGetsInFlight))
	var requests []byte
	for asked := int64(0); asked < h.depth && h.progress().empties == 0; {
		batch := min(inFlight, h.depth-asked)
		requests = requests[:0]
		for range batch {
			requests = appendGet(requests, ch.id, h.queue.Name)
		}
		if err := ch.write(ctx, requests); err != nil {
			return err
		}
		asked += batch
		if reached, err := h.await(ctx, asked); !reached {
			return err
		}
	}
	return nil
}
