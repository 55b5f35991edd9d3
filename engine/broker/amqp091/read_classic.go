package amqp091

import (
	"cmp"
	"context"
	"fmt"
	"math"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// At the lowest priority we get only what the application has no room for.
	lowestPriority  = math.MinInt32
	highestPriority = math.MaxInt32

	defaultGetsInFlight = 256
)

// subscribe adds a consumer on the newest channel. Tags have a fixed width,
// because before 4.0 a quorum queue takes messages back in the tags' text order.
func (h *hold) subscribe(ctx context.Context, prefetch int, priority int32) error {
	c := consumer{
		channel: h.channel(),
		tag:     fmt.Sprintf("%s%010d", broker.ConsumerTagPrefix, len(h.consumers)),
		after:   h.progress().lastTag,
	}
	h.consumers = append(h.consumers, c)
	arguments := amqp.Table{"x-priority": priority}
	if h.queue.Type == config.Quorum && h.conn.Version.TakesConsumerTimeout() {
		arguments["x-consumer-timeout"] = broker.ConsumerTimeout.Milliseconds()
	}
	return c.channel.subscribe(ctx, h.queue.Name, c.tag, prefetch, arguments)
}

// readClassic needs no prefetch limit: a classic queue sends no faster than we read.
func (h *hold) readClassic(ctx context.Context) error {
	if _, err := h.openChannel(ctx); err != nil {
		return err
	}
	if err := h.subscribe(ctx, 0, lowestPriority); err != nil {
		return err
	}
	return h.readToEnd(ctx, func(ctx context.Context) (bool, error) { return h.await(ctx, h.depth) })
}

// readByGet reads a classic queue that a consumer would harm or get nothing from.
func (h *hold) readByGet(ctx context.Context) error {
	ch, err := h.openChannel(ctx)
	if err != nil {
		return err
	}
	inFlight := int64(cmp.Or(h.options.GetsInFlight, defaultGetsInFlight))
	var requests []byte
	for asked := int64(0); h.progress().empties == 0; {
		batch := min(inFlight, h.goal(h.progress())-asked)
		if batch == 0 {
			return h.progress().errAtGoal()
		}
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
