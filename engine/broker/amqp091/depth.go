package amqp091

import (
	"context"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// A quorum queue that does not answer the broker within 250 ms is reported as
// empty, so an empty answer that took about that long means nothing.
const (
	credibleWithin = 200 * time.Millisecond
	depthTimeout   = time.Minute
)

// Inspect returns a queue's state now. A quorum queue that is busy or has no
// leader answers with zeros, and a stream's count lags.
func (c *Conn) Inspect(ctx context.Context, queue string) (broker.QueueState, error) {
	if err := c.openControl(ctx); err != nil {
		return broker.QueueState{}, err
	}
	return c.control.Inspect(ctx, queue)
}

// Depth is like Inspect, but asks again when an empty answer may only mean a busy queue.
func (c *Conn) Depth(ctx context.Context, queue string) (state broker.QueueState, err error) {
	credible, err := wait.Until(ctx, depthTimeout, 0, func() (_ bool, err error) {
		asked := time.Now()
		if state, err = c.Inspect(ctx, queue); err != nil || state != (broker.QueueState{}) {
			return true, err
		}
		// Over a slow link every answer is late, so the time of a request that needs no queue is subtracted.
		took := time.Since(asked)
		return took < credibleWithin || took-c.roundTrip(ctx) < credibleWithin, nil
	})
	if err == nil && !credible {
		err = fmt.Errorf("queue %q is %w: it did not report its depth in %v. Check that the queue has a leader, and that its node is not overloaded",
			queue, broker.ErrUnavailable, depthTimeout)
	}
	return state, err
}

func (c *Conn) roundTrip(ctx context.Context) time.Duration {
	asked := time.Now()
	if c.control.Sync(ctx) != nil {
		return 0
	}
	return time.Since(asked)
}
