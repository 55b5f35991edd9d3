package amqp091

import (
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// A quorum queue that does not answer the broker within 250 ms is reported as
// empty, so an empty answer that took about that long means nothing.
const (
	credibleWithin = 200 * time.Millisecond
	depthPatience  = time.Minute
)

// Depth is Inspect that asks again when an empty answer may only mean a busy queue.
func (c *Conn) Depth(ctx context.Context, queue string) (broker.QueueState, error) {
	for deadline := time.Now().Add(depthPatience); time.Now().Before(deadline); {
		asked := time.Now()
		state, err := c.Inspect(ctx, queue)
		if err != nil || state != (broker.QueueState{}) {
			return state, err
		}
		// Over a slow link every answer is late, so judge it against a request that needs no queue.
		if took := time.Since(asked); took < credibleWithin || took-c.roundTrip(ctx) < credibleWithin {
			return state, nil
		}
	}
	return broker.QueueState{}, fmt.Errorf("queue %q is %w: it did not give its depth in %v", queue, broker.ErrUnavailable, depthPatience)
}

func (c *Conn) roundTrip(ctx context.Context) time.Duration {
	asked := time.Now()
	if c.control.barrier(ctx) != nil {
		return 0
	}
	return time.Since(asked)
}
