package backup

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
)

// A load balancer may lead to a node with a replica the next time.
const balancerAttempts = 10

const undeliveredReason = "some of its offsets were not delivered over AMQP 0-9-1, which cannot tell stored consumer offsets " +
	"from the compressed sub-batches that it leaves out; back it up over the stream protocol"

// readOverAMQP reads a stream's messages as the broker converts them.
func (c *streamCapture) readOverAMQP(ctx context.Context, follow bool) (err error) {
	for range balancerAttempts {
		// A followed stream keeps its connection, so none is taken from the pool.
		conn, dialErr := c.endpoint.Dial(ctx, c.queue.Vhost)
		if dialErr != nil {
			return asOutage(dialErr)
		}
		err = c.consume(ctx, conn, follow)
		conn.Close()
		if !errors.Is(err, broker.ErrNoReplica) {
			break
		}
	}
	return err
}

func (c *streamCapture) consume(ctx context.Context, conn *broker.Conn, follow bool) error {
	end, err := conn.StreamEnd(ctx, c.queue.Name)
	through := end
	switch {
	case err != nil:
		return err
	case end >= 0 && end < c.next-1:
		return errReplaced
	case follow:
		through = broker.UntilStopped
	case end < 0:
		through = broker.UntilDrained
	}
	state, err := conn.Inspect(ctx, c.queue.Name)
	if err != nil {
		return err
	}
	c.meter.begin(state.Ready - c.taken)

	// The last message is read again: if it is gone, what is missing is retention's doing.
	resuming := true
	err = conn.ReadStream(ctx, c.queue.Name, max(0, c.next-1), through, c.job.Backup.PrefetchCount, func(offset int64, m *broker.Message) error {
		if resuming {
			c.noteGap(offset)
			resuming = false
		}
		return c.takeMessage(offset, m, max(0, end-offset))
	})
	if err == nil && end < 0 && (c.taken > 0 || state.Ready > 1) {
		// The last chunk has messages, and gave none.
		c.noteUndelivered()
	}
	return err
}

func (c *streamCapture) takeMessage(offset int64, m *broker.Message, lag int64) error {
	switch skipped := offset - c.next; {
	case skipped < 0:
		return nil
	case skipped > 1: // A single one is what the broker's own bookkeeping takes.
		c.noteUndelivered()
	}
	c.next, c.taken = offset+1, c.taken+1
	c.meter.add(1, len(m.Body), lag)
	return c.writer.Append(&archive.Record{
		Kind: archive.QueueRecord, CapturedAt: time.Now().UnixMilli(),
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body,
	})
}

func (c *streamCapture) noteUndelivered() {
	c.update(func(entry *archive.Queue) { entry.Status, entry.Reason = archive.Truncated, undeliveredReason })
}
